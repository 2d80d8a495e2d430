"""The cgroup of a run: its limits, and that nothing leaves it."""

import os
import pathlib
import re
import signal
import struct
from errno import EACCES, EPERM

import pytest

import calls
from daemons import new_cgroup
from harness import Sandbox, as_user, cordon, make_tree, read_events, run, sh
from shared_fixtures import USERS


def limits(events):
    return [(event["verdict"], event["detail"], event["rule"]) for event in events if event["op"] == "limit"]


HOG = "python3 -Sc 'bytearray(b\"x\") * (96 << 20)'"


def test_the_daemon_logs_limits_too(daemon, work):
    run("sleep 100", "--time", "1s", cwd=work, caller="dev")
    assert limits(read_events(daemon.audit)) == [("deny", "time", "builtin:limit")]


def test_the_default_sets_limits_that_ordinary_work_does_not_meet(work):
    assert 'time: "12h"' in cordon("check", "default").stdout
    with Sandbox(cwd=work) as sandbox:
        memory = int(calls.read(f"/sys/fs/cgroup/cordon-{sandbox.id}/memory.max"))
        assert abs(memory - os.sysconf("SC_PHYS_PAGES") * 4096 * 0.75) < 4096
        assert calls.read(f"/sys/fs/cgroup/cordon-{sandbox.id}/pids.max") == "8192\n"
        sandbox.allows(lambda: calls.shell(HOG))


@pytest.mark.no_ipv6
def test_a_limit_that_the_host_cannot_enforce(daemon, work):
    """This boot also has cgroup_disable=cpu."""
    for process in {}, as_user("dev"):
        refused = cordon("run", "--cpu", "50%", "touch", "started", cwd=work, **process)
        assert refused.returncode == 125 and re.search("cannot limit cpu.*no such controller", refused.stderr)
    assert not (work / "started").exists() and cordon("run", "true", cwd=work).returncode == 0


def test_a_run_keeps_its_callers_cpuset_and_throttles(work):
    sh("modprobe loop; echo +cpu +cpuset +io +memory >/sys/fs/cgroup/cgroup.subtree_control")
    caller = pathlib.Path(f"/sys/fs/cgroup{new_cgroup()}")
    caller.mkdir()
    settings = {"memory.high": "536870912\n", "cpu.weight": "7\n", "cpuset.cpus": "0\n", "cpuset.mems": "0\n",
                "io.max": "7:0 rbps=1048576 wbps=max riops=max wiops=max\n7:1 rbps=max wbps=max riops=max wiops=9\n"}
    for name, text in settings.items():
        for line in text.splitlines():
            (caller / name).write_text(line)
    wrapper = ["sh", "-c", f'echo 0 >{caller}/cgroup.procs; exec "$@"', "-"]
    with Sandbox(cwd=work, wrapper=wrapper) as sandbox:
        for name, text in settings.items():
            copied = calls.read(f"/sys/fs/cgroup/cordon-{sandbox.id}/{name}")
            assert sorted(copied.splitlines()) == text.splitlines()
    with Sandbox(None, "--io", "2M/s", "--iops", "50", cwd=work, wrapper=wrapper) as sandbox:
        assert set(calls.read(f"/sys/fs/cgroup/cordon-{sandbox.id}/io.max").splitlines()) >= {
            "7:0 rbps=1048576 wbps=2097152 riops=50 wiops=50", "7:1 rbps=2097152 wbps=2097152 riops=50 wiops=9"}
    caller.rmdir()
    sh("echo -cpuset -io >/sys/fs/cgroup/cgroup.subtree_control")


def test_disk_io_is_limited_and_charged_to_the_sandbox(daemon, work):
    """What the kernel charges to a cgroup is what it throttles. Its own threads write buffered data back."""
    disk = make_tree(work / "disk")
    sh(f"modprobe -a loop ext4; truncate -s 16M image; mkfs.ext4 -q image; mount -o loop image {disk}; "
       f"chown dev {disk}", cwd=work)
    number = f"{os.major(disk.stat().st_dev)}:{os.minor(disk.stat().st_dev)}"
    disks = [path.read_text().strip() for path in pathlib.Path("/sys/block").glob("*/dev")]
    try:
        with Sandbox({"files": {"write": [disk]}, "limits": {"io": "8G/s", "iops": 5000}}, cwd=work,
                     caller="dev") as sandbox:
            cgroup = pathlib.Path(f"/sys/fs/cgroup/cordon-{sandbox.id}")
            assert set((cgroup / "io.max").read_text().splitlines()) == {
                f"{each} rbps={8 << 30} wbps={8 << 30} riops=5000 wiops=5000" for each in disks}
            sandbox.allows(lambda: calls.write(disk / "file", "x" * (1 << 20)))
            sh(f"sync -f {disk}")
            assert int(re.search(rf"^{number} .*wbytes=(\d+)", (cgroup / "io.stat").read_text(), re.M)[1]) >= 1 << 20
        with Sandbox(cwd=work, caller="dev") as sandbox:
            assert calls.read(f"/sys/fs/cgroup/cordon-{sandbox.id}/io.max") == ""
    finally:
        sh(f"umount {disk}")


RULES = {"files": {"write": ["/"]}}


@pytest.fixture(scope="module", params=USERS)
def sandbox(request):
    with Sandbox(RULES, user=request.param) as sandbox:
        yield sandbox


def clone_into(cgroup):
    arguments = struct.pack("11Q", 1 << 33, 0, 0, 0, signal.SIGCHLD, 0, 0, 0, 0, 0,
                            os.open(cgroup, os.O_PATH))
    if not calls.syscall("clone3", arguments, len(arguments)):
        os._exit(0)
    os.wait()


def test_no_leaving_the_cgroup(sandbox):
    sh("cd /sys/fs/cgroup; mkdir -p out; chmod 666 cgroup.procs out/cgroup.procs")
    sandbox.refuses(lambda: calls.write("/sys/fs/cgroup/out/cgroup.procs", "0", 0), EACCES, op="write")
    sandbox.refuses(lambda: clone_into("/sys/fs/cgroup/out"), EPERM, op="privilege", detail="cgroup")


def test_a_child_cgroup_is_bound(work):
    with Sandbox(cwd=work) as sandbox:
        inner = pathlib.Path(f"/sys/fs/cgroup/cordon-{sandbox.id}/a/b")
        inner.mkdir(parents=True)
        (inner / "cgroup.procs").write_text(str(sandbox.pid))
        sandbox.refuses(lambda: calls.write("/work/escaped"), EACCES, cgroup=f"/cordon-{sandbox.id}/a/b")
    os.unlink("/work/escaped")
    assert not inner.parent.parent.exists()
