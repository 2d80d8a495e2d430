"""What the last release started stays confined through an upgrade to this build, and this build can manage it."""

import contextlib
import json
import os
import pathlib
from errno import EACCES, ENOENT

import pytest

import calls
import released
from daemons import CgroupMember, Daemon, count_refusals, new_cgroup, retry_denied, status
from harness import CORDON, Sandbox, as_user, cordon, execute, make_tree, read_events, refusals, sh, wait_for
from internet import ECHO, NEAR4

pytestmark = pytest.mark.usefixtures("servers")

PINS = pathlib.Path("/sys/fs/bpf/cordon/v2")
RUN_POLICY = {"files": {"deny": ["secret"], "scratch": ["/tmp"]}, "network": {"allow": [f"echo.test:{ECHO}"]}}


def bpftool(arguments):
    return json.loads(sh(f"bpftool -j {arguments}"))


def pinned_maps():
    return {pin.name: bpftool(f"map show pinned {pin}")["id"] for pin in PINS.glob("maps/*")}


def programs():
    """Each loaded program's id, with the ids of the maps that it uses."""
    return {each["id"]: each.get("map_ids", []) for each in bpftool("prog show")}


@pytest.fixture
def released_daemon():
    """With nothing pinned before it, so that the release makes the maps."""
    result = cordon("unload")
    assert result.returncode == 0 and not PINS.exists(), result.stderr
    with Daemon(program=released.CORDON) as running:
        yield running
        running.program = CORDON


def upgrade(daemon):
    """As the package does it: the old daemon is stopped, and the new one started."""
    daemon.process.terminate()
    assert daemon.process.wait(60) == 0
    daemon.program = CORDON
    assert daemon.start(), daemon.errors.read_text()


class LoggedRefusals:
    """Counts the refusals of retry_denied() that are in a process's log, or are counted there as lost.

    Each line is parsed once, since a slow guest would otherwise fall ever further behind the log.
    """

    def __init__(self, process):
        self.process, self.offset, self.total = process, 0, 0

    def count(self):
        with open(self.process.audit, "rb") as log:
            log.seek(self.offset)
            text = log.read()
        text = text[:text.rfind(b"\n") + 1]
        self.offset += len(text)
        events = [json.loads(line) for line in text.splitlines()]
        lost = [event for event in events if event["op"] == "lost"]
        self.total += sum(count_refusals(refusals(events) + lost, self.process.id))
        return self.total


@contextlib.contextmanager
def retrying_denied(processes, work):
    """Each tries from before the block until after it. Nothing gets through, and each refusal is logged."""
    secret, stop = work / "secret", work / "stop"
    logged = {process: LoggedRefusals(process) for process in processes}

    def wait_for_refusals():
        for process in processes:
            before = logged[process].count()
            wait_for(lambda: logged[process].count() >= before + 20, f"refusals in {process.id}")

    for process in processes:
        process.control(lambda: (calls.read(secret), calls.echo(NEAR4, ECHO)))
        process.send(lambda: retry_denied(secret, (NEAR4, ECHO), stop))
    try:
        wait_for_refusals()
        yield
        wait_for_refusals()
    finally:
        stop.touch()
        results = [process.receive()[1] for process in processes]
    for process, (attempts, through) in zip(processes, results):
        assert through == 0, process.id
        wait_for(lambda: logged[process].count() >= 2 * attempts, f"each event of {process.id}")
        assert logged[process].count() == 2 * attempts


