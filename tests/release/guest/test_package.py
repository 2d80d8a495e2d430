"""The package's life on a server: this one, then the last release and the upgrade from it."""

import json
import os
import pathlib
import socket
import subprocess
import threading

import pytest

from daemons import count_refusals
from harness import as_user, make_tree, read_events, refusals, sh, wait_for
from server import (AUDIT, IN_SLICE, KEY, PINS, POLICY, PROJECT, assert_a_user_can_run, assert_installed_with_no_policy,
                    assert_nothing_is_left, assert_the_main_job, assert_the_slice_is_bound, attempt, kernel_holdings,
                    status, succeed, unit)

CONFINED = {"read ENOENT", "connect EACCES", "work ok"}
FREE = {"read ok", "connect ok", "work ok"}
PORT = 5000


@pytest.fixture(scope="module", autouse=True)
def hosts_listener():
    def serve(listener):
        while True:
            listener.accept()[0].close()

    threading.Thread(target=serve, args=[socket.create_server(("127.0.0.1", PORT))], daemon=True).start()


class Loop:
    def __init__(self, line="", **process):
        self.process = subprocess.Popen(
            [*line.split(), "/usr/bin/python3", "-S", pathlib.Path(__file__).with_name("loop.py"), KEY, str(PORT)],
            cwd=PROJECT, text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **process)
        self.ask()

    def ask(self, line=""):
        print(line, file=self.process.stdin, flush=True)
        return self.answer()

    def answer(self):
        return json.loads(self.process.stdout.readline())

    def rounds(self):
        return self.ask()["work ok"]

    def end(self):
        outcomes = self.ask("end")
        assert self.process.wait() == 0
        return outcomes


def state():
    return attempt("dpkg-query -W -f '${db:Status-Status}' cordon").stdout


def test_the_archive_enforces_with_bpf_and_its_own_libraries(before):
    cordon = "/work/cordon/bin/cordon"
    sh("mkdir /work/cordon; tar -xf /src/this.tar.gz -C /work/cordon --strip-components=1")
    sandboxed, control = Loop(f"{cordon} run -q --backend bpf --user dev --"), Loop(**as_user("dev"))
    assert "/work/cordon/libexec/cordon/libbpf.so.1" in sh(f"cat /proc/{sandboxed.process.pid}/maps")
    assert len(json.loads(sh(f"{cordon} status --json"))["sandboxes"]) == 1 and PINS.exists()
    assert set(sandboxed.end()) == CONFINED and set(control.end()) == FREE
    succeed(f"{cordon} unload")
    assert_nothing_is_left(before)


def test_installing_attaches_no_policy():
    succeed("dpkg -i /src/this.deb")
    assert_installed_with_no_policy()
    assert succeed("dpkg --verify cordon; systemd-analyze verify --man=no cordon.service agents.slice") == ""


def test_the_main_job():
    assert_the_main_job("/usr")


def test_a_killed_daemon_comes_back():
    sh("systemctl kill -s KILL cordon")
    wait_for(lambda: unit("cordon", "NRestarts", "ActiveState") == ["1", "active"], "the daemon")


def test_removal_frees_no_agent_and_leaves_nothing(before):
    sandboxed = Loop("cordon run -q --", **as_user("dev"))
    assert set(sandboxed.ask()) == CONFINED
    refused = attempt("dpkg -r cordon")
    assert refused.returncode == 1 and "1 sandbox is running" in refused.stdout
    assert state() == "installed" and status()["daemon"]

    agent = Loop(IN_SLICE)
    assert set(agent.ask()) == CONFINED
    refused = attempt("dpkg -r cordon")
    assert refused.returncode == 1 and "not removed, as a sandbox is running" in refused.stdout
    assert set(agent.ask()) == set(sandboxed.end()) == CONFINED

    files = sh("dpkg -L cordon | grep '^/usr/.*cordon'").split()
    assert {kind for kind, *_ in kernel_holdings() - before} >= {"prog", "link", "map", "btf"}
    succeed("dpkg -r cordon")
    assert set(agent.answer()) == CONFINED and agent.process.wait() == 0
    assert_nothing_is_left(before)
    assert state() == "config-files" and not any(map(os.path.lexists, [*files, "/run/cordon"]))
    assert POLICY.exists() and AUDIT.exists()


