"""What a guest boots from: distribution kernels and servers, unpacked and never installed."""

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
SERVER_PACKAGES = sorted({name for path in HERE.glob("packages/*.txt") for name in path.read_text().split()})
BOOT_MODULES = ["virtio_pci", "9pnet_virtio", "9p", "overlay"]


def output(*command, **options):
    return subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE, **options).stdout


def tool(name):
    return shutil.which(name) or f"/usr/sbin/{name}"


def unpack(packages, target):
    """Unpacks into a tree with a merged /usr, which gets its name once it is whole."""
    print("Unpacking for guests:", *packages, flush=True)
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        tree = pathlib.Path(scratch) / "tree"
        for name in ["bin", "sbin", "lib"]:
            (tree / "usr" / name).mkdir(parents=True)
            (tree / name).symlink_to(f"usr/{name}")
        if packages:
            output("apt-get", "download", "-qq", "-o", "APT::Sandbox::User=root", *packages,
                   cwd=scratch)
        for package in pathlib.Path(scratch).glob("*.deb"):
            with subprocess.Popen(["dpkg-deb", "--fsys-tarfile", package],
                                  stdout=subprocess.PIPE) as archive:
                output("tar", "-x", "--keep-directory-symlink", "-C", tree, stdin=archive.stdout)
        for modules in tree.glob("usr/lib/modules/*"):
            output(tool("depmod"), "-b", tree, modules.name)
        tree.rename(target)


def find_kernels():
    """Maps each release, such as 6.1, to the packages that hold it."""
    found = {}
    for name in KERNEL_PACKAGES:
        listing = subprocess.run(["apt-cache", "depends", "--recurse", "--important", name],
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


def releases():
    if not find_kernels():
        refresh_package_lists()
    return list(find_kernels()) or sys.exit(f"apt knows none of {', '.join(KERNEL_PACKAGES)}")


def kernel(release):
    tree = CACHE / f"linux-{release}"
    if not tree.exists():
        try:
            with_fresh_lists(lambda: unpack(find_kernels()[release], tree))
        except KeyError:
            sys.exit(f"apt offers no Linux {release}, only {', '.join(find_kernels())}")
    return tree


def servers():
    """The servers, and whatever they need that this host lacks."""
    tree = CACHE / "servers"
    wanted = " ".join(SERVER_PACKAGES)

    def fetch():
        plan = output("apt-get", "install", "--simulate", "--no-install-recommends",
                      *SERVER_PACKAGES)
        unpack(re.findall(r"^Inst (\S+)", plan, re.M), tree)

    if not (tree / "wanted").exists() or (tree / "wanted").read_text() != wanted:
        shutil.rmtree(tree, ignore_errors=True)
        with_fresh_lists(fetch)
        (tree / "wanted").write_text(wanted)
    return tree


def initramfs(tree, job, target):
    with tempfile.TemporaryDirectory() as scratch:
        root = pathlib.Path(scratch)
        (root / "modules").mkdir()
        shutil.copy(tool("busybox"), root / "busybox")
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
