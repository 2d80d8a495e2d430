"""What a guest boots from: distribution kernels and servers, unpacked and never installed."""

import contextlib
import pathlib
import re
import shutil
import subprocess
import sys
import tempfile

HERE = pathlib.Path(__file__).resolve().parent
PROJECT = HERE.parent.parent
CACHE = PROJECT / "build" / "guest"

# Debian's two, and Ubuntu's. The exact versions change, so they are resolved from these names.
KERNEL_PACKAGES = ["linux-image-amd64", "linux-image-6.12-amd64", "linux-image-generic"]
# Later kernels and a later systemd come from later Debian suites, on the mirror that the host uses.
BACKPORTS_SUITE, BACKPORTS_RELEASES = "trixie-backports", ["6.18", "7.3"]
NEWEST_RELEASE = BACKPORTS_RELEASES[-1]
NEW_SYSTEMD_SUITE = "sid"
GVISOR_SUITE = "trixie"
# For what systemd only opens with dlopen(), the host's libraries serve. Sid's OpenSSL would crash the host's tools.
NEW_SYSTEMD_PACKAGES = ["systemd", "libpam-systemd", "dbus-user-session"]
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
SERVER_PACKAGES = sorted({name for path in HERE.glob("packages/*.txt") for name in path.read_text().split()})
BOOT_MODULES = ["virtio_pci", "9pnet_virtio", "9p", "overlay"]
# A guest has none of this hardware, and depmod would spend most of its time on these modules.
UNUSED_MODULES = ["sound", "drivers/gpu", "drivers/iio", "drivers/infiniband/hw", "drivers/media",
                  "drivers/net/ethernet", "drivers/net/wireless", "drivers/staging"]


def output(*command, **options):
    return subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE, **options).stdout


def tool(name):
    return shutil.which(name) or f"/usr/sbin/{name}"


def unpack(packages, target, apt_options=()):
    """Unpacks into a tree with a merged /usr, which gets its name once it is whole."""
    print("Unpacking for guests:", *packages, flush=True)
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        tree = pathlib.Path(scratch) / "tree"
        for name in ["bin", "sbin", "lib"]:
            (tree / "usr" / name).mkdir(parents=True)
            (tree / name).symlink_to(f"usr/{name}")
        if packages:
            output("apt-get", "download", "-qq", "-o", "APT::Sandbox::User=root", *apt_options, *packages,
                   cwd=scratch)
        for package in pathlib.Path(scratch).glob("*.deb"):
            with subprocess.Popen(["dpkg-deb", "--fsys-tarfile", package],
                                  stdout=subprocess.PIPE) as archive:
                output("tar", "-x", "--keep-directory-symlink", "-C", tree,
                       *[f"--exclude=*/modules/*/kernel/{name}" for name in UNUSED_MODULES], stdin=archive.stdout)
        for modules in tree.glob("usr/lib/modules/*"):
            output(tool("depmod"), "-b", tree, modules.name)
        # A guest that found its own kernel there would have `cordon doctor` emulate one inside the emulation.
        for kernel_image in tree.glob("usr/lib/modules/*/vmlinuz"):
            (tree / "boot").mkdir(exist_ok=True)
            kernel_image.replace(tree / f"boot/vmlinuz-{kernel_image.parent.name}")
        tree.rename(target)


def find_kernels(names=KERNEL_PACKAGES, apt_options=()):
    """Maps each release, such as 6.1, to the packages that hold it."""
    found = {}
    for name in names:
        listing = subprocess.run(["apt-cache", *apt_options, "depends", "--recurse", "--important", name],
                                 text=True, capture_output=True).stdout
        packages = re.findall(r"^linux-(?:image|binary|modules)-\d+\.\d+\.\d\S*$", listing, re.M)
        if packages:
            found[re.search(r"\d+\.\d+", packages[0])[0]] = packages
    return found


def refresh_package_lists():
    root = [] if output("id", "-u").strip() == "0" else ["sudo"]
    output(*root, "apt-get", "update", "-qq")


def with_fresh_lists(action):
    """Package lists that are missing or stale name files that the mirror does not have."""
    try:
        return action()
    except (subprocess.CalledProcessError, KeyError):
        refresh_package_lists()
        return action()


def host_releases():
    """The kernels that the host's own apt offers."""
    if not find_kernels():
        refresh_package_lists()
    return list(find_kernels()) or sys.exit(f"apt knows none of {', '.join(KERNEL_PACKAGES)}")


def debian_mirrors():
    return output("apt-get", "indextargets", "--format", "$(REPO_URI)", "Origin: Debian", "Label: Debian").split()


def releases():
    """Every kernel that a guest can boot, oldest first."""
    own = host_releases()
    return sorted({*own, *(BACKPORTS_RELEASES if debian_mirrors() else [])}, key=numbers_in)


def numbers_in(text):
    return [int(number) for number in re.findall(r"\d+", text)]


def debian_suite(suite):
    if not debian_mirrors():
        refresh_package_lists()
    mirrors = debian_mirrors() or sys.exit(f"apt has no Debian mirror from which to get {suite}")
    return separate_apt(f"deb [signed-by={KEYRING}] {mirrors[0]} {suite} main\n")


