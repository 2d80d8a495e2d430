"""Calls that name another process of the sandbox by its pid.

TEST_ATTEMPTS, divided by 50, is the number of pids that each race frees.
"""

import ctypes
import os
import resource
import signal
import subprocess
import threading
import time

import pytest

import calls
from harness import Sandbox, as_user, make_tree, run, wait_for

ATTEMPTS = int(os.environ.get("TEST_ATTEMPTS", 5000)) // 50
REUSE_PID = "python3 -S /src/tests/programs/reuse_pid.py"
AS_DEV_WITH_CHOSEN_PIDS = ("setpriv --reuid dev --regid dev --clear-groups "
                           "--inh-caps +checkpoint_restore --ambient-caps +checkpoint_restore")


@pytest.mark.long
@pytest.mark.parametrize("call", ["prlimit", "kill", "tkill"])
def test_no_call_hits_the_next_owner_of_a_pid(work, call):
    def race(start):
        (make_tree(work, "board") / "board").write_bytes(bytes(8))
        with subprocess.Popen(f"taskset -c 0 {AS_DEV_WITH_CHOSEN_PIDS} {REUSE_PID} outside".split(), cwd=work,
                              text=True, stdout=subprocess.PIPE) as outside:
            result = start()
            if result.returncode:
                outside.kill()
            assert result.returncode == 0, result.stderr
            return outside.stdout.read().split()

    seen = race(lambda: run(f"taskset -c 0 {REUSE_PID} inside {call} {ATTEMPTS}", "-q", cwd=work))
    assert set(seen) == {"reused"} and len(seen) > ATTEMPTS // 2
    control = f"{REUSE_PID} inside {call} 20".split()
    wait_for(lambda: "hit" in race(lambda: subprocess.run(control, cwd=work, **as_user("dev"))), "the control to win")


@pytest.mark.parametrize("target", ["child", "thread", "tracee"])
def test_the_gate_makes_the_calls_as_the_kernel_would(work, target):
    def adjust():
        if target == "thread":
            thread = threading.Thread(target=time.sleep, args=[60], daemon=True)
            thread.start()
            pid = thread.native_id
        elif not (pid := os.fork()):
            time.sleep(60)
        if target == "tracee":
            assert calls.libc.ptrace(0x4206, pid, 0, 0) == 0  # PTRACE_SEIZE
        os.setpriority(os.PRIO_PROCESS, pid, 18)
        assert calls.libc.syscall(314, pid, (ctypes.c_int * 12)(48, os.SCHED_OTHER, 0, 0, 19), 0) == 0  # sched_setattr
        os.sched_setaffinity(pid, {0})
        os.sched_setscheduler(pid, os.SCHED_BATCH, os.sched_param(0))
        os.sched_setparam(pid, os.sched_param(0))
        resource.prlimit(pid, resource.RLIMIT_MSGQUEUE, (5, 6))
        seen = [os.getpriority(os.PRIO_PROCESS, pid), os.sched_getaffinity(pid), os.sched_getscheduler(pid),
                resource.prlimit(pid, resource.RLIMIT_MSGQUEUE, (1, 2)),
                resource.prlimit(pid, resource.RLIMIT_MSGQUEUE)]
        if target != "thread":
            assert calls.libc.syscall(200, pid, signal.SIGKILL) == 0  # tkill
            assert os.waitpid(pid, 0)[1] == signal.SIGKILL
        return seen

    with Sandbox(cwd=work) as sandbox:
        assert sandbox.allows(adjust) == sandbox.control(adjust) == [19, {0}, os.SCHED_BATCH, (5, 6), (1, 2)]
