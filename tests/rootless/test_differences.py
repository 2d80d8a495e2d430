"""One test for each row of "What differs" in docs/rootless.md. Each is named after the row's subject."""

import errno
import fcntl
import os
import pathlib
import re
import resource
import signal
import socket
import struct
import subprocess
import threading
import time
from errno import EACCES, ECONNREFUSED, EINTR, ENOENT, ENOSYS, EPERM

import pytest

import calls
import internet
import remote
from harness import CORDON, KERNEL, Sandbox, Unconfined, as_user, cordon, is_alive, make_tree, run, sh, wait_for


def test_each_row_has_a_test_and_doctor_prints_it(work):
    table = pathlib.Path("/src/docs/rootless.md").read_text().split("## What differs")[1]
    rows = dict(re.findall(r"^\| ([A-Z][^|]*) \| (.*) \|$", table, re.M)[1:])
    assert [subject for subject in rows if f"test_{subject.lower().replace(' ', '_')}" not in globals()] == []
    printed = re.findall(r"^  - (.*)\.$", cordon("doctor", cwd=work, **as_user("dev")).stdout, re.M)
    assert printed == [text.replace("`", "") for subject, text in rows.items()
                       if subject != "Signals" or KERNEL < (6, 12)]


def test_metadata(work):
    make_tree(work, "vault/key")
    (work / "vault/link").symlink_to("key")
    with Sandbox(None, "--deny", "vault", cwd=work) as sandbox:
        assert sandbox.allows(lambda: (os.stat("vault/key").st_size, os.readlink("vault/link"))) == (
            (work / "vault/key").stat().st_size, "key")
        sandbox.refuses(lambda: calls.read("vault/key"), ENOENT, op="read")
        sandbox.refuses(lambda: os.listdir("vault"), ENOENT, path=work / "vault")
        sandbox.refuses(lambda: calls.watch("vault/key"), ENOENT, path=work / "vault/key")


def test_namespaces(work):
    with Sandbox(cwd=work) as sandbox:
        assert sandbox.errno(lambda: calls.in_child(lambda: calls.syscall("unshare", calls.NEWUSER))) == EPERM
        assert sandbox.errno(lambda: calls.syscall("landlock_create_ruleset", 0, 0, 1)) == ENOSYS
        assert sandbox.control(lambda: calls.syscall("landlock_create_ruleset", 0, 0, 1)) > 0
    assert "turn the program's own sandbox off" in run("unshare -U true", cwd=work).stderr
    assert run(f"{CORDON} run -- touch ran", cwd=work).returncode == 125 and not (work / "ran").exists()


@pytest.mark.parametrize("name", ["openat2", "clone3", "fanotify_init", "mq_open"])
def test_missing_calls(work, name):
    with Sandbox(cwd=work) as sandbox:
        assert sandbox.errno(lambda: calls.syscall(name, 0, 0, 0, 0)) == ENOSYS


def test_interruption(work):
    """Whether a signal arrives while the gate has the call is a matter of chance, except where the call waits."""
    def open_fifo():
        signal.signal(signal.SIGALRM, lambda *_: None)
        signal.setitimer(signal.ITIMER_REAL, 0.1, 0.1)
        fd, code = calls.libc.open(b"fifo", os.O_RDONLY), calls.ctypes.get_errno()
        signal.setitimer(signal.ITIMER_REAL, 0)
        return fd, code

    sh("mkfifo fifo", cwd=work, **as_user("dev"))
    with Sandbox(cwd=work) as sandbox:
        assert sandbox.allows(open_fifo) == (-1, EINTR)


def test_execution(work):
    make_tree(work, "tools/vault/", "tools/bin/", "project/")
    with Sandbox({"files": {"read": ["/"], "deny": [f"{work}/tools/vault"]}}, cwd=work / "project") as sandbox:
        sh("cp /bin/true tools/late; cp /bin/true tools/bin/late", cwd=work)
        assert sandbox.errno(lambda: subprocess.call(work / "tools/late")) == EACCES
        assert sandbox.allows(lambda: subprocess.call(work / "tools/bin/late")) == 0


def test_tracing(work):
    """test_exec_races.py has the other callers that are refused."""
    def read_after_exec():
        reader, writer = os.pipe()
        if not (child := os.fork()):
            os.read(reader, 1)
            os.execv("/bin/sleep", ["renamed", "60"])
        with open(f"/proc/{child}/cmdline") as arguments:
            os.write(writer, b"x")
            while "renamed" not in calls.read(f"/proc/{child}/cmdline"):
                time.sleep(0.001)
            renamed = "renamed" in arguments.read()
        os.kill(child, signal.SIGKILL)
        return renamed

    with Sandbox(cwd=work) as sandbox:
        assert (sandbox.allows(read_after_exec), sandbox.control(read_after_exec)) == (False, True)
    twice = "strace -o /dev/null strace -o /dev/null touch ran"
    assert "execve under this tracer" in run(twice, cwd=work).stderr and not (work / "ran").exists()
    sh(f"{twice}; rm ran", cwd=work, **as_user("dev"))