@contextlib.contextmanager
def separate_apt(sources, *settings):
    """Gives the options with which apt sees only those sources, and nothing as installed."""
    with tempfile.TemporaryDirectory() as directory:
        state = pathlib.Path(directory)
        for name in ["lists/partial", "cache/archives/partial", "empty"]:
            (state / name).mkdir(parents=True)
        (state / "status").touch()
        (state / "sources.list").write_text(sources)
        paths = {"Etc::sourcelist": "sources.list", "Etc::sourceparts": "empty", "State::lists": "lists",
                 "State::status": "status", "Cache": "cache"}
        options = ["-oAPT::Sandbox::User=root", *[f"-oDir::{key}={state / name}" for key, name in paths.items()],
                   *settings]
        output("apt-get", "update", "-qq", "--error-on=any", *options)
        yield options


def unpack_backported_kernel(release, tree):
    """Takes the newest of the series. From 6.19 the image package holds no files, and three others do."""
    with debian_suite(BACKPORTS_SUITE) as options:
        offered = output("apt-cache", *options, "pkgnames", "linux-").split()
        pattern = rf"linux-image-({re.escape(release)}(?:\.\d+)?\+deb\d+-amd64)"
        versions = [match[1] for name in offered if (match := re.fullmatch(pattern, name))]
        if not versions:
            sys.exit(f"{BACKPORTS_SUITE} offers no Linux {release}")
        parts = [f"linux-{part}-{max(versions, key=numbers_in)}" for part in ("image", "base", "binary", "modules")]
        unpack([name for name in parts if name in offered], tree, options)


def kernel(release):
    tree = CACHE / f"linux-{release}"
    if tree.exists():
        return tree
    if release in BACKPORTS_RELEASES:
        unpack_backported_kernel(release, tree)
        return tree
    try:
        with_fresh_lists(lambda: unpack(find_kernels()[release], tree))
    except KeyError:
        sys.exit(f"apt offers no Linux {release}, only {', '.join(releases())}")
    return tree


def vmlinuz(tree):
    return next(tree.glob("boot/vmlinuz-*"))


def packages_to_install(packages, apt_options=()):
    plan = output("apt-get", "install", "--simulate", "--no-install-recommends", *apt_options, *packages)
    return re.findall(r"^Inst (\S+)", plan, re.M)


def new_systemd():
    """A current systemd, with the C library and all else that it was built against."""
    tree = CACHE / f"systemd-{NEW_SYSTEMD_SUITE}"
    if not tree.exists():
        with debian_suite(NEW_SYSTEMD_SUITE) as options:
            unpack(packages_to_install(NEW_SYSTEMD_PACKAGES, options), tree, options)
    return tree


def bare_root(suite):
    """The packages that Debian calls essential, and no others but what those depend on."""
    tree = CACHE / f"bare-{suite}"
    if not tree.exists():
        with debian_suite(suite) as options:
            unpack(packages_to_install(["?essential"], options), tree, options)
    return tree


def gvisor():
    """Debian 13's runsc. Debian 12's cannot list a directory."""
    tree = CACHE / "runsc"
    if not tree.exists():
        with debian_suite(GVISOR_SUITE) as options:
            unpack(["runsc"], tree, options)
    return tree


def other_kernels():
    """What the tests of --isolation run."""
    gvisor()
    for release in [*host_releases(), NEWEST_RELEASE]:
        kernel(release)


def servers():
    """The servers, and whatever they need that this host lacks."""
    tree = CACHE / "servers"
    wanted = " ".join(SERVER_PACKAGES)

    if not (tree / "wanted").exists() or (tree / "wanted").read_text() != wanted:
        shutil.rmtree(tree, ignore_errors=True)
        with_fresh_lists(lambda: unpack(packages_to_install(SERVER_PACKAGES), tree))
        (tree / "wanted").write_text(wanted)
    return tree


def initramfs(tree, job, target, busybox=None):
    with tempfile.TemporaryDirectory() as scratch:
        root = pathlib.Path(scratch)
        (root / "modules").mkdir()
        shutil.copy(busybox or tool("busybox"), root / "busybox")
        shutil.copy(HERE / "init", root / "init")
        shutil.copytree(HERE / "etc", root / "etc")
        shutil.copytree("/etc/alternatives", root / "etc/alternatives", symlinks=True)
        (root / "job").write_text(job)

        version = next(tree.glob("usr/lib/modules/*")).name
        plan = output(tool("modprobe"), "-d", tree, "-S", version, "-a", "--show-depends",
                      *BOOT_MODULES)
        for number, path in enumerate(dict.fromkeys(re.findall(r"^insmod (\S+)", plan, re.M))):
            reader = {".xz": "xzcat", ".zst": "zstdcat"}.get(pathlib.Path(path).suffix, "cat")
            with open(root / "modules" / f"{number:02}.ko", "wb") as module:
                subprocess.run([reader, path], check=True, stdout=module)

        names = "\n".join(str(path.relative_to(root)) for path in sorted(root.rglob("*")))
        with open(target, "wb") as archive:
            subprocess.run(["cpio", "--quiet", "-o", "-H", "newc", "-R", "0:0"], check=True,
                           cwd=root, input=names.encode(), stdout=archive)
