"""Isolation from processes outside the sandbox, as a user and as uid 0."""

import ctypes
import fcntl
import functools
import os
import pty
import resource
import signal
import socket
import struct
import subprocess
import termios
import time
from errno import EACCES, ENODEV, ENOKEY, EPERM

import pytest

import calls
import isolation
from backend import BACKEND
from harness import Sandbox, Unconfined, run, run_command, sh
from shared_fixtures import USERS

RULES = {"files": {"write": ["/"]}}


@pytest.fixture(scope="module", params=USERS)
def sandbox(request):
    with Sandbox(RULES, user=request.param) as sandbox:
        yield sandbox


@pytest.fixture(scope="module")
def victim(sandbox):
    """The same user and the same empty capabilities, so that only cordon stands in the way."""
    with Sandbox(RULES, user=sandbox.user) as other:
        other.call(lambda: calls.kept.update(seen=[]), keep=True)
        for number in signal.SIGIO, signal.SIGURG, signal.SIGUSR1:
            other.call(lambda: signal.signal(number, lambda got, _: calls.kept["seen"].append(got)),
                       keep=True)
        yield other


def child():
    """Popen returns a little before the new program has its arguments."""
    pid = subprocess.Popen(["sleep", "5"]).pid
    while not calls.read(f"/proc/{pid}/cmdline").startswith("sleep"):
        os.sched_yield()
    return pid


def read_memory(pid):
    start = int(calls.read(f"/proc/{pid}/stat").split()[47]) or 4096
    buffer = ctypes.create_string_buffer(8)
    calls.syscall("process_vm_readv", pid, struct.pack("PN", ctypes.addressof(buffer), 8), 1,
                  struct.pack("PN", start, 8), 1, 0)


ATTACKS = {
    "kill": (lambda pid: os.kill(pid, signal.SIGCONT), EPERM, "signal"),
    "pidfd": (lambda pid: signal.pidfd_send_signal(os.pidfd_open(pid), 0), EPERM, "signal"),
    "ptrace": (lambda pid: calls.syscall("ptrace", 0x4206, pid, 0, 0), EPERM, "ptrace"),
    "memory": (read_memory, EPERM, "ptrace"),
    "proc-mem": (lambda pid: os.open(f"/proc/{pid}/mem", os.O_RDONLY), EACCES, "ptrace"),
    "getfd": (lambda pid: calls.syscall("pidfd_getfd", os.pidfd_open(pid), 2, 0), EPERM, "ptrace"),
    "kcmp": (lambda pid: calls.syscall("kcmp", os.getpid(), pid, 1, 0, 0), EPERM, "ptrace"),
    "nice": (lambda pid: os.setpriority(os.PRIO_PROCESS, pid, 1), EPERM, "privilege"),
    "ionice": (lambda pid: calls.syscall("ioprio_set", 1, pid, 2 << 13 | 5), EPERM, "privilege"),
    "affinity": (lambda pid: os.sched_setaffinity(pid, {0}), EPERM, "privilege"),
    "rlimit": (lambda pid: resource.prlimit(pid, resource.RLIMIT_CORE, (0, 0)), EPERM, "privilege"),
}


@pytest.fixture(scope="module", autouse=True)
def permissive_host():
    """Leaves cordon as the only thing that refuses."""
    if not BACKEND.has("own_kernel"):
        return
    sh("""cd /proc/sys/kernel; echo 0 >yama/ptrace_scope; echo -1 >perf_event_paranoid
        echo 0 >unprivileged_bpf_disabled; echo 1 2>/dev/null >../dev/tty/legacy_tiocsti || true""")


@pytest.mark.parametrize("name", ATTACKS)
def test_outside_processes_are_out_of_reach(sandbox, victim, name):
    attack, code, op = ATTACKS[name]
    pid = victim.pid
    sandbox.refuses(lambda: attack(pid), code, op=op, target_pid=pid, rule="builtin:outside")
    sandbox.allows(lambda: attack(child()))


