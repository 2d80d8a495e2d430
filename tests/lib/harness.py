"""Sandboxed and unconfined processes that run the functions that a test sends them."""

import contextlib
import errno
import glob
import itertools
import json
import os
import pathlib
import pickle
import pwd
import re
import shutil
import subprocess
import time

import calls
import isolation
import released
import remote
from backend import BACKEND

CORDON = f"/src/{os.environ.get('TEST_BUILD', 'build')}/cordon"
HOME = pathlib.Path("/home/dev")
KERNEL = tuple(int(number) for number in re.findall(r"\d+", os.uname().release)[:2])
REMOTE_COMMAND = ["/usr/bin/python3", "-S", "-c", "import remote; remote.main()"]
REMOTE_NEEDS = ["/usr", "/etc", "/opt"]
serial = itertools.count(os.getpid() * 10000)  # one guest may see many runs of pytest


def sh(script, **options):
    return subprocess.run(["bash", "-ec", script], check=True, text=True, stdout=subprocess.PIPE,
                          **options).stdout


def as_user(name):
    entry = pwd.getpwnam(name)
    return dict(user=entry.pw_uid, group=entry.pw_gid, extra_groups=[],
                env={**os.environ, "HOME": entry.pw_dir})


@contextlib.contextmanager
def background(command, **options):
    """A process that is killed at the end of the block. Popen's own block would wait for it, even after a failure."""
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_for(condition, what="the condition", seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.01)
    return result


def temporary_path(suffix):
    os.makedirs("/run/tests", exist_ok=True)
    os.chmod("/run/tests", 0o1777)
    return pathlib.Path(f"/run/tests/{next(serial)}{suffix}")


def policy_file(policy):
    path = temporary_path(".yaml")
    path.write_text(json.dumps({"version": 1, **policy}, default=str, ensure_ascii=False))
    return path


def remove(entry):
    if entry.is_dir() and not entry.is_symlink():
        shutil.rmtree(entry)
    else:
        entry.unlink(missing_ok=True)


def empty(root):
    root.mkdir(parents=True, exist_ok=True)
    for entry in root.iterdir():
        remove(entry)


@contextlib.contextmanager
def host_file(path, text):
    path = pathlib.Path(path)
    before = path.read_text()
    path.write_text(text)
    try:
        yield
    finally:
        path.write_text(before)


def has_module(name):
    """Whether this kernel's package has the module, or has it built in."""
    return subprocess.run(["modprobe", "--quiet", "--dry-run", name]).returncode == 0


def make_tree(root, *entries, user="dev"):
    """Makes "file", "directory/" and "link -> target". A file holds its own name."""
    owner = pwd.getpwnam(user)
    root.mkdir(parents=True, exist_ok=True)
    for entry in entries:
        name, _, target = entry.partition(" -> ")
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if target:
            path.symlink_to(target)
        elif name.endswith("/"):
            path.mkdir(exist_ok=True)
        else:
            path.write_text(name)
        while path != root:
            os.lchown(path, owner.pw_uid, owner.pw_gid)
            path = path.parent
    os.chown(root, owner.pw_uid, owner.pw_gid)
    return root


def read_events(path):
    text = path.read_bytes() if path.exists() else b""
    return [json.loads(line) for line in text[:text.rfind(b"\n") + 1].splitlines()]


def matches(event, wanted):
    return isolation.is_lookup_above(event, wanted) or all(
        event.get(key) == (os.fspath(value) if isinstance(value, os.PathLike) else value)
        for key, value in isolation.as_logged(wanted).items())


def refusals(events):
    return [event for event in events if event.get("verdict") in ("deny", "would-deny")]


def execute(*command, **options):
    options.setdefault("stdin", None if "input" in options else subprocess.DEVNULL)
    result = subprocess.run([*map(str, command)], text=True, capture_output=True,
                            errors="surrogateescape", timeout=600, **options)
    result.stderr = isolation.without_warning(result.stderr)
    return result


def cordon(*arguments, **options):
    return execute(CORDON, *arguments, **options)


def run_line(*options, policy=None, user="dev", audit=None, program=CORDON):
    backend = [] if program == released.CORDON else BACKEND.run_options  # the last release has no --backend
    return ["run", *backend, "--user", user, *map(str, options),
            *(["-p", str(policy_file(policy))] if policy is not None else []),
            *(["--audit", str(audit)] if audit else []), "--"]


def run_command(*options, user="dev", caller=None, program=CORDON, **keys):
    """The command that starts a sandbox, up to its `--`. With a `caller`, the process must already be that user's."""
    return [*([] if caller else BACKEND.wrapper(user)), program,
            *run_line(*options, user=user, program=program, **keys)]


