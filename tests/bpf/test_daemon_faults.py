"""The daemon fails in every way, while a slice and a run keep trying a denied file and a denied address."""

import contextlib
import glob
import json
import os
import re
import signal
import subprocess
import time
from errno import ENOENT

import pytest

import calls
from daemons import CgroupMember, Daemon, count_refusals, metrics, new_cgroup, problems, retry_denied, status
from harness import CORDON, Sandbox, as_user, cordon, make_tree, read_events, sh, wait_for
from internet import ECHO, FAR4

pytestmark = pytest.mark.usefixtures("network")


def whole_lines(paths):
    return [json.loads(line) for path in paths for line in open(path) if line.endswith("}\n")]


@contextlib.contextmanager
def retrying_denied(daemon, work, files=None):
    """Afterwards, nothing has got through, and each attempt is in the log or counted there."""
    make_tree(work, "secret")
    cgroup, stop, name = new_cgroup(), work / "stop", f"p{work.name}"
    daemon.rewrite = lambda **more: daemon.write(name, [cgroup], files={"deny": [work / "secret"]}, **more)
    daemon.rewrite()
    assert cordon("reload").returncode == 0
    with CgroupMember(daemon, name, cgroup) as member, \
            Sandbox({"files": {"deny": ["secret"]}}, cwd=work, caller="dev") as sandbox:
        member.control(lambda: (calls.read(work / "secret"), calls.echo(FAR4, ECHO)))
        for agent in member, sandbox:
            agent.send(lambda: retry_denied(work / "secret", (FAR4, ECHO), stop))
        try:
            yield
        finally:
            stop.touch()
            results = {agent.id: agent.receive()[1] for agent in (member, sandbox)}
    for sandbox_id, (attempts, through) in results.items():
        assert attempts > 0 and through == 0
        with contextlib.suppress(AssertionError):
            wait_for(lambda: sum(count_refusals(whole_lines(files or [daemon.audit]), sandbox_id)) >= 2 * attempts,
                     seconds=20)
        assert sum(count_refusals(whole_lines(files or [daemon.audit]), sandbox_id)) == 2 * attempts


def kill_at_each(daemon, call, stride):
    """Until it lives through a start and a reload."""
    for number in range(1, 10000, stride):
        daemon.kill()
        tracer = ["strace", "-D", "-o", "/dev/null", "-e", f"trace={call}", "-e",
                  f"inject={call}:signal=KILL:when={number}"]
        if daemon.start(*tracer) and cordon("reload").returncode == 0 and call != "write":
            break
        if call == "write" and number > 30:
            break
        wait_for(lambda: daemon.process.poll() is not None, "the kill")
    daemon.kill()
    assert daemon.start()


@pytest.mark.parametrize("strides", [dict(bpf=41, write=11), pytest.param(
    dict(bpf=1, write=1, rename=1, link=1, clone=1, mkdir=1), marks=pytest.mark.slow)])
def test_killed_at_any_step(daemon, work, strides):
    with retrying_denied(daemon, work):
        for call, stride in strides.items():
            kill_at_each(daemon, call, stride)


def test_a_restart_delivers_what_was_buffered(daemon, work):
    with retrying_denied(daemon, work):
        daemon.process.terminate()
        daemon.process.wait()
        before = len(daemon.events())
        (policy,) = status()["attached"]
        wait_for(lambda: status()["attached"][0]["events"]["deny"] > policy["events"]["deny"] + 50, "refusals")
        assert daemon.start()
    assert not [event for event in daemon.events() if event["op"] == "lost"]
    assert {event["rule"].rpartition("/")[2] for event in daemon.events()[before:]
            if event["op"] == "read" and event["sandbox"] == policy["id"]} == {f"{policy['id']}.yaml:10"}


@pytest.mark.parametrize("reloads", [20, pytest.param(1000, marks=pytest.mark.slow)])
def test_reloads(daemon, work, reloads):
    with retrying_denied(daemon, work):
        before = len(os.listdir(f"/proc/{daemon.process.pid}/fd"))
        for number in range(reloads):
            daemon.rewrite(network={"allow": [f"host{number}.test"]})
            assert cordon("reload").returncode == 0
        wait_for(lambda: len(os.listdir(f"/proc/{daemon.process.pid}/fd")) <= before + 2, "descriptors to be closed")
    assert all("rule" in event for event in daemon.events() if event["op"] == "read")