def test_a_tracer_cannot_shed_its_notes_by_an_exec_in_its_second_thread(work):
    (work / "trace.py").write_text("""import ctypes, os, threading
def trace():
    assert ctypes.CDLL(None).ptrace(0x4206, child, None, None) == 0  # PTRACE_SEIZE
    try:
        os.execv("/bin/echo", ["echo", "executed"])
    except OSError as error:
        print(error.errno)
reader, writer = os.pipe()
if not (child := os.fork()):
    os.close(writer)
    os._exit(len(os.read(reader, 1)))
threading.Thread(target=trace).start()""")
    result = run("python3 -S trace.py", cwd=work)
    assert result.stdout == f"{EPERM}\n" and result.refusals[0]["detail"] == "execve under this tracer"
    assert sh("python3 -S trace.py", cwd=work, **as_user("dev")) == "executed\n"


def test_long_paths(work):
    def descend():
        fd = os.open(".", os.O_PATH)
        for _ in range(4096 // 200 + 1):
            if not os.access("d" * 200, os.F_OK, dir_fd=fd):
                os.mkdir("d" * 200, dir_fd=fd)
            fd = os.open("d" * 200, os.O_PATH, dir_fd=fd)
        calls.write("file", dir_fd=fd)

    with Sandbox(cwd=work) as sandbox:
        sandbox.refuses(descend, EACCES, rule="builtin:unplaced")
    sh(f"rm -r {work}")


def test_host_mounts(work):
    make_tree(work, "vault/key", "empty/", "bound/", "merged/")
    sh("mount --bind vault bound; mount -t overlay -o lowerdir=vault:empty overlay merged", cwd=work)
    try:
        with Sandbox(None, "--deny", "vault", cwd=work) as sandbox:
            sandbox.refuses(lambda: calls.read("bound/key"), ENOENT, op="read")
            assert sandbox.allows(lambda: calls.read("merged/key")) == (work / "vault/key").read_text()
    finally:
        sh("umount bound merged", cwd=work)


def test_renames(work):
    with Sandbox(cwd=work) as sandbox:
        assert sandbox.errno(lambda: os.mkdir(".cordon-move-1")) == errno.EINVAL
        sandbox.control(lambda: os.mkdir(".cordon-move-1"))
        assert sandbox.errno(lambda: os.rename(".cordon-move-1", "taken")) == errno.EINVAL
        sandbox.refuses(lambda: calls.write(".cordon-move-1/file"), EACCES, path=work / ".cordon-move-1/file")


def test_opening(work):
    def open_with_no_room():
        resource.setrlimit(resource.RLIMIT_NOFILE, (0, 0))
        os.open("made", os.O_WRONLY | os.O_CREAT)

    with Sandbox(cwd=work) as sandbox:
        assert sandbox.control(lambda: remote.outcome(open_with_no_room)) and not (work / "made").exists()
        assert sandbox.errno(open_with_no_room) == errno.EMFILE and (work / "made").exists()


def test_devices(work):
    def ask_with_a_second_thread():
        threading.Thread(target=time.sleep, args=[5], daemon=True).start()
        add_entropy()

    def add_entropy():
        """RNDADDTOENTCNT, which the kernel refuses to an ordinary user."""
        fcntl.ioctl(os.open("/dev/urandom", os.O_RDONLY), 0x40045201, bytes(4))

    with Sandbox(cwd=work) as sandbox:
        assert (sandbox.errno(add_entropy), sandbox.errno(ask_with_a_second_thread)) == (EPERM, errno.ENOTTY)


def test_dumpable(work):
    def hide():
        calls.syscall("prctl", 4, 0)
        return calls.syscall("prctl", 3)

    with Sandbox(cwd=work) as sandbox:
        assert sandbox.allows(hide) == 1


def test_peer_pid(work):
    def peer():
        with calls.unix() as server, calls.unix() as client:
            server.bind("socket")
            server.listen()
            client.connect("socket")
            return struct.unpack("iII", server.accept()[0].getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))

    with Sandbox(cwd=work) as sandbox:
        pid, uid, _ = sandbox.allows(peer)
        assert (calls.read(f"/proc/{pid}/comm"), uid) == ("cordon-gate\n", 1000)


def test_sockets(work):
    def ask_for_zero_copy():
        socket.socket().setsockopt(socket.SOL_SOCKET, 60, 1)

    with Sandbox(cwd=work) as sandbox:
        assert sandbox.errno(ask_for_zero_copy) == errno.ENOPROTOOPT
        sandbox.control(ask_for_zero_copy)


