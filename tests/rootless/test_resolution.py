"""The gate looks paths up itself. Where the policy allows all, each call must end as it does outside."""

import errno
import os
import random
import stat

import pytest

import calls
from harness import Sandbox, make_tree, sh, wait_for

STEPS = 2500


def run_random_calls(top, seed):
    """Returns each call with its outcome, and at last the tree that they have left."""
    chance = random.Random(seed)
    # This lies deep, so that ".." does not lead out of `top`.
    start = os.path.join(top, *["up"] * 20)
    os.makedirs(start)
    os.chdir(start)
    os.umask(0o027)
    here = os.open(".", os.O_RDONLY)

    def path():
        names = chance.choices(["a", "b", "c", "d", ".", "", ".."], [9, 9, 9, 9, 2, 1, 1],
                               k=chance.choice([1, 1, 1, 2, 2, 3]))
        prefix = chance.choices(["", f"{start}/", "/proc/self/cwd/./", f"/dev/fd/{here}/./"], [9, 1, 1, 1])[0]
        text = "/".join(names) + chance.choice(["", "", "", "", "/"])
        return prefix + text.lstrip("/")

    def maybe_too_long():
        return path() + "n" * 256 * (chance.random() < 0.05)

    def open_flags():
        optional = [(os.O_CREAT, 0.4), (os.O_EXCL, 0.2), (os.O_TRUNC, 0.2), (os.O_NOFOLLOW, 0.2),
                    (os.O_DIRECTORY, 0.15), (os.O_APPEND, 0.1), (os.O_TMPFILE, 0.05)]
        flags = chance.choice([os.O_RDONLY, os.O_RDONLY, os.O_WRONLY, os.O_RDWR]) | os.O_NONBLOCK
        for flag, share in optional:
            flags |= flag if chance.random() < share else 0
        # What this pair does changed in Linux 6.4.
        return flags & ~os.O_CREAT if flags & os.O_DIRECTORY else flags

    def open_file(name, flags):
        fd = os.open(name, flags, 0o666)
        try:
            status = os.fstat(fd)
            return status.st_mode, status.st_nlink and os.readlink(f"/proc/self/fd/{fd}").replace(top, "")
        finally:
            os.close(fd)

    def follow():
        return chance.random() < 0.5

    operations = {
        "open": (8, open_file, [maybe_too_long, open_flags]),
        "mkdir": (2, os.mkdir, [maybe_too_long]),
        "mkfifo": (0.3, os.mkfifo, [path]),
        "symlink": (3, os.symlink, [path, path]),
        "unlink": (3, os.unlink, [maybe_too_long]),
        "rmdir": (2, os.rmdir, [path]),
        "rename": (3, lambda old, new, flags: calls.syscall("renameat2", here, old, calls.AT_FDCWD, new, flags),
                   [path, path, lambda: chance.choice([0, 0, 1, 2])]),
        "link": (2, lambda old, new, follows: os.link(old, new, src_dir_fd=here, follow_symlinks=follows),
                 [path, path, follow]),
        "truncate": (1, lambda name: os.truncate(name, 1), [path]),
        "chmod": (1, os.chmod, [path, lambda: chance.choice([0o700, 0o755])]),
        "chown": (1, lambda name, follows: os.chown(name, -1, -1, follow_symlinks=follows), [path, follow]),
        "utime": (1, lambda name, follows: os.utime(name, (1, 1), follow_symlinks=follows), [path, follow]),
        "getxattr": (1, lambda name, follows: os.getxattr(name, "user.a", follow_symlinks=follows), [path, follow]),
    }
    log = []
    for name in chance.choices(list(operations), [each[0] for each in operations.values()], k=STEPS):
        _, function, makers = operations[name]
        arguments = [make() for make in makers]
        try:
            outcome = function(*arguments)
        except OSError as error:
            outcome = errno.errorcode[error.errno]
        # Kernels differ in which error comes first, for a file with a final slash that is moved onto its parent.
        if name == "rename" and outcome in ("EINVAL", "ENOTEMPTY") and "/" in arguments[0][-1:] + arguments[1][-1:]:
            outcome = "ENOTDIR"
        log.append((name, repr(arguments).replace(start, "START").replace(f"fd/{here}", "fd/N"), outcome))
    return log + sorted((os.path.relpath(os.path.join(parent, name), top),
                         stat.filemode(os.lstat(os.path.join(parent, name)).st_mode))
                        for parent, directories, files in os.walk(top) for name in directories + files)


def count_files(fds):
    """Leaves out the pidfds of its latest callers, which the gate keeps."""
    return sum("pidfd" not in line for line in sh(f"ls -l {fds} || true").splitlines())


@pytest.mark.parametrize("seed", range(8))
def test_random_calls_end_as_they_do_outside(work, seed):
    make_tree(work, "in/", "ex/")
    with Sandbox({"files": {"write": ["."]}}, cwd=work) as sandbox:
        gates_fds = f"/proc/{sandbox.call(os.getppid, keep=True)}/fd"
        before = count_files(gates_fds)
        inside = sandbox.call(lambda: run_random_calls(f"{work}/in", seed))
        wait_for(lambda: count_files(gates_fds) <= before, "the gate to close its descriptors", 10)
        outside = sandbox.control(lambda: run_random_calls(f"{work}/ex", seed))
    differences = [f"{got}, not {wanted[-1]}" for got, wanted in zip(inside, outside) if got != wanted]
    assert not differences, "\n".join(differences[:10]).replace("n" * 256, "LONG")
    assert len(inside) == len(outside)
    assert sum(not isinstance(outcome, str) for _, _, outcome in outside[:STEPS]) > STEPS / 20