def test_a_reload_is_atomic(daemon, work):
    """The file is denied now by one policy and now by the other, and never by neither."""
    make_tree(work, "secret")
    cgroup = new_cgroup()
    daemon.attach("a", [cgroup], default="allow", files={"deny": [work / "secret"]})
    with CgroupMember(daemon, "a", cgroup) as member:
        def spin():
            while not os.path.exists(work / "stop"):
                assert calls.libc.open(os.fsencode(work / "secret"), os.O_RDONLY) < 0
                calls.libc.usleep(200)

        member.send(spin)
        for old, new in ["ab", "ba"] * 4:
            os.rename(daemon.directory / f"{old}.yaml", daemon.directory / f"{new}.yaml")
            assert cordon("reload").returncode == 0
        (work / "stop").touch()
        assert member.receive() == ("value", None)


def test_a_broken_file_keeps_the_old_policies(daemon, work):
    with retrying_denied(daemon, work):
        (path,) = daemon.directory.iterdir()
        path.write_text("version: 1\nfils: {}\n")
        result = cordon("reload")
        assert result.returncode == 1 and result.stderr.startswith(f"{path}:2:1: unknown key 'fils'")
        assert problems() == ["policy"]
        daemon.kill()
        assert daemon.start() and len(status()["attached"]) == 1 and problems() == ["proxy", "policy"]
        (daemon.directory / "new.yaml").write_text("?")
        daemon.kill()
        assert not daemon.start() and "a policy cannot be attached" in daemon.errors.read_text()
        (daemon.directory / "new.yaml").unlink()
        daemon.rewrite()
        assert daemon.start() and problems() == []


def test_an_upgrade_to_another_build(daemon, work):
    with retrying_denied(daemon, work):
        (current,) = glob.glob("/sys/fs/bpf/cordon/v2/hooks-*")
        os.rename(current, "/sys/fs/bpf/cordon/v2/hooks-older")
        daemon.kill()
        assert daemon.start() and glob.glob("/sys/fs/bpf/cordon/v2/hooks-*") == [current] and status()["enforcing"]


def test_a_full_disk_and_a_rotated_file(work):
    disk = make_tree(work / "disk")
    sh(f"mount -t tmpfs -o size=1m none {disk}")
    with Daemon(disk / "log") as daemon, retrying_denied(daemon, work, [disk / "old", disk / "log"]):
        subprocess.run(f"cat /dev/zero >{disk}/filler", shell=True, stderr=subprocess.DEVNULL)
        refusals = status()["attached"][0]["events"]["deny"]
        wait_for(lambda: status()["attached"][0]["events"]["deny"] > refusals + 100, "refusals")
        shown = metrics()
        assert shown['cordon_problems{kind="audit-file"}'] == 1
        assert shown['cordon_events_dropped_total{sink="file",cause="error"}'] > 0
        assert re.search(r"^PROBLEM: .*/log cannot be written: No space left", cordon("status").stdout, re.M)
        (disk / "filler").unlink()
        wait_for(lambda: '"op":"lost","uid":1000' in calls.read(disk / "log"), "the count")
        assert problems() == []
        os.rename(disk / "log", disk / "old")
        wait_for(lambda: read_events(disk / "log"), "the new file")
    sh(f"umount {disk}")


def test_a_run_outlives_the_daemon(daemon, work):
    make_tree(work, "secret")
    with Sandbox({"files": {"deny": ["secret"]}}, cwd=work, caller="dev") as sandbox:
        daemon.kill()
        assert sandbox.errno(lambda: calls.read("secret")) == ENOENT and daemon.start()
        assert "secret" in [os.path.basename(event.get("path", "")) for event in sandbox.events()]
        straggler = sandbox.call(lambda: subprocess.Popen(["sleep", "1000"], start_new_session=True).pid, True)
        daemon.kill()
    assert sandbox.process.returncode == 0 and not os.path.exists(f"/proc/{straggler}/fd/0")
    assert daemon.start()
    wait_for(lambda: daemon.events()[-1]["op"] == "exit", "the exit to be logged")