def test_shared_ports(work):
    """test_ports.py has who reaches such a port."""
    def read_option():
        with calls.serve("127.0.0.1", reuse=socket.SO_REUSEPORT) as first:
            alone = first.getsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT)
            with calls.serve(*first.getsockname(), reuse=socket.SO_REUSEPORT):
                return alone, first.getsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT)

    with Sandbox(cwd=work) as sandbox:
        assert (sandbox.allows(read_option), sandbox.control(read_option)) == ((0, 1), (1, 1))


def test_udp(work, network):
    """test_ports.py has the ports that stay closed to the host."""
    def cork(level=socket.IPPROTO_UDP):
        socket.socket(type=socket.SOCK_DGRAM).setsockopt(level, 1, 1)

    with Sandbox(cwd=work) as sandbox:
        sandbox.refuses(lambda: calls.dial(internet.NEAR4, internet.ECHO, socket.SOCK_DGRAM).close(), EACCES,
                        op="connect")
        assert sandbox.errno(cork) == sandbox.errno(lambda: cork(socket.IPPROTO_UDPLITE)) == errno.ENOPROTOOPT
        sandbox.control(cork)


def test_listen(work, network):
    def serve():
        calls.kept["server"] = calls.serve("0.0.0.0")
        return calls.kept["server"].getsockname()[1]

    def from_another_host(port):
        return subprocess.call([*internet.ENTER, "python3", "-c", f"import socket; "
                                f"exit(socket.socket().connect_ex(('{internet.HOST4}', {port})))"])

    with Sandbox(cwd=work) as sandbox:
        port = sandbox.call(serve, True)
        calls.dial("127.0.0.1", port).close()
        assert from_another_host(port) == ECONNREFUSED and sandbox.events() == []
    assert from_another_host(Unconfined.named("dev").call(serve, True)) == 0


def test_limits(work):
    result = run("for i in {1..12}; do sleep 100 & done; wait -n; echo $?", "--pids", "6", cwd=work)
    assert result.stdout == f"{128 + signal.SIGKILL}\n"
    assert "pids" in {event.get("detail") for event in result.events if event["op"] == "limit"}
    result = cordon("run", "--backend", "rootless", "--cpu", "50%", "--", "true", cwd=work, **as_user("dev"))
    assert result.returncode == 125 and "limit cpu" in result.stderr


def test_audit_mode(work):
    outside = Unconfined.named("dev").call(os.getpid, True)
    with Sandbox(None, "--mode", "audit", cwd=work) as sandbox:
        sandbox.refuses(lambda: os.kill(outside, signal.SIGCONT), EPERM, op="signal")


def test_journal(work, home):
    make_tree(home, ".netrc")
    result = run("cat ~/.netrc", cwd=work)
    assert result.refusals and ".netrc" in result.stderr.split("cordon:")[1]
    assert not any("cgroup" in event for event in result.events)


def test_killed(work):
    def start_orphan():
        if not (child := os.fork()):
            report, parent = os.open("report", os.O_WRONLY | os.O_CREAT), os.getppid()
            os.write(report, b"open ")
            while os.getppid() == parent:
                time.sleep(0.01)
            os.write(report, errno.errorcode[calls.libc.open(b"report", 0) < 0 and calls.ctypes.get_errno()].encode())
            os._exit(0)
        return child

    sandbox = Sandbox(cwd=work)
    sandbox.call(start_orphan, True)
    wait_for(lambda: (work / "report").exists() and (work / "report").read_text())
    own = sh("pgrep -u dev '^cordon'").split()
    sh(f"kill -STOP {' '.join(own)}; kill -KILL {' '.join(own)}")
    wait_for(lambda: (work / "report").read_text() == "open ENOSYS" and not is_alive(sandbox.pid))
    sandbox.close()
    sh(f"rm -r /tmp/.cordon-{sandbox.id}")


def test_priorities(work):
    def lower_own_group():
        os.setpgid(0, 0)
        os.setpriority(os.PRIO_PGRP, 0, 19)

    with Sandbox(cwd=work) as sandbox:
        sandbox.allows(lambda: os.setpriority(os.PRIO_PROCESS, os.getpid(), 19))
        sandbox.refuses(lower_own_group, EPERM, rule="builtin:outside")


def test_signals(work):
    def sender_is_shown():
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
        if not (child := os.fork()):
            os._exit(signal.sigwaitinfo([signal.SIGUSR1]).si_pid == os.getppid())
        os.kill(child, signal.SIGUSR1)
        return os.waitpid(child, 0)[1] != 0

    outside = Unconfined.named("dev").call(os.getpid, True)
    with Sandbox(cwd=work) as sandbox:
        sandbox.refuses(lambda: os.kill(outside, signal.SIGCONT), EPERM, op="signal", target_pid=outside)
        assert sandbox.allows(sender_is_shown) == (KERNEL >= (6, 12))
