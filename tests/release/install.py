"""Installs, upgrades and removes cordon in systemd guests that have no checkout.

    install.py [--kernels "6.1 6.12"] [PYTEST ARGUMENTS]

In place of the project, a guest gets a kit: the last release's package and this tree's, its archive, a bare
repository of HEAD, the tests, and dpkg's record of the /usr that it shares with the host.
"""

import argparse
import os
import pathlib
import shlex
import shutil
import sys
import tarfile
import tempfile

sys.path[:0] = [os.path.join(os.path.dirname(__file__), name) for name in ("../vm", "../lib")]

import guest  # noqa: E402
import image  # noqa: E402
import released  # noqa: E402

DPKG = pathlib.Path("/var/lib/dpkg")
SYSTEMD = "systemd.unit=job.service systemd.default_timeout_start_sec=600"
BOOTS = {"test_package.py": SYSTEMD, "test_unfit_host.py": f"{SYSTEMD} lsm=landlock,yama", "test_source.py": SYSTEMD}
PYTEST = ("cd /src/tests/guest && PYTHONPATH=$PWD PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 COLUMNS=100 "
          "/usr/bin/python3 -B -m pytest --color=no -xv")


def last_package():
    """Built by that release's own Makefile, once."""
    tree = image.PROJECT / f"{released.DIRECTORY}-deb"
    if not any(tree.glob("build/*.deb")):
        released.make(tree, "deb")
    return next(tree.glob("build/*.deb"))


def pack_kit(kit):
    shutil.copy(last_package(), kit / "last.deb")
    os.rename(image.output("packaging/deb.sh", kit).strip(), kit / "this.deb")
    shutil.copy(pathlib.Path("build/relocatable/archive.path").read_text().strip(), kit / "this.tar.gz")
    image.output("git", "clone", "-q", "--bare", "--depth=1", image.PROJECT.as_uri(), kit / "cordon.git")
    shutil.copytree("tests/vm", kit / "tests/vm")
    shutil.copytree("tests/release/guest", kit / "tests/guest")
    shutil.copytree("tests/lib", kit / "tests/guest", dirs_exist_ok=True)
    with tarfile.open(kit / "dpkg.tar", "w") as archive:
        archive.add(DPKG / "status")
        archive.add(DPKG / "info/format")
        # Empty, as dpkg reads them all at each start.
        for path in DPKG.glob("info/*.list"):
            archive.addfile(tarfile.TarInfo(str(path)))


def main():
    parser = argparse.ArgumentParser(usage=__doc__, allow_abbrev=False)
    parser.add_argument("--kernels", default="")
    options, arguments = parser.parse_known_args()
    os.chdir(image.PROJECT)
    listing = image.output(sys.executable, "-B", "-m", "pytest", "-q", "--collect-only", "-p", "no:cacheprovider",
                           "tests/release/guest", *arguments, env={**os.environ, "PYTHONPATH": "tests/lib"})
    failed = False
    with tempfile.TemporaryDirectory() as kit:
        pack_kit(pathlib.Path(kit))
        for release in options.kernels.split() or image.releases():
            for name in [name for name in BOOTS if f"{name}::" in listing]:
                script = f"{PYTEST} {shlex.join([name, *arguments])}"
                failed |= guest.run(release, script, lambda line: line and print(f"[{release}] {line}", flush=True),
                                    boot=BOOTS[name], seconds=7200, source=kit) != 0
    print("FAILED" if failed else "All passed.")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
