"""What can go wrong only because the gate makes a call on a file in the caller's place."""

import ctypes
import errno
import fcntl
import os
import resource
import signal
import struct
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from errno import EACCES, EBUSY, ENOENT, ENOSYS

import pytest

import calls
import remote
from harness import Sandbox, make_tree, sh, wait_for

RULES = {"files": {"write": ["rw"], "scratch": ["/tmp"], "deny": ["secret", "rw/vault"]}}
TIOCGPTPEER, TIOCSPTLCK = 0x5441, 0x40045431
IN_MOVED_TO = 0x80


@pytest.fixture
def sandbox(work):
    make_tree(work, "rw/file", "rw/vault/key", "rw/outer/source/file", "rw/above/point/", "secret/point/")
    with Sandbox(RULES, cwd=work) as started:
        yield started


def parent_of(pid):
    return int(calls.read(f"/proc/{pid}/stat").rpartition(")")[2].split()[1])


def add_listener():
    """Installs a seccomp filter that allows everything, and returns its listener."""
    program = ctypes.create_string_buffer(struct.pack("HBBI", 6, 0, 0, 0x7fff0000))
    return calls.syscall("seccomp", 1, 8, struct.pack("HP", 1, ctypes.addressof(program)))


def test_no_listener_can_take_a_dead_gates_place(sandbox):
    """The newest filter's listener would get every checked call, and could let it continue."""
    def outlive_the_gate():
        ready, result = (os.open(name, os.O_WRONLY | os.O_CREAT) for name in ["rw/ready", "rw/result"])
        if os.fork():
            return
        try:
            os.setsid()
            os.write(ready, b"x")
            while True:
                os.close(os.open("/dev/null", os.O_RDONLY))
                time.sleep(0.01)
        except OSError:
            try:
                add_listener()
                os.write(result, b"installed")
            except OSError as error:
                os.write(result, str(error.errno).encode())
        finally:
            os._exit(0)

    sandbox.control(lambda: (calls.syscall("prctl", 38, 1, 0, 0, 0), add_listener()))
    assert sandbox.errno(add_listener) == EBUSY
    sandbox.allows(lambda: calls.forbid("mount"))
    sandbox.call(outlive_the_gate)
    wait_for((sandbox.cwd / "rw/ready").read_text, "the new session")
    gate = parent_of(sandbox.pid)
    # `run` would kill the sandbox, and its watchdog would wake it for that.
    run = sandbox.process.pid
    stopped = [run, int(subprocess.check_output(["pgrep", "-P", str(run), "cordon-watchdog"]))]
    try:
        for pid in stopped:
            os.kill(pid, signal.SIGSTOP)
            wait_for(lambda: ") T " in calls.read(f"/proc/{pid}/stat"), "the stop")
        os.kill(gate, signal.SIGKILL)
        assert wait_for((sandbox.cwd / "rw/result").read_text, "the attempt") == str(ENOSYS)
    finally:
        for pid in stopped:
            os.kill(pid, signal.SIGCONT)
    sandbox.process.wait(60)


def execute(path):
    calls.in_child(lambda: os.execv(path, [path]))


def test_a_denied_interpreter_does_not_run(sandbox):
    loader = b"/lib64/ld-linux-x86-64.so.2"
    with open("/usr/bin/true", "rb") as program:
        patched = program.read().replace(loader, b"rw/vault/loader".ljust(len(loader), b"\0"))
    for name, contents in [("script", b"#! rw/vault/true -x\n"), ("nested", b"#!rw/script"), ("binary", patched),
                           ("fine", b"#!/bin/sh -e\n"), ("loop", b"#!rw/loop\n"),
                           ("foreign", patched[:18] + b"\xfe\xfe" + patched[20:])]:
        (sandbox.cwd / "rw" / name).write_bytes(contents)
    sh(f"cd {sandbox.cwd}/rw; cp /usr/bin/true vault; cp {loader.decode()} vault/loader; chmod +x *")
    for name, denied in [("script", "true"), ("nested", "true"), ("binary", "loader")]:
        sandbox.refuses(lambda: execute(f"rw/{name}"), ENOENT, op="exec", path=sandbox.cwd / "rw/vault" / denied)
    sandbox.allows(lambda: execute("rw/fine"))
    assert sandbox.errno(lambda: execute("rw/loop")) == errno.ELOOP
    assert sandbox.errno(lambda: execute("rw/foreign")) == errno.ENOEXEC
    os.chmod(sandbox.cwd / "rw/script", 0o111)
    assert sandbox.errno(lambda: execute("rw/script")) == EACCES