def test_the_daemon_clears_up_after_a_killed_run(daemon, work):
    sandbox = Sandbox(cwd=work, caller="dev")
    straggler = sandbox.call(lambda: (calls.write(os.environ["TMPDIR"] + "/file"),
                                      subprocess.Popen(["sleep", "1000"]).pid)[1], True)
    for name in "STOP", "KILL":
        sh(f"pkill -{name} -u dev cordon")
    wait_for(lambda: not os.path.exists(f"/proc/{straggler}/fd/0") and not glob.glob(f"/tmp/.cordon-{sandbox.id}"),
             "the sweep")
    sandbox.close()


def test_a_flood_costs_others_no_event(daemon, work):
    with Sandbox(cwd=work, caller="dev") as flood, Sandbox(user="other", caller="other") as neighbour:
        daemon.process.send_signal(signal.SIGSTOP)
        flood.call(lambda: [calls.libc.mkdir(b"/var/flood", 0) for _ in range(8000)] and None)
        neighbour.call(lambda: [calls.libc.mkdir(b"/var/%d" % number, 0) for number in range(50)])
        daemon.process.send_signal(signal.SIGCONT)
    for events in daemon.events(), read_events(flood.audit) + read_events(neighbour.audit):
        counts = {(sandbox.id, op): sum(event.get("count", 1) for event in events if event["sandbox"] == sandbox.id and
                                        event["op"] == op and "mark" not in event.get("path", ""))
                  for sandbox in (flood, neighbour) for op in ("create", "lost")}
        assert counts[flood.id, "lost"] > 0 and counts[flood.id, "create"] + counts[flood.id, "lost"] == 8000
        assert (counts[neighbour.id, "create"], counts[neighbour.id, "lost"]) == (50, 0)


def test_a_restarted_daemon_serves_during_a_flood(daemon, work):
    """The flood is faster than the daemon, and ends only when the run has."""
    cgroup = new_cgroup()
    daemon.attach("g", [cgroup], default="allow", files={"readonly": [work]})

    def flood():
        while not os.path.exists("/run/tests/stop-flood"):
            for number in range(100):
                calls.libc.mkdir(b"%d" % number, 0)

    with CgroupMember(daemon, "g", cgroup, cwd=work) as member:
        member.send(flood)
        try:
            wait_for(lambda: status()["attached"][0]["lost"], "the buffer to be full")
            daemon.kill()
            assert daemon.start() and status()["daemon"]
            assert cordon("run", "--backend", "bpf", "true", cwd=work, **as_user("other")).returncode == 0
        finally:
            calls.write("/run/tests/stop-flood")
        member.receive()
    os.unlink("/run/tests/stop-flood")


def test_the_state_of_version_1_is_taken_over(work):
    """A record as that version wrote it. Its pins stay until its last sandbox has gone."""
    os.makedirs("/sys/fs/bpf/cordon/v1/maps")
    os.mkdir("/sys/fs/cgroup/cordon-0ld0ld")
    sleeper = subprocess.Popen(["sleep", "1000"])
    calls.write("/sys/fs/cgroup/cordon-0ld0ld/cgroup.procs", str(sleeper.pid), 0)
    record = dict(abi=1, cgroup="/cordon-0ld0ld", cgroup_id=os.stat("/sys/fs/cgroup/cordon-0ld0ld").st_ino, uid=1000,
                  gid=1000)
    calls.write("/run/cordon/sandboxes/0ld0ld", json.dumps(record))
    listed = json.loads(sh(f"flock /run/cordon/sandboxes/0ld0ld sh -ec '{CORDON} doctor >&2; {CORDON} status --json'"))
    assert [sandbox["id"] for sandbox in listed["sandboxes"]] == ["0ld0ld"]
    assert sleeper.poll() is None and os.path.exists("/sys/fs/bpf/cordon/v1")
    assert cordon("doctor").returncode == 0
    assert sleeper.wait(60) == -9 and os.listdir("/sys/fs/bpf/cordon") == ["v2"]


