"""A daemon that a test starts by hand, and processes that its attached policies bind."""

import itertools
import json
import os
import pathlib
import re
import socket
import subprocess

import calls
from harness import (CORDON, RemoteProcess, Sandbox, as_user, cordon, execute, make_tree, read_events, serial,
                     temporary_path, wait_for)

CGROUPS = pathlib.Path("/sys/fs/cgroup")


class Daemon:
    def __init__(self, audit=None, program=CORDON):
        self.program = program
        self.directory, self.audit = make_tree(temporary_path(".d"), user="root"), audit or temporary_path(".jsonl")
        self.errors = temporary_path(".txt")
        assert self.start(), self.errors.read_text()

    def start(self, *wrapper):
        """Whether it got as far as saying that it is ready."""
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notify, open(self.errors, "a") as errors:
            name = f"ready-{next(serial)}"
            notify.bind(f"\0{name}")
            notify.settimeout(0.05)
            self.process = subprocess.Popen(
                [*wrapper, self.program, "daemon", "--policies", self.directory, "--audit", self.audit], cwd="/",
                stdin=subprocess.DEVNULL, stderr=errors, env={**os.environ, "NOTIFY_SOCKET": f"@{name}"})
            while self.process.poll() is None:
                try:
                    return notify.recv(100) == b"READY=1"
                except TimeoutError:
                    pass
        return False

    def kill(self):
        self.process.kill()
        self.process.wait()

    def write(self, name, cgroups, **policy):
        """A guard gets one more rule, so that `CgroupMember` has a refusal to mark its position in the log with."""
        if policy.get("default") == "allow":
            files = policy.get("files", {})
            policy["files"] = {**files, "readonly": [*files.get("readonly", []), "/run/cordon"]}
        text = json.dumps({"version": 1, "attach": {"cgroups": cgroups}, **policy}, default=str, indent=1)
        (self.directory / f"{name}.yaml").write_text(text)

    def attach(self, name, cgroups, **policy):
        self.write(name, cgroups, **policy)
        result = execute(self.program, "reload")
        # Most tests make their cgroups later.
        assert (result.returncode, re.sub(r".* binds nothing yet, .*\n", "", result.stderr)) == (0, "")

    def events(self):
        return read_events(self.audit)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for path in self.directory.iterdir():
            path.unlink()
        assert self.process.poll() is None or self.start(), self.errors.read_text()
        assert cordon("reload", "--force").returncode == 0
        wait_for(lambda: not status()["sandboxes"] and not os.listdir("/run/cordon/sandboxes"), "all sandboxes to go")
        self.process.terminate()
        assert self.process.wait(60) == 0


def status(**process):
    return json.loads(cordon("status", "--json", **process).stdout)


def problems(**process):
    return [problem["kind"] for problem in status(**process)["problems"]]


def metrics():
    samples = [line.rpartition(" ") for line in cordon("status", "--prometheus").stdout.splitlines() if line[0] != "#"]
    return {name: int(value) for name, _, value in samples}


def new_cgroup():
    return f"/test-{next(serial)}"


def enter(cgroup, pid):
    os.makedirs(f"{CGROUPS}{cgroup}", exist_ok=True)
    calls.write(f"{CGROUPS}{cgroup}/cgroup.procs", str(pid), 0)


class AttachedProcess(Sandbox):
    """A process under an attached policy, whose events are in the daemon's file."""

    marks = itertools.count(1 << 20)

    def __init__(self, line, policy, audit, user, cwd, /, **process):
        self.id, self.audit, self.user, self.cwd = policy, audit, user, cwd
        RemoteProcess.__init__(self, line, cwd=cwd, **process)
        self.pid = self.call(os.getpid, True)
        self.log = open(audit, "rb")
        self.log.seek(0, os.SEEK_END)


class CgroupMember(AttachedProcess):
    def __init__(self, daemon, policy, cgroup, user="dev", cwd="/work"):
        super().__init__([], policy, daemon.audit, user, cwd, **as_user(user))
        enter(cgroup, self.pid)


def retry_denied(path, address, stop):
    """Tries a file and an address until `stop` exists. Returns how often each, and how often one worked."""
    attempts = through = 0
    path = os.fsencode(path)
    while not os.path.exists(stop):
        for _ in range(5):
            with socket.socket() as client:
                through += (calls.libc.open(path, os.O_RDONLY) >= 0) + (client.connect_ex(address) != 13)
            attempts += 1
        calls.libc.usleep(50000)
    return attempts, through


def count_refusals(events, sandbox):
    """The refusals of retry_denied() that were delivered, and those that were counted as lost."""
    own = [event for event in events if event.get("sandbox") == sandbox]
    return (sum(event.get("count", 1) for event in own if event["op"] in ("read", "connect")),
            sum(event["count"] for event in own if event["op"] == "lost"))