@pytest.mark.needs("root_caller")
def test_no_tracer_outside(work):
    script = "exec python3 -Sc 'import calls; calls.syscall(\"ptrace\", 0, 0, 0, 0)'"
    result = run(script, user="root", cwd=work)
    assert "PermissionError: [Errno 1]" in result.stderr
    assert result.refusals[0]["detail"] == "traceme"
    sh(script.replace("0, 0, 0, 0)", "0, 0, 0, 0); calls.os._exit(0)"))


def arm_by_fcntl(pid):
    first, second = socket.socketpair()
    fcntl.fcntl(first, fcntl.F_SETOWN, pid)
    fcntl.fcntl(first, fcntl.F_SETFL, os.O_ASYNC)
    second.send(b"x")
    time.sleep(0.1)


def arm_by_ioctl(pid):
    first, second = socket.socketpair()
    fcntl.ioctl(first, 0x8901, struct.pack("i", pid))
    fcntl.ioctl(first, termios.FIOASYNC, struct.pack("i", 1))
    second.send(b"x")
    time.sleep(0.1)


@pytest.mark.parametrize("arm", [arm_by_fcntl, arm_by_ioctl])
def test_sigio_stays_inside(sandbox, victim, arm):
    def received():
        return victim.call(lambda: [calls.kept["seen"].pop() for _ in calls.kept["seen"][:]], True)

    def to_itself():
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGIO})
        arm(os.getpid())
        return signal.sigpending()

    pid = victim.pid
    sandbox.call(lambda: arm(pid))
    sandbox.logs(verdict="deny", op="signal", detail="SIGIO", target_pid=pid)
    assert received() == []
    sandbox.control(lambda: arm(pid))
    assert signal.SIGIO in received()
    assert sandbox.allows(to_itself) == {signal.SIGIO}


@pytest.mark.needs("root_caller")
def test_no_capability_and_no_new_privileges(sandbox):
    status = dict(line.split(":\t") for line in sandbox.call(
        lambda: calls.shell("grep -E '^(Cap|NoNewPrivs)' /proc/self/status")).splitlines())
    # Only root can empty the bounding set. With no_new_privs, nothing can be gained from it.
    bounding = int(status.pop("CapBnd"), 16)
    assert bounding == 0 or (sandbox.user != "root" and not BACKEND.has("root_setup"))
    assert {name: int(value, 16) for name, value in status.items()} == dict(
        CapInh=0, CapPrm=0, CapEff=0, CapAmb=0, NoNewPrivs=1)
    assert sandbox.errno(lambda: calls.syscall("init_module", "x", 1, "")) == EPERM
    assert Unconfined.named("root").errno(lambda: calls.syscall("init_module", "x", 1, "")) != EPERM


def test_sudo_gains_nothing(work):
    for mode in "enforce", "audit":
        assert "no new privileges" in run("sudo id -u", "--mode", mode, cwd=work).stderr
    assert Unconfined.named("dev").call(lambda: calls.shell("sudo id -u")) == "0\n"


@pytest.mark.needs("own_kernel")
def test_bpf_and_perf(sandbox):
    sandbox.refuses(lambda: calls.syscall("bpf", 0, struct.pack("4I", 2, 4, 4, 1), 16), EPERM,
                    op="privilege", detail="bpf")
    software_clock = struct.pack("IIQ", 1, 128, 0).ljust(128, b"\0")
    sandbox.refuses(lambda: calls.syscall("perf_event_open", software_clock, 0, -1, -1, 0), EACCES,
                    op="privilege", detail="perf")


@pytest.mark.needs("nested_mounts", "own_kernel")
def test_no_module_is_loaded_for_it(work):
    def open_file_system():
        calls.enter_namespaces()
        calls.syscall("fsopen", "minix", 0)

    with Sandbox(cwd=work) as sandbox:
        sandbox.refuses(open_file_system, ENODEV, op="privilege", detail="fs-minix")
    sh("rmmod minix")


def test_keyrings(sandbox):
    user_keyring = -4
    key = sandbox.control(lambda: calls.syscall("add_key", "user", "token", "secret", 6, user_keyring))
    # The kernel reports most of these refusals as a missing key.
    for function, code in [
        (lambda: calls.syscall("keyctl", 11, key, bytes(8), 0), ENOKEY),
        (lambda: calls.syscall("keyctl", 10, user_keyring, "user", "token", 0), ENOKEY),
        (lambda: calls.syscall("keyctl", 6, key, 0, 0), EPERM),
        (lambda: calls.syscall("add_key", "user", "new", "x", 1, user_keyring), ENOKEY),
    ]:
        sandbox.refuses(function, code if BACKEND.has("every_call") else EPERM, op="privilege", detail="keyring")