def test_at_boot_one_bad_policy_does_not_cost_the_others(daemon):
    daemon.kill()
    daemon.write("bad", ["/"])
    daemon.write("good", [new_cgroup()], default="allow")
    assert not daemon.start() and [policy["id"] for policy in status()["attached"]] == ["good"]
    assert problems() == ["daemon", "policy"] and metrics()['cordon_problems{kind="policy"}'] == 1
    assert "PROBLEM: the policy bad is NOT ATTACHED" in cordon("status", **as_user("dev")).stdout
    (daemon.directory / "bad.yaml").unlink()


def test_nothing_waits_for_a_stopped_daemon(daemon, work):
    daemon.process.send_signal(signal.SIGSTOP)
    try:
        commands = [subprocess.Popen([CORDON, *words.split()], cwd=work, text=True, stdout=subprocess.PIPE,
                                     stderr=subprocess.STDOUT, **as_user(user))
                    for user, words in [("dev", "run --backend bpf true"), ("dev", "status"), ("root", "reload"),
                                        ("root", "status --prometheus")]]
        said = [command.communicate(timeout=100)[0] for command in commands]
    finally:
        daemon.process.send_signal(signal.SIGCONT)
    assert [command.returncode for command in commands] == [125, 0, 1, 0], said
    assert all("the daemon does not answer" in text for text in said[:3]), said
    assert "cordon_daemon_up 0" in said[3] and 'cordon_problems{kind="daemon"} 1' in said[3]
    assert problems() == [] and not [event for event in daemon.events() if event["op"] == "reload"]


def test_killed_while_it_frees_a_slot(daemon, work):
    """A slot's ring buffer goes before its id does. The next daemon may find either kind of slot like that."""
    make_tree(work, "secret")
    cgroup = new_cgroup()
    daemon.attach("p", [cgroup], default="allow", files={"deny": [work / "secret"]})
    with Sandbox(cwd=work, caller="dev") as sandbox:
        slot = json.loads(calls.read(f"/run/cordon/sandboxes/{sandbox.id}"))["slot"]
        daemon.kill()
    for each in 2, slot:
        sh(f"bpftool map delete pinned /sys/fs/bpf/cordon/v2/maps/rings key {each} 0 0 0")
    assert daemon.start()
    with CgroupMember(daemon, "p", cgroup, cwd=work) as member:
        member.refuses(lambda: calls.read("secret"), ENOENT, op="read")
    assert "ring buffer" not in daemon.errors.read_text()


@pytest.mark.parametrize("user", ["dev", pytest.param("root", marks=pytest.mark.slow)])
def test_the_quota_counts_bytes(daemon, work, user):
    """Each control character in a name takes six bytes of the log."""
    cgroup, attempts = new_cgroup(), 1500
    deep = make_tree(work.joinpath(*["\1" * 250] * 10))
    daemon.attach("p", [cgroup])
    with CgroupMember(daemon, "p", cgroup, user, deep) as flood, CgroupMember(daemon, "p", cgroup, "other") as other:
        def logged(op):
            return [json.loads(line) for line in sh(f"grep -F '\"op\":\"{op}\"' {daemon.audit} || true").splitlines()]

        os.chown(deep, as_user(user)["user"], -1)
        started = time.monotonic()
        for first in range(0, attempts, 100):
            flood.call(lambda: [calls.libc.mkdir(b"%d" % number, 0) for number in range(first, first + 100)])
            other.events()
        wait_for(lambda: int(sh(f"grep -c u0001 {daemon.audit}")) + sum(e["count"] for e in logged("lost")) == attempts)
        assert 16e6 < daemon.audit.stat().st_size < 16.1e6 + 32e3 * (time.monotonic() - started)
        assert {event["uid"] for event in logged("lost")} == {as_user(user)["user"]}
        assert metrics()['cordon_events_dropped_total{sink="file",cause="quota"}'] > 0 and problems() == []
    daemon.audit.unlink()
