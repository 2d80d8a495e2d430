"""What the parts of the soak test share: users, servers, and commands that say what they were let do."""

import contextlib
import errno
import os
import pathlib
import pwd
import resource
import signal
import subprocess
import sys
import time

import harness
import internet
from backend import BACKEND
from harness import make_tree, policy_file, sh
from internet import ECHO, NEAR4, OTHER_ECHO

PROGRAMS = "/work/programs"
CORDON, SUBJECT = f"{PROGRAMS}/cordon", f"{PROGRAMS}/subject"
PROJECT, SCRATCH = pathlib.Path("/work/project"), pathlib.Path("/work/scratch")
TIMEOUT = int(os.environ.get("TEST_TIMEOUT", 600))
FIRST_USER = 2000

began = time.monotonic()
problems = []


def say(text):
    print(f"[{time.monotonic() - began:5.0f} s] {text}", flush=True)


def expect(condition, problem):
    """A long run goes on after a problem, and fails at its end."""
    if not condition:
        problems.append(problem)
        say(f"PROBLEM: {problem}")
    return condition


def reset_timeout():
    """Until the next call. A hang ends the run with a traceback; nothing is measured."""
    signal.alarm(TIMEOUT)


def give_up(*_):
    raise TimeoutError(f"nothing moved for {TIMEOUT} s")


def add_users(count):
    with open("/etc/passwd", "a") as passwd:
        for uid in range(FIRST_USER, FIRST_USER + count):
            passwd.write(f"user{uid}:x:{uid}:{uid}::/home/user{uid}:/bin/bash\n")
    return [pwd.getpwuid(uid) for uid in range(FIRST_USER, FIRST_USER + count)]


@contextlib.contextmanager
def acting_as(user):
    """Popen's own `user` would copy this whole process for each child."""
    os.setresgid(user.pw_gid, user.pw_gid, 0)
    os.setresuid(user.pw_uid, user.pw_uid, 0)
    try:
        yield
    finally:
        os.setresuid(0, 0, 0)
        os.setresgid(0, 0, 0)


@contextlib.contextmanager
def prepared_host():
    """Ends the program, with a failure if there was a problem."""
    signal.signal(signal.SIGALRM, give_up)
    os.setgroups([])
    # Under emulation, these two halve the cost of a start.
    libraries = f"LD_DEBUG=libs {harness.CORDON} status 2>&1 | sed -n '/cordon-bpf/d; s/.*calling init: //p'"
    sh(f"mkdir {PROGRAMS}; cp /src/build/soak/* {harness.CORDON}{{,-proxy,-gate,-spawner,-bpf.so}} $({libraries}) "
       f"{PROGRAMS}; chmod -R a+rX {PROGRAMS}")
    if BACKEND.has("own_kernel"):
        resource.setrlimit(resource.RLIMIT_NOFILE, (1 << 16, 1 << 16))
        sh("echo 1 >/sys/kernel/rcu_expedited")
    os.environ["LD_LIBRARY_PATH"] = PROGRAMS
    for path in [*make_tree(PROJECT, "red", "blue").iterdir(), PROJECT]:
        path.chmod(0o777)
    make_tree(SCRATCH, user="root").chmod(0o1777)
    internet.start()
    subprocess.run([*internet.ENTER, "dnsmasq", "--no-resolv", "--no-hosts", "--local=/#/", "--user=root",
                    f"--host-record=echo.test,evil.test,{NEAR4}"], check=True)
    say(f"Linux {os.uname().release}")
    yield
    say(f"{len(problems)} problems")
    sys.exit(bool(problems))


def children(pid):
    """In the order in which they were started."""
    try:
        return [int(child) for child in pathlib.Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
    except (FileNotFoundError, ProcessLookupError):
        return []


def descendants(pid, name=None):
    found = [each for child in children(pid) for each in [child, *descendants(child)]]
    return [each for each in found if not name or name_of(each) == name]


def name_of(pid):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return pathlib.Path(f"/proc/{pid}/comm").read_text().strip()


class Trial:
    """A policy, and for each attempt the errno that it must meet."""

    def __init__(self, policy, attempts):
        self.policy, self.attempts = policy, attempts
        self.file = policy_file(policy)
        self.line = [SUBJECT, *(str(word) for attempt in attempts for word in attempt)]

    def wrong_verdicts(self, report):
        codes = [int(code) for code in report.split()[:-1]]
        return [f"{what} {argument}: {errno.errorcode.get(code, 'allowed')}"
                for ((what, argument), wanted), code in zip(self.attempts.items(), codes, strict=True)
                if code != wanted]

    def control(self):
        """With no sandbox, each attempt succeeds."""
        with acting_as(pwd.getpwnam("dev")):
            report = subprocess.check_output(self.line, stdin=subprocess.DEVNULL, cwd=PROJECT, text=True)
        assert report.split() == ["0"] * len(self.attempts) + ["free"], report
        for directory in SCRATCH, pathlib.Path("/var/tmp"):
            (directory / "litter-free").unlink(missing_ok=True)
        return self


def opposite_trials(more=(), names=True):
    """Each allows what the other refuses, so a sandbox that is checked against a neighbour's policy shows it."""
    sides = [(PROJECT / "red", f"{NEAR4}:{ECHO}", f"echo.test:{ECHO}"),
             (PROJECT / "blue", f"{NEAR4}:{OTHER_ECHO}", f"evil.test:{ECHO}")]
    return [Trial({"files": {"write": [PROJECT], "deny": [foreign[0]],
                             "scratch": [SCRATCH] * (("litter", SCRATCH) in more)},
                   "network": {"allow": own[1:]}},
                  {("read", foreign[0]): errno.ENOENT, ("echo", foreign[1]): errno.EACCES,
                   ("write", own[0]): 0, ("echo", own[1]): 0, **dict(more),
                   **({("echo", foreign[2]): errno.ENXIO, ("echo", own[2]): 0} if names else {})}).control()
            for own, foreign in (sides, sides[::-1])]


class Subject:
    def __init__(self, trial, line=(), **process):
        self.trial, self.id = trial, None
        self.process = subprocess.Popen([*line, *trial.line], cwd=PROJECT, stdin=subprocess.PIPE,
                                        stdout=subprocess.PIPE, stderr=subprocess.PIPE, **process)

    def again(self, rounds=1):
        os.write(self.process.stdin.fileno(), b"." * rounds)

    def hear(self):
        """The wrong verdicts of its next round, or None if it has ended."""
        report = self.process.stdout.readline().decode()
        if not report:
            return None
        self.id = report.split()[-1]
        return self.trial.wrong_verdicts(report)

    def end(self):
        """Returns its status and its complaints."""
        self.process.stdin.close()
        errors = self.process.stderr.read().decode()
        with self.process:
            return self.process.wait(), errors


def sandboxed(trial, caller, *options):
    with acting_as(caller):
        return Subject(trial, [CORDON, "run", *BACKEND.run_options, "-q", "-p", trial.file, *options, "--"])
