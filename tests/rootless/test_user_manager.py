"""Limits by a cgroup that systemd's user manager delegates."""

import pytest

from harness import CORDON, execute, read_events, sh, temporary_path, wait_for

pytestmark = pytest.mark.systemd

FORKS = """import os, time
for n in range(20):
    try: os.fork() or (time.sleep(99), os._exit(0))
    except BlockingIOError: break
print(n)"""


@pytest.fixture(scope="module", autouse=True)
def manager():
    sh("systemctl start user@1000.service")
    yield
    sh("systemctl stop user@1000.service")


def run_in(slice_name, work, script, *options):
    """As a login session does, this lies in a cgroup of root's."""
    audit = temporary_path(".jsonl")
    result = execute("systemd-run", "--quiet", "--pipe", "--collect", "--uid=dev", f"--slice={slice_name}",
                     f"--working-directory={work}", CORDON, "run", "--backend", "rootless", "--audit", audit, *options,
                     "--", "sh", "-c", script)
    result.limits = {event["detail"] for event in read_events(audit) if event["op"] == "limit"}
    return result


def test_processes_and_cpu(work):
    result = run_in("user-1000.slice", work, f"exec python3 -Sc '{FORKS}'", "--pids", "6", "--cpu", "20%")
    assert (result.stdout, result.limits) == ("5\n", {"pids", "cpu"}), result.stderr
    wait_for(lambda: not sh("find /sys/fs/cgroup/user.slice -name 'cordon-*'"), "the scope to go")


def test_memory_counts_files_in_a_tmpfs_and_the_sandbox_cannot_leave(work):
    result = run_in("user-1000.slice", work, """own=/sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup)
        cat $own/../memory.max; echo $$ >$own/../../gate/cgroup.procs; echo max >$own/../memory.max
        exec head -c 100M /dev/zero >$TMPDIR/large""", "--memory", "48M")
    assert (result.returncode, result.stdout, result.limits) == (137, f"{48 << 20}\n", {"memory"}), result.stderr
    assert result.stderr.count("Permission denied") == 2


def test_no_scope_for_the_shipped_limits_or_for_a_system_service(work):
    for slice_name, options in ("user-1000.slice", []), ("system.slice", ["--pids", "50"]):
        result = run_in(slice_name, work, "cat /proc/self/cgroup", *options)
        assert result.stdout.endswith(".service\n"), result.stderr
    result = run_in("system.slice", work, "touch ran", "--cpu", "50%")
    assert result.returncode == 125 and "user manager" in result.stderr and not (work / "ran").exists()


def test_disk_io_takes_a_controller_that_systemd_does_not_delegate_by_itself(work):
    script = "cat /sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup)/../io.max"
    for slice_name, cause in ("system.slice", "user manager"), ("user-1000.slice", "not delegated to you"):
        result = run_in(slice_name, work, "touch ran", "--io", "5M/s")
        assert result.returncode == 125 and cause in result.stderr and not (work / "ran").exists(), result.stderr
    sh("""modprobe loop; mkdir /run/systemd/system/user@.service.d; cd $_; printf '[Service]\\nDelegate=io\\n' >io.conf
          systemctl daemon-reload; systemctl restart user@1000.service""")
    try:
        result = run_in("user-1000.slice", work, script, "--io", "5M/s")
    finally:
        sh("rm -r /run/systemd/system/user@.service.d; systemctl daemon-reload")
    assert f"7:0 rbps={5 << 20} wbps={5 << 20} riops=max wiops=max\n" in result.stdout, result.stderr
