"""Sandboxes of `cordon start`, and the commands that their owner gives."""

import json
import subprocess

import isolation
from backend import BACKEND
from harness import CORDON, as_user, execute, leftovers, policy_file, read_events, temporary_path, wait_for


def wait_until_all_have_gone():
    """Of all that cordon makes for sandboxes. The daemon may stay."""
    def is_daemon(each):
        return str(each).endswith("/exe") and "daemon" in execute("cat", f"{each[:-3]}cmdline").stdout

    wait_for(lambda: all(map(is_daemon, leftovers())), "the sandboxes to end")


class Owner:
    """Runs cordon as dev, or with no `caller` as the harness does for a sandbox of dev's."""

    def __init__(self, caller):
        self.line = [*([] if caller else BACKEND.wrapper("dev")), CORDON]
        self.process = as_user(caller) if caller else {}
        self.started = []

    def __call__(self, *arguments, **process):
        return execute(*self.line, *arguments, **{**self.process, **process})

    def popen(self, *arguments, **process):
        streams = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        return subprocess.Popen([*self.line, *map(str, arguments)], **{**streams, **self.process, **process})

    def options(self, policy=None):
        return [*BACKEND.run_options, "--user", "dev", *(["-p", policy_file(policy)] if policy else [])]

    def start(self, *options, cwd, policy=None, **process):
        audit = temporary_path(".jsonl")
        result = self("start", *self.options(policy), "--audit", audit, *options, cwd=cwd, **process)
        assert result.returncode == 0, result.stderr
        self.started.append(result.stdout.strip())
        return Lasting(self, self.started[-1], audit)

    def status(self):
        return {each["id"]: each for each in json.loads(self("status", "--json").stdout)["sandboxes"]}

    def close(self):
        for sandbox in self.started:
            self("stop", sandbox)


class Lasting:
    def __init__(self, owner, sandbox_id, audit=None):
        self.owner, self.id, self.audit = owner, sandbox_id, audit

    def __call__(self, command, *arguments, **process):
        return self.owner(command, self.id, *arguments, **process)

    def exec(self, script, *options, **process):
        return self("exec", *options, "--", "bash", "-c", script, **process)

    def sh(self, script, *options, **process):
        """The output of a script that must succeed."""
        result = self.exec(f"set -e; {script}", *options, **process)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def popen(self, script, *options, **process):
        return self.owner.popen("exec", self.id, *options, "--", "bash", "-c", script, **process)

    def state(self, pid):
        """The letter that ps would show for one of its processes, or Z if that has gone."""
        line = ["cat", f"/proc/{pid}/stat"]
        status = (self("exec", "--", *line) if isolation.differs("Processes") else execute(*line)).stdout
        return status.split()[2] if status else "Z"

    def events(self):
        return read_events(self.audit)
