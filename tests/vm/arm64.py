"""What an emulated arm64 guest boots from: the arm64 packages of the host's own release, unpacked.

The same tree is the root against which cordon is cross-compiled. The host's dpkg learns of no new architecture.
"""

import compileall
import os
import pathlib
import re
import sys

import image

SUFFIX = "-arm64"
# Its build/ has cordon and the test programs, and covers the project's in a guest.
PROGRAMS = image.PROJECT / "build/arm64"
# This processor has no pointer authentication, which is very slow to emulate.
MACHINE = ["qemu-system-aarch64", "-machine", "virt,gic-version=3", "-accel", "tcg,thread=single",
           "-cpu", "neoverse-n1"]
KERNEL_PACKAGES = ["linux-image-arm64", "linux-image-6.12-arm64"]
# An x86-64 guest takes these from the host's /usr without asking.
BASE_PACKAGES = ["?essential", "busybox-static", "ca-certificates", "g++", "kmod", "mount", "npm", "procps",
                 "python3-venv", "python3-yaml", "xz-utils"]
ONLY_ON_THE_HOST = {"clang", "libclang-rt-dev"}


def apt():
    sources = image.output("apt-get", "indextargets", "--format", "$(REPO_URI) $(RELEASE)", "Origin: Debian")
    lines = [f"deb [signed-by={image.KEYRING}] {source} main\n" for source in sorted(set(sources.splitlines()))]
    return image.separate_apt("".join(lines) or sys.exit("apt has no Debian mirror from which to get arm64 packages"),
                              "-oAPT::Architecture=arm64", "-oAPT::Architectures=arm64")


def kernel(release):
    tree = image.CACHE / f"linux-{release}"
    if not tree.exists():
        with apt() as options:
            offered = {name + SUFFIX: each for name, each in image.find_kernels(KERNEL_PACKAGES, options).items()}
            if release not in offered:
                sys.exit(f"apt offers no Linux {release}, only {', '.join(offered)}")
            image.unpack(offered[release], tree, options)
    return tree


def configure(tree):
    """Does what the packages' own scripts would have done, as far as the tests need it."""
    for link in pathlib.Path("/usr/bin").iterdir():
        own = tree / "usr/bin" / link.name
        if link.is_symlink() and os.readlink(link).startswith("/etc/alternatives/") and not own.is_symlink():
            if (tree / os.readlink(os.readlink(link)).lstrip("/")).exists():
                own.symlink_to(os.readlink(link))
    if not (tree / "usr/bin/awk").is_symlink():
        (tree / "usr/bin/awk").symlink_to("mawk")
    # The linker would follow an absolute link out of the tree.
    for link in tree.glob("usr/lib/aarch64-linux-gnu/*.so"):
        if link.is_symlink() and os.path.isabs(target := os.readlink(link)):
            link.unlink()
            link.symlink_to(os.path.relpath((tree / target.lstrip("/")).resolve(), link.parent.resolve()))
    for directory in tree.glob("usr/lib/python3*"):
        compileall.compile_dir(directory, stripdir=str(tree), prependdir="/", quiet=2, rx=re.compile("/tests?/"))
    (tree / "empty").mkdir()


def root():
    tree = image.CACHE / "root-arm64"
    if not tree.exists():
        groups = image.output(image.PROJECT / "scripts/packages.sh", "list", "build", "network", "test").split()
        wanted = sorted({*BASE_PACKAGES, *groups, *image.SERVER_PACKAGES} - ONLY_ON_THE_HOST)
        with apt() as options:
            image.unpack(image.packages_to_install(wanted, options), tree, options)
    if not (tree / "empty").exists():
        configure(tree)
    return tree
