"""The other kernels under test. TEST_ISOLATION names the one on which the whole conformance suite is to run."""

import contextlib
import errno
import functools
import glob
import os
import pathlib
import re
import subprocess

RUNSC_DIRECTORY = "/src/build/guest/runsc/usr/bin"
GUEST_KERNEL = os.environ.get("TEST_GUEST_KERNEL", "6.12")
STORE = pathlib.Path("/home/dev/.local/state/cordon/microvm")
# This is on the file system of STORE, so that it can hold links to its files.
KEPT_GUESTS = pathlib.Path("/home/kept-guests")
PROTECTED_DIRECTORY = "/var/log/cordon"
CHOSEN = os.environ.get("TEST_ISOLATION")
# A command's start counts towards a time limit, and so does the other kernel's.
START_SECONDS = {"gvisor": 20, "microvm": 8}.get(CHOSEN, 3)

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


@functools.cache
def differences():
    """The tests in that file, by each heading's subject and isolations."""
    found = {}
    for line in DIFFERENCES.read_text().splitlines():
        if line.startswith("["):
            tests = found.setdefault(tuple(line.strip("[]").split(": ")), [])
        elif line and not line.startswith("#"):
            tests.append(line)
    return found


def differs(subject):
    """Whether this row of the manual's table applies to the suite's kernel."""
    return CHOSEN in {row: isolations.split() for row, isolations in differences()}[subject]


def is_left_out(test):
    """`test` is as in test_run.py::test_quiet[root]. A * in the file stands for any text."""
    return any(re.fullmatch(re.escape(each).replace(r"\*", ".*") + r"(\[.*)?", test)
               for (subject, _), tests in differences().items() if differs(subject) for each in tests)


def actor(name):
    """A regular expression for the program that an event names."""
    return r"\S+" if differs("Actor") else name


def as_logged(event):
    """What an event of the host's kernel has in common with that of the suite's."""
    if not differs("Actor"):
        return event
    kept = {key: value for key, value in event.items() if key not in ("comm", "exe", "pid", "ppid")}
    return {**kept, "op": "read"} if (event.get("op"), event.get("verdict")) == ("exec", "deny") else kept


def as_refused(code, event, got):
    """The errno and the event of a refusal, where the table lets the suite's kernel give `got` in place of `code`."""
    if (code, got) == (errno.ECONNRESET, errno.ECONNREFUSED) and differs("Other hosts"):
        return got, event
    if (code, got) == (errno.EACCES, 0) and event.get("op") in ("attr", "write") and differs("System calls"):
        return got, event
    if (code, got, event.get("op")) == (errno.EACCES, errno.ECONNREFUSED, "unix") and differs("Host sockets"):
        return got, event
    if (code, got) == (errno.EACCES, errno.ENOENT) and differs("Lookups"):
        return got, {"op": "read", **{key: event[key] for key in ["path"] if key in event}}
    return code, event


def is_lookup_above(event, wanted):
    """Whether the event is the refusal of a directory on the way to the wanted path."""
    return (differs("Lookups") and (event.get("op"), event.get("verdict")) == ("read", "deny") and
            wanted.get("op", "read") == "read" and str(wanted.get("path")).startswith(f"{event['path']}/"))


def without_warning(errors):
    return re.sub(r"cordon: warning: without KVM .*\n", "", errors) if CHOSEN else errors


def runs_a_kernel():
    return subprocess.run(["pgrep", "-r", "DRST", "-f", "^runsc-sandbox|qemu-system"],
                          stdout=subprocess.DEVNULL).returncode == 0