def run(script, *options, policy=None, user="dev", caller=None, **process):
    """Runs a shell script in a new sandbox. The result also has its events."""
    process = {**(as_user(caller) if caller else {}), **process}
    audit = temporary_path(".jsonl")
    result = execute(*run_command(*options, policy=policy, user=user, caller=caller, audit=audit), "bash", "-c",
                     script, **process)
    result.events = read_events(audit)
    result.refusals = refusals(result.events)
    return result


class RemoteProcess:
    def __init__(self, line, **options):
        self.process = subprocess.Popen([*line, *REMOTE_COMMAND], stdin=subprocess.PIPE,
                                        stdout=subprocess.PIPE, **options)

    def send(self, function, keep=False):
        remote.FunctionPickler(self.process.stdin).dump((function, keep))
        self.process.stdin.flush()

    def receive(self):
        kind, value = pickle.load(self.process.stdout)
        assert kind != "error", value
        return kind, value

    def errno(self, function):
        """The errno with which the function fails, or 0."""
        self.send(function)
        kind, value = self.receive()
        return value if kind == "errno" else 0

    def call(self, function, keep=False):
        self.send(function, keep)
        kind, value = self.receive()
        assert kind == "value", f"failed with {errno.errorcode.get(value, value)}"
        return value

    def close(self):
        self.process.stdin.close()
        self.process.stdout.close()
        self.process.wait(60)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()


class Unconfined(RemoteProcess):
    """The control: the same user, with no sandbox."""

    everyone = {}

    @classmethod
    def named(cls, user):
        if user not in cls.everyone:
            cls.everyone[user] = cls([], cwd="/", **as_user(user))
        return cls.everyone[user]


class Sandbox(RemoteProcess):
    def __init__(self, policy=None, *options, user="dev", cwd="/work", caller=None, wrapper=(), program=CORDON,
                 **process):
        """With a `caller`, that user starts it, which needs the `unprivileged_runs` fixture."""
        process = {**(as_user(caller) if caller else {}), **process}
        self.audit, self.user, self.cwd = temporary_path(".jsonl"), user, cwd
        self.marks = itertools.count()
        command = run_command("-q", *options, policy=policy, user=user, caller=caller, program=program,
                              audit=self.audit)
        super().__init__([*wrapper, *command], cwd=cwd, **process)
        self.id, self.pid = self.call(lambda: (os.environ["CORDON_SANDBOX"], os.getpid()), True)
        self.log = open(self.audit, "rb")
        self.events()

    def errno(self, function):
        code = super().errno(function)
        return errno.EACCES if code == errno.ENETUNREACH and isolation.differs("Other hosts") else code

    def close(self):
        super().close()
        self.log.close()

    def events(self):
        """All since the last call. A refusal that holds in every mode marks how far to read."""
        mark, found, pending = f"{BACKEND.protected_directory}/mark-{next(self.marks)}", [], b""
        self.call(lambda: remote.outcome(lambda: os.mkdir(mark)), True)
        while not found or found[-1].get("path") != mark:
            pending += wait_for(self.log.readline, "the mark in the audit file")
            if pending.endswith(b"\n"):
                found.append(json.loads(pending))
                pending = b""
        return found[:-1]

    def logs(self, **wanted):
        """Waits for an event, which from the proxy may come a little later than the mark."""
        seen = []
        for _ in range(100):
            seen += self.events()
            if found := [event for event in seen if matches(event, wanted)]:
                assert found[0]["sandbox"] == self.id
                return found[0]
            time.sleep(0.05)
        raise AssertionError(f"no event has {wanted} among {seen}")

    def control(self, function):
        cwd, unconfined = self.cwd, Unconfined.named(self.user)
        unconfined.call(lambda: os.chdir(cwd), True)
        try:
            return unconfined.call(function)
        finally:
            unconfined.call(lambda: os.chdir("/"), True)

    def refuses(self, function, code, control=None, **event):
        """It fails with this errno and this event, and then succeeds outside the sandbox."""
        self.events()
        got = self.errno(function)
        code, event = isolation.as_refused(code, event, got)
        assert got == code, f"{errno.errorcode.get(got, got or 'success')}, not {errno.errorcode[code]}"
        logged = self.logs(verdict="deny", **event)
        self.control(control or function)
        return logged

    def allows(self, function):
        self.events()
        value = self.call(function)
        assert refusals(self.events()) == []
        return value


def proxy_of(sandbox):
    return int(sh(f"pgrep -P {sandbox.process.pid} cordon-proxy"))


def leftovers():
    processes = [path for path in glob.glob("/proc/[0-9]*/exe")
                 if remote.outcome(lambda: os.path.samefile(path, CORDON)) == ("value", True)]
    return [*BACKEND.leftovers(), *processes, *glob.glob("/tmp/.cordon-*")]


def is_alive(pid):
    """For a pid from inside the only sandbox. A process of another kernel's is known to have gone once that has."""
    if isolation.differs("Processes"):
        return isolation.runs_a_kernel()
    try:
        return calls.read(f"/proc/{pid}/stat").split()[2] != "Z"
    except OSError:
        return False