def test_sandboxes_and_a_guard_of_the_release_survive_the_upgrade(released_daemon, work):
    daemon = released_daemon
    make_tree(work, "secret")
    guarded, denied = new_cgroup(), {"deny": [work / "secret"]}
    daemon.attach("guard", [guarded], default="allow", files=denied, network={"deny": [NEAR4]})
    with contextlib.ExitStack() as stack:
        guard = stack.enter_context(CgroupMember(daemon, "guard", guarded, cwd=work))
        users = stack.enter_context(Sandbox(RUN_POLICY, cwd=work, caller="dev", program=released.CORDON))
        # With no daemon, root's `run` installs the policy and reads the events itself.
        daemon.kill()
        roots = stack.enter_context(Sandbox(RUN_POLICY, cwd=work, program=released.CORDON))
        assert daemon.start()
        for run in users, roots:
            own = f"/tmp/{run.id}"
            run.allows(lambda: calls.write(own))
        maps, old_programs = pinned_maps(), programs()
        for log in daemon.audit, roots.audit:
            written = read_events(log)
            shown = [json.loads(line) for line in cordon("log", "--json", log).stdout.splitlines()]
            assert written and shown[:len(written)] == written

        with retrying_denied([guard, users, roots], work):
            upgrade(daemon)
            replaced = {number for number, used in old_programs.items() if set(used) & set(maps.values())}
            wait_for(lambda: not replaced & set(programs()), "the release's programs to go")

        # The source calls these two created_inodes and listeners. The entries in them must still count.
        assert pinned_maps().items() >= maps.items()
        assert {maps["made"], maps["doors"]} <= {number for used in programs().values() for number in used}
        for run, neighbour in (users, roots), (roots, users):
            own, foreign = f"/tmp/{run.id}", f"/tmp/{neighbour.id}"
            run.allows(lambda: (calls.write(own), calls.echo("echo.test", ECHO)))
            run.refuses(lambda: calls.write(foreign), EACCES, op="write", path=foreign)
        for process in guard, users, roots:
            process.refuses(lambda: calls.read("secret"), ENOENT, op="read", path=work / "secret")
            process.refuses(lambda: calls.echo(NEAR4, ECHO), EACCES, op="connect", addr=NEAR4)

        shown = status()
        assert shown["enforcing"] and {each["id"] for each in shown["sandboxes"]} == {users.id, roots.id}
        assert [(each["id"], each["cgroups"]) for each in shown["attached"]] == [("guard", guarded)]
        assert "2 sandboxes are running" in cordon("unload").stderr
        for run, caller in (users, "dev"), (roots, "root"):
            assert cordon("stop", run.id, **as_user(caller)).returncode == 0 and run.process.wait(60) == 137
            assert not os.path.exists(f"/tmp/{run.id}")
        wait_for(lambda: not status()["sandboxes"], "the sandboxes to go")
        assert cordon("unload").returncode == 0 and daemon.process.wait(60) == 0 and not PINS.exists()
        wait_for(lambda: guard.errno(lambda: calls.read("secret")) == 0, "the guard to go")


def test_the_releases_client_works_with_this_daemon(daemon, work):
    make_tree(work, "secret", "more/")
    with Sandbox(RUN_POLICY, cwd=work, caller="dev", program=released.CORDON) as sandbox:
        sandbox.refuses(lambda: calls.read("secret"), ENOENT, op="read", path=work / "secret")
        sandbox.refuses(lambda: calls.echo(NEAR4, ECHO), EACCES, op="connect", addr=NEAR4)
        sandbox.allows(lambda: (calls.echo("echo.test", ECHO), calls.write("/tmp/own")))
        sandbox.refuses(lambda: calls.write("more/file"), EACCES, op="create")
        assert cordon("grant", sandbox.id, "--write", work / "more", **as_user("dev")).returncode == 0
        sandbox.allows(lambda: calls.write("more/file"))
    assert sandbox.process.returncode == 0 and not os.path.exists("/tmp/own")
    wait_for(lambda: {"start", "read", "connect", "grant", "exit"} <= {
        event["op"] for event in daemon.events() if event.get("sandbox") == sandbox.id}, "the daemon's events")


def test_a_limit_that_the_releases_daemon_would_ignore(released_daemon, work):
    result = cordon("run", "--io", "5M/s", "touch", "ran", cwd=work, **as_user("dev"))
    assert result.returncode == 125 and "too old to limit disk I/O" in result.stderr and not (work / "ran").exists()


def test_the_releases_client_knows_no_floor(daemon, floor, work):
    floor(network={"deny": ["web.test"]})
    result = execute(released.CORDON, "run", "touch", "ran", cwd=work, **as_user("dev"))
    assert result.returncode == 125 and "its cordon is too old" in result.stderr and not (work / "ran").exists()