def test_a_bind_mount_is_followed_when_its_source_moves(sandbox):
    sh(f"cd {sandbox.cwd}; mount --bind rw/outer/source secret/point")
    try:
        sandbox.refuses(lambda: calls.read("rw/outer/source/file"), ENOENT, op="read")
        sandbox.allows(lambda: os.rename("rw/outer", "rw/moved"))
        sandbox.refuses(lambda: calls.read("rw/moved/source/file"), ENOENT, op="read")
    finally:
        sh(f"umount {sandbox.cwd}/secret/point")


def test_a_mount_stays_usable_when_the_host_moves_its_parent(sandbox):
    sh(f"mount -t tmpfs tmpfs {sandbox.cwd}/rw/above/point")
    sandbox.allows(lambda: calls.write("rw/above/point/file"))
    os.rename(sandbox.cwd / "rw/above", sandbox.cwd / "rw/moved")
    try:
        assert sandbox.allows(lambda: calls.read("rw/moved/point/file")) == "x"
    finally:
        sh(f"umount {sandbox.cwd}/rw/moved/point")


def test_a_terminal_opens_through_its_master(sandbox):
    def through_the_master():
        master = os.open("/dev/ptmx", os.O_RDWR)
        fcntl.ioctl(master, TIOCSPTLCK, bytes(4))
        terminal = fcntl.ioctl(master, TIOCGPTPEER, os.O_RDWR | os.O_NOCTTY)
        os.write(terminal, b"text")
        return os.read(master, 4), os.get_inheritable(terminal)

    assert sandbox.allows(through_the_master) == sandbox.control(through_the_master) == (b"text", True)
    assert sandbox.errno(lambda: fcntl.ioctl(os.open("rw/file", os.O_RDONLY), TIOCGPTPEER, 0)) == errno.ENOTTY


def test_a_scratch_file_stays_its_makers_without_a_name(sandbox):
    def change(fd):
        os.fchmod(fd, 0o600)
        calls.write(f"/proc/self/fd/{fd}")

    def unlinked():
        fd = os.open("/tmp/own", os.O_RDWR | os.O_CREAT)
        os.unlink("/tmp/own")
        change(fd)

    sandbox.allows(unlinked)
    sandbox.allows(lambda: change(os.open("/tmp", os.O_RDWR | os.O_TMPFILE)))
    sandbox.control(lambda: calls.write("/tmp/hosts"))
    sandbox.call(lambda: calls.kept.update(fd=os.open("/tmp/hosts", os.O_PATH)), keep=True)
    os.unlink("/tmp/hosts")
    sandbox.refuses(lambda: calls.write(f"/proc/self/fd/{calls.kept['fd']}"), EACCES, unlinked, op="write")


@pytest.mark.slow
def test_nameless_files_do_not_use_up_the_scratch_quota(sandbox):
    def more_than_the_quota():
        for _ in range((1 << 17) + 1):
            os.close(os.open("/tmp", os.O_RDWR | os.O_TMPFILE))

    sandbox.allows(more_than_the_quota)


