"""Time, memory, CPU and processes, for root and for an ordinary user."""

import re
import signal
import subprocess

import pytest

import isolation
from harness import is_alive, run, run_command, sh, wait_for

LIMIT = f"{2 + isolation.START_SECONDS}s"


def limits(events):
    return [(event["verdict"], event["detail"], event["rule"]) for event in events if event["op"] == "limit"]


def test_time_asks_first_and_then_kills(caller, work):
    result = run("""(trap 'sleep 1; : >tidied; echo tidied >&2; exit' TERM; kill -STOP $BASHPID) &
        (trap '' TERM; exec setsid sleep 1000 >&-) & echo $!; sleep 1000""", "--time", LIMIT, cwd=work, caller=caller)
    assert result.returncode == 124 and not is_alive(int(result.stdout))
    assert limits(result.events) == [("deny", "time", "builtin:limit")] and result.events[-1]["status"] == 124
    assert (work / "tidied").exists() and (result.stderr.startswith("tidied") or isolation.differs("Streams"))
    assert re.fullmatch(r"(tidied\n)?cordon: refused:\n  limit \(time\)\n"
                        rf"      the run was ended after {LIMIT}; raise it with --time\n"
                        r"cordon: ran for [\d.]+ s, and used [\d.]+ s of CPU and at most [\d.]+ MiB of memory\n",
                        result.stderr)


def test_time_holds_while_run_is_suspended(work):
    with subprocess.Popen([*run_command("-q", "--time", LIMIT), "sh", "-c", "echo $$; exec sleep 1000"], cwd=work,
                          stdout=subprocess.PIPE) as process:
        pid = int(process.stdout.readline())
        process.send_signal(signal.SIGSTOP)
        wait_for(lambda: not is_alive(pid), "the time limit")
        assert process.wait(60) == 124


HOG = "python3 -Sc 'bytearray(b\"x\") * (96 << 20)'"


@pytest.mark.needs("cgroup_limits", "own_kernel")
def test_out_of_memory_kills_the_largest_process_alone(caller, work):
    sh("modprobe zram; echo 256M >/sys/block/zram0/disksize; mkswap -q /dev/zram0; swapon /dev/zram0")
    try:
        result = run(f"{HOG}; echo hog: $?", "--memory", "48M", cwd=work, caller=caller)
    finally:
        sh("swapoff /dev/zram0; echo 1 >/sys/block/zram0/reset")
    assert (result.returncode, result.stdout) == (0, "hog: 137\n")
    assert limits(result.events) == [("deny", "memory", "builtin:limit")]
    assert "the largest process was killed at 48M; raise it with --memory" in result.stderr
    assert "at most 48.0 MiB of memory" in result.stderr
    sh(HOG)


@pytest.mark.needs("cgroup_limits")
def test_processes_and_cpu(caller, work):
    forks = """import os, time
for n in range(20):
    try: os.fork() or (time.sleep(99), os._exit(0))
    except BlockingIOError: break
print(n)"""
    result = run(f"exec python3 -Sc '{forks}'", "--pids", "6", "--cpu", "20%", cwd=work, caller=caller)
    assert result.stdout == "5\n" and {detail for _, detail, _ in limits(result.events)} == {"pids", "cpu"}
    assert "no more processes were started at 6" in result.stderr and "slowed down to 20%" in result.stderr
    assert run(f"exec python3 -Sc '{forks}'", cwd=work, caller=caller).stdout == "19\n"