def test_installing_again_brings_the_policy_back():
    succeed("dpkg -i /src/this.deb")
    assert_the_slice_is_bound()


def test_purge_leaves_only_the_administrators_policy(before):
    succeed("dpkg -P cordon")
    assert_nothing_is_left(before)
    assert sh("find /etc /var /run /tmp -path '*cordon*' ! -type d").split() == [str(POLICY)]
    assert not AUDIT.parent.exists()
    sh("rm -r /etc/cordon")


@pytest.fixture
def last_release():
    succeed("dpkg -i /src/last.deb")
    assert_the_main_job("/usr")


def test_an_upgrade_keeps_enforcing(last_release, before):
    def pinned():
        maps = {each: json.loads(sh(f"bpftool -j map show pinned {each}"))["id"] for each in PINS.glob("*/maps/*")}
        return maps, list(PINS.glob("*/hooks-*"))

    (PROJECT / "own.yaml").write_text(f"version: 1\ninclude: [default]\nfiles: {{deny: [{PROJECT}/secret]}}\n")
    agent, control = Loop(IN_SLICE), Loop(**as_user("dev"))
    sandboxed = Loop("cordon run -q -p own.yaml --", **as_user("dev"))
    loops = agent, sandboxed, control
    (sandbox,) = [each["id"] for each in status()["sandboxes"]]
    maps, hooks = pinned()
    programs = {each for each in kernel_holdings() - before if each[0] in ("prog", "link")}
    log, daemon, rounds = AUDIT.read_bytes(), unit("cordon", "MainPID"), [loop.rounds() for loop in loops]

    assert "downgrading" not in succeed("dpkg -i /src/this.deb")

    assert all(loop.rounds() > count + 20 for loop, count in zip(loops, rounds))
    assert unit("cordon", "MainPID") != daemon and unit("cordon", "ActiveState") == ["active"]
    new_maps, new_hooks = pinned()
    assert new_maps.items() >= maps.items() and len(new_hooks) == 1 and new_hooks != hooks
    wait_for(lambda: not programs & kernel_holdings(), "the old programs to go")

    # The old release's policies, record and `run` serve the new daemon.
    assert status()["enforcing"] and [each["id"] for each in status()["attached"]] == ["agents"]
    assert [each["id"] for each in status()["sandboxes"]] == [sandbox]
    succeed(f"cordon check {POLICY} {PROJECT}/own.yaml")
    succeed(f"cordon grant {sandbox} --write {make_tree(PROJECT.with_name('more'))}", **as_user("dev"))
    assert_a_user_can_run()
    assert_the_slice_is_bound()

    assert set(control.end()) == FREE
    for loop, name, policy in (agent, "agents", str(POLICY)), (sandboxed, sandbox, "credentials.yaml"):
        outcomes = loop.end()
        print(name, outcomes)
        assert set(outcomes) == CONFINED

        def own():
            return [event for event in read_events(AUDIT) if event.get("sandbox") == name and (
                event["op"] == "lost" or event.get("verdict") == "deny" and event["comm"] == "python3")]

        wait_for(lambda: sum(count_refusals(own(), name)) >= 2 * outcomes["work ok"], "each refusal's event")
        assert sum(count_refusals(own(), name)) == 2 * outcomes["work ok"]
        assert {event["rule"].partition(":")[0] for event in refusals(own()) if event["op"] == "read"} == {policy}

    old = [json.loads(line) for line in log.splitlines(keepends=True) if line.endswith(b"\n")]
    assert old and [json.loads(line) for line in sh(f"cordon log --json {AUDIT}").splitlines()][:len(old)] == old


def test_purge_after_an_upgrade_leaves_nothing(before):
    succeed("dpkg -P cordon")
    assert_nothing_is_left(before)