def test_an_open_is_right_although_the_gate_is_stopped_meanwhile(sandbox):
    """A freezer, as for a suspend or `docker pause`, interrupts the gate in the same way."""
    def wrong_descriptors():
        first = os.open("rw/file", os.O_RDONLY)
        os.close(first)
        for _ in range(5000):
            if (fd := os.open("rw/file", os.O_RDONLY)) != first:
                return fd
            os.close(fd)

    def stop_and_continue():
        while not done.is_set():
            for each in signal.SIGSTOP, signal.SIGCONT:
                os.kill(gate, each)
                time.sleep(0.0003)

    gate, done, stopper = parent_of(sandbox.pid), threading.Event(), threading.Thread(target=stop_and_continue)
    stopper.start()
    try:
        assert sandbox.call(wrong_descriptors) is None
    finally:
        done.set()
        stopper.join()


def test_a_thread_cannot_forge_its_status_by_its_name(sandbox):
    def create():
        os.umask(0o077)
        calls.syscall("prctl", 15, "\nUmask:\t0")
        calls.write("rw/new")

    sandbox.allows(create)
    assert (sandbox.cwd / "rw/new").stat().st_mode & 0o777 == 0o600


def test_an_open_that_waits_for_a_lease_lets_its_holder_go_on(sandbox):
    def break_lease():
        signal.signal(signal.SIGIO, signal.SIG_IGN)
        leased = os.open("rw/file", os.O_RDONLY)
        fcntl.fcntl(leased, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        writer = threading.Thread(target=calls.write, args=["rw/file", "RW"])
        writer.start()
        while fcntl.fcntl(leased, fcntl.F_GETLEASE) != fcntl.F_UNLCK:
            time.sleep(0.01)
        before = os.read(leased, 2)
        os.close(leased)
        writer.join()
        return before, calls.read("rw/file")

    assert sandbox.allows(break_lease) == (b"rw", "RW/file")


def test_a_deleted_working_directory(sandbox):
    def in_deleted_directory():
        os.mkdir("rw/gone")
        os.chdir("rw/gone")
        os.rmdir("../gone")
        return remote.outcome(lambda: calls.write("new")), os.listdir("."), calls.read("../file")

    wanted = ("errno", ENOENT), [], "rw/file"
    assert sandbox.allows(in_deleted_directory) == sandbox.control(in_deleted_directory) == wanted


def test_many_fifos_wait_at_once(sandbox):
    def meet():
        names, got = [f"rw/fifo{number}" for number in range(40)], []
        readers = [threading.Thread(target=lambda name=name: got.append(calls.read(name))) for name in names]
        for name, reader in zip(names, readers):
            os.mkfifo(name)
            reader.start()
        for name, reader in reversed(list(zip(names, readers))):
            calls.write(name, name)
            reader.join()
        return got == names[::-1]

    assert sandbox.allows(meet)


@pytest.mark.parametrize("swapped_in", ["directory", "link"])
def test_a_second_sandbox_cannot_swap_what_a_rename_moves(work, swapped_in):
    """A plain file may get the name `conf`. A directory or a link would bring `conf/hook` with it."""
    def swap():
        while not os.path.exists("rw/done"):
            remote.outcome(lambda: calls.exchange("rw/a/x", "rw/a/y"))

    def rename():
        watcher, moved = calls.syscall("inotify_init1", os.O_NONBLOCK), 0
        calls.syscall("inotify_add_watch", watcher, "rw/b", IN_MOVED_TO)
        for _ in range(3000):
            remote.outcome(lambda: os.rename("rw/a/x", "rw/b/conf"))
            kind, events = remote.outcome(lambda: os.read(watcher, 4096))
            if kind == "value" and b"conf\0" in events:
                if not os.path.isfile("rw/b/conf"):
                    return "something else got the name"
                os.rename("rw/b/conf", "rw/a/x")
                moved += 1
        return "only the file" if moved else "nothing moved"

    make_tree(work, "rw/a/x", "rw/b/", "rw/a/y/hook" if swapped_in == "directory" else "rw/planted/hook")
    if swapped_in == "link":
        os.symlink(work / "rw/planted", work / "rw/a/y")
    rules = {"files": {"write": ["rw"], "readonly": ["rw/b/conf/hook"]}}
    with Sandbox(rules, cwd=work) as first, Sandbox(rules, cwd=work) as second:
        swapper = threading.Thread(target=second.call, args=[swap])
        swapper.start()
        try:
            assert first.call(rename) == "only the file"
        finally:
            (work / "rw/done").touch()
            swapper.join()
    assert sorted(os.listdir(work / "rw/a")) == ["x", "y"]


def test_a_file_can_be_renamed_to_where_a_directory_cannot(work):
    def rename():
        os.link("rw/one", "rw/same")
        os.rename("rw/one", "rw/conf")
        os.rename("rw/same", "rw/conf")
        os.rename("rw/two", "rw/conf")
        return calls.read("rw/conf"), remote.outcome(lambda: os.rename("rw/conf", "rw/full"))

    make_tree(work, "rw/one", "rw/two", "rw/full/file")
    with Sandbox({"files": {"write": ["rw"], "readonly": ["rw/conf/hook"]}}, cwd=work) as sandbox:
        assert sandbox.allows(rename) == ("rw/two", ("errno", errno.EISDIR))
        assert sorted(os.listdir(work / "rw")) == ["conf", "full", "same"]
        assert sandbox.errno(lambda: calls.exchange("rw/same", "rw/conf")) == errno.EINVAL
        assert sandbox.errno(lambda: os.mkdir("rw/.cordon-move-1")) == errno.EINVAL
        assert sandbox.errno(lambda: os.rename("rw/full", "rw/.cordon-move-1")) == errno.EINVAL


def test_truncate_keeps_the_callers_file_size_limit(sandbox):
    def truncate():
        signals = []
        os.truncate("rw/file", 300)
        signal.signal(signal.SIGXFSZ, lambda *_: signals.append(1))
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, resource.RLIM_INFINITY))
        results = [remote.outcome(lambda: os.truncate("rw/file", size)) for size in (301, 200, 50, 100, 101)]
        return [result == ("errno", errno.EFBIG) for result in results], len(signals)

    assert sandbox.allows(truncate) == sandbox.control(truncate) == ([True, False, False, False, True], 2)


