"""The other kernels under test. TEST_ISOLATION names the one on which the whole conformance suite is to run."""

import contextlib
import glob
import os
import pathlib

RUNSC_DIRECTORY = "/src/build/guest/runsc/usr/bin"
GUEST_KERNEL = os.environ.get("TEST_GUEST_KERNEL", "6.12")
STORE = pathlib.Path("/home/dev/.local/state/cordon/microvm")
KEPT_GUESTS = pathlib.Path("/var/lib/kept-guests")
PROTECTED_DIRECTORY = "/var/log/cordon"
CHOSEN = os.environ.get("TEST_ISOLATION")

# The conformance tests that a row of the table in docs/isolation.md keeps from passing, by that row's subject.
DIFFERENCES = pathlib.Path(__file__).with_name("isolation_differences.txt")


def guest_kernel(release=GUEST_KERNEL):
    return glob.glob(f"/src/build/guest/linux-{release}/boot/vmlinuz-*")[0]


def keep_saved_guests(put_back=False):
    """Tests empty the home, and each guest would have to boot anew."""
    for source, target in [(STORE, KEPT_GUESTS), (KEPT_GUESTS, STORE)][:1 + put_back]:
        for guest in source.glob("*"):
            with contextlib.suppress(FileExistsError):
                for directory in reversed([target, *target.parents]):
                    if not directory.exists():
                        directory.mkdir()
                        os.chown(directory, guest.stat().st_uid, guest.stat().st_gid)
                os.link(guest, target / guest.name)


def options(name=CHOSEN):
    """What selects that kernel in `cordon run`."""
    if name == "microvm":
        keep_saved_guests(put_back=True)
        return ["--isolation", name, "--kernel", guest_kernel()]
    if name == "gvisor" and RUNSC_DIRECTORY not in os.environ["PATH"]:
        os.environ["PATH"] += f":{RUNSC_DIRECTORY}"
    return ["--isolation", name] if name else []


def differences():
    """Each (subject, isolations, test) of that file."""
    for line in DIFFERENCES.read_text().splitlines():
        if line.startswith("["):
            subject, _, isolations = line.strip("[]").partition(": ")
        elif line and not line.startswith("#"):
            yield subject, isolations.split(), line


def is_left_out(test):
    """`test` is as in test_run.py::test_quiet[root]."""
    return any(CHOSEN in isolations and each in (test, test.partition("[")[0], test.partition("::")[0])
               for _, isolations, each in differences())