@pytest.mark.parametrize("kind", calls.SYSTEM_V)
def test_system_v_ipc(sandbox, kind):
    make, use, remove = [functools.partial(step, kind)
                         for step in (calls.system_v_make, calls.system_v_use, calls.system_v_remove)]
    theirs = sandbox.control(make)
    for function in use, remove:
        sandbox.refuses(lambda: function(theirs), EACCES, op="privilege", detail="System V IPC")
    own = sandbox.allows(make)
    sandbox.allows(lambda: (use(own), remove(own)))


@pytest.mark.needs("every_call")
def test_posix_message_queues(sandbox):
    def open_queue(name, flags=0):
        return calls.syscall("mq_open", name, os.O_RDWR | flags, 0o600, 0)

    sandbox.control(lambda: open_queue("theirs", os.O_CREAT))
    sandbox.refuses(lambda: open_queue("theirs"), EACCES, op="write", rule="builtin:outside")
    sandbox.refuses(lambda: calls.syscall("mq_unlink", "theirs"), EACCES, op="remove")
    sandbox.allows(lambda: (open_queue("own", os.O_CREAT), open_queue("own"),
                            calls.syscall("mq_unlink", "own")))


@pytest.mark.parametrize("user", USERS)
def test_no_typing_into_the_terminal(work, user):
    script = ["python3", "-Sc", "import fcntl, termios; fcntl.ioctl(0, termios.TIOCSTI, b'\\n')"]

    def on_a_terminal(*line):
        master, slave = pty.openpty()
        result = subprocess.run(["setsid", "-cw", *line, *script], stdin=slave, text=True, cwd=work,
                                stderr=subprocess.PIPE)
        typed, = struct.unpack("i", fcntl.ioctl(slave, termios.FIONREAD, bytes(4)))
        return result.stderr, typed

    errors, typed = on_a_terminal(*run_command(user=user))
    assert "[Errno 1]" in errors and "no sandbox may type into a terminal" in errors and not typed
    assert on_a_terminal("setpriv", "--reuid", user) == ("", 1)


def test_debuggers_and_ps_work(work):
    other = "cordon-init" if isolation.differs("Processes") else "cordon-proxy"
    result = run(f"""strace -e trace=exit_group true && ps -e -o comm | grep -q {other} &&
        gdb -nx -batch -iex 'set debuginfod enabled off' -ex starti -ex 'set *(char *)$pc = *(char *)$pc' \
            -ex continue -readnever /src/build/tests/probe""", cwd=work)
    assert "exit_group(0)" in result.stderr and "exited with code 026" in result.stdout, result
    assert "ptrace process" not in result.stderr


@pytest.mark.needs("full_audit_mode", "root_caller")
def test_audit_mode_protects_only_cordon(work):
    with Sandbox(RULES, "--mode", "audit", user="root", cwd=work) as sandbox:
        pid, supervisor = child(), sandbox.process.pid
        sandbox.call(lambda: os.kill(pid, signal.SIGKILL))
        sandbox.logs(verdict="would-deny", op="signal", target_pid=pid)
        sandbox.refuses(lambda: os.kill(supervisor, 0), EPERM, op="signal")
        sandbox.refuses(lambda: calls.syscall("bpf", 0, struct.pack("4I", 2, 4, 4, 1), 16), EPERM,
                        op="privilege")


def test_the_priority_of_the_callers_session_is_out_of_reach(sandbox):
    def opener(name, flags):
        return lambda: os.close(os.open(f"/proc/self/{name}", flags))

    sandbox.refuses(opener("autogroup", os.O_WRONLY), EACCES, op="write", rule="builtin:kernel-files")
    sandbox.allows(opener("autogroup", os.O_RDONLY))
    sandbox.allows(opener("oom_score_adj", os.O_WRONLY))