def test_another_users_link_in_a_sticky_directory_is_followed_on_the_way(sandbox):
    """fs.protected_symlinks applies only to the last name of a path."""
    def through_the_link():
        calls.write("rw/sticky/link/new")
        os.unlink("rw/sticky/link/new")

    sh(f"cd {sandbox.cwd}/rw; mkdir -m 1777 sticky; ln -s ../outer sticky/link; chown -h other sticky/link")
    sandbox.control(through_the_link)
    sandbox.allows(through_the_link)


def test_another_users_link_as_the_last_name_is_as_outside(sandbox):
    """The result depends on this kernel's fs.protected_symlinks."""
    def follow():
        return remote.outcome(lambda: calls.read("rw/sticky/link"))

    sh(f"cd {sandbox.cwd}/rw; mkdir -m 1777 sticky; ln -s /etc/passwd sticky/link; chown -h other sticky/link")
    assert sandbox.allows(follow) == sandbox.control(follow)


def test_o_creat_on_another_users_file_in_a_sticky_directory_is_as_outside(sandbox):
    """The results depend on this kernel's fs.protected_regular and fs.protected_fifos."""
    def open_each():
        held = os.open("rw/1777/file", os.O_PATH)
        paths = [f"rw/{mode}/{name}" for mode in (1777, 1770, 777) for name in ("file", "fifo")]
        return [remote.outcome(lambda: os.close(os.open(path, os.O_RDWR | os.O_CREAT)))
                for path in [*paths, "rw/link", f"/proc/self/fd/{held}"]]

    sh(f"""cd {sandbox.cwd}/rw; ln -s 1777/file link
           for mode in 1777 1770 777; do
               mkdir -m $mode $mode; touch $mode/file; mkfifo $mode/fifo
               chmod 666 $mode/*; chown other $mode/*; chgrp dev $mode
           done""")
    assert sandbox.allows(open_each) == sandbox.control(open_each)


def test_a_rename_does_not_replace_a_scratch_file_that_appears_meanwhile(sandbox):
    def make_and_remove():
        replaced = 0
        while not os.path.exists("rw/done"):
            kind, fd = remote.outcome(lambda: os.open("/tmp/contested", os.O_WRONLY | os.O_CREAT | os.O_EXCL))
            if kind == "value":
                time.sleep(0.0001)
                replaced += not os.fstat(fd).st_nlink
                remote.outcome(lambda: os.unlink("/tmp/contested"))
                os.close(fd)
        return replaced

    def rename():
        calls.write("/tmp/mine")
        moved = 0
        for _ in range(3000):
            if remote.outcome(lambda: os.rename("/tmp/mine", "/tmp/contested"))[0] == "value":
                os.rename("/tmp/contested", "/tmp/mine")
                moved += 1
        return moved

    with Sandbox(RULES, cwd=sandbox.cwd) as second, ThreadPoolExecutor() as pool:
        replaced = pool.submit(second.call, make_and_remove)
        try:
            assert sandbox.call(rename) > 0
        finally:
            (sandbox.cwd / "rw/done").touch()
        assert replaced.result() == 0


def test_close_releases_a_lock_at_once(sandbox):
    """The gate's own descriptor of the file must not keep the lock alive."""
    def lock_in_turn():
        other = os.open("rw/file", os.O_RDONLY)
        for _ in range(2000):
            fd = os.open("rw/file", os.O_RDONLY)
            fcntl.flock(fd, fcntl.LOCK_EX)
            os.close(fd)
            fcntl.flock(other, fcntl.LOCK_EX | fcntl.LOCK_NB)
            fcntl.flock(other, fcntl.LOCK_UN)

    sandbox.allows(lock_in_turn)


@pytest.mark.parametrize("moved", ["source", "mount point"])
def test_a_renamed_bind_counts_at_once(work, moved):
    make_tree(work, "open/source/file", "open/top/point/", "vault/")
    old, new, path = {"source": ("open/source", "vault/source", "open/top/point/file"),
                      "mount point": ("open/top", "vault/top", "open/source/file")}[moved]
    sh("mount --bind open/source open/top/point", cwd=work)
    try:
        with Sandbox(None, "--deny", "vault", cwd=work) as sandbox:
            for _ in range(5):
                assert sandbox.errno(lambda: calls.read(path)) == 0
                os.rename(work / old, work / new)
                assert sandbox.errno(lambda: calls.read(path)) == errno.ENOENT
                os.rename(work / new, work / old)
            os.rename(work / old, work / new)
            sandbox.refuses(lambda: calls.read(path), errno.ENOENT, op="read")
    finally:
        sh("umount */top/point", cwd=work)


def test_a_path_descriptor_is_not_an_open_file(work):
    def outcomes():
        fd = os.open("file", os.O_PATH)
        return [remote.outcome(change) for change in [lambda: os.fchmod(fd, 0o600), lambda: os.fchown(fd, -1, -1),
                                                      lambda: os.utime(fd), lambda: os.setxattr(fd, "user.x", b"")]]

    make_tree(work, "file")
    with Sandbox(cwd=work) as sandbox:
        assert sandbox.allows(outcomes) == sandbox.control(outcomes) == [("errno", errno.EBADF)] * 4


@pytest.mark.parametrize("command", [0x8010b70b, 0x8010b70c, 0x8010540b])
def test_mount_namespaces_cannot_be_listed(work, command):
    """NS_MNT_GET_NEXT and _PREV. The kernel's own answer depends on its version, but is never logged."""
    with Sandbox(cwd=work) as sandbox:
        assert sandbox.errno(lambda: fcntl.ioctl(os.open("/proc/self/ns/mnt", 0), command, bytes(16))) == errno.EPERM
        sandbox.logs(verdict="deny", op="privilege", detail="namespace")
