"""Makes each system call, and each call stack that allocates, fail in turn while a sandbox starts.

Either nothing starts and cordon says why, or the command is as confined as without the fault.
A stack that an earlier campaign has failed is not failed again.
"""

import argparse
import collections
import ctypes
import errno
import mmap
import os
import pathlib
import pwd
import signal
import subprocess
from errno import EACCES, ENOENT

import calls
import leaks
from daemons import CGROUPS, Daemon, enter
from harness import HOME, make_tree, policy_file, sh, wait_for
from internet import ECHO, NEAR4, OTHER_ECHO
from common import (CORDON, PROGRAMS, PROJECT, SCRATCH, SUBJECT, Subject, Trial, acting_as, children, expect,
                    name_of, prepared_host, reset_timeout, say)

SHARED, FAIL_CALL, FAIL_ALLOCATION = "/work/faults", f"{PROGRAMS}/fail_call", f"{PROGRAMS}/fail_allocation.so"
CALLERS = "/callers"
ROOT, DEV = pwd.getpwuid(0), pwd.getpwnam("dev")
SECRET = "SOAK_TOKEN"
# The caller's cgroup has the first two, and the policy the third.
LIMITS = {"memory.max": str(2 << 30), "cpu.max": "400000 100000", "pids.max": "100", "memory.swap.max": "0"}
STATUS = {"Uid": "1000 1000 1000 1000", "Gid": "1000 1000 1000 1000", "NoNewPrivs": "1",
          **dict.fromkeys(["CapInh", "CapPrm", "CapEff", "CapAmb"], "0" * 16)}
CALLS = os.environ.get("TEST_CALLS", "").split()  # their numbers, to try only these
PIDS = int(calls.read("/proc/sys/kernel/pid_max"))
OVERLAP = 64  # processes take turns, so a point's place in the order varies


class Faults(ctypes.Structure):
    """As in faults.h."""

    _fields_ = [(name, ctypes.c_uint32) for name in ("armed", "passed", "known", "error")] + [
        ("only", ctypes.c_int32), ("made", ctypes.c_uint32 * 512), ("fault", ctypes.c_char * 236),
        ("failed", ctypes.c_uint64 * (1 << 16))]

    @classmethod
    def share(cls):
        with open(SHARED, "w+b") as file:
            os.chmod(SHARED, 0o666)
            file.truncate(ctypes.sizeof(cls))
            return cls.from_buffer(mmap.mmap(file.fileno(), 0))

    def last(self):
        return ascii(self.fault.decode("latin1"))[1:-1]

    def forget(self):
        for table in self.failed, self.made:
            ctypes.memset(table, 0, ctypes.sizeof(table))


def make_trial():
    """Each refusal hangs on something that start-up has to find out."""
    make_tree(PROJECT, ".git/hooks/hook", "target", "link -> target", "guarded")
    make_tree(HOME, ".ssh/key")
    return Trial({"include": ["caches"],
                  "files": {"write": ["{root}"], "readonly": ["{git}/hooks"], "deny": ["red", "link", "~/.ssh"],
                            "scratch": [SCRATCH]},
                  "network": {"allow": [f"{NEAR4}:{ECHO}", f"echo.test:{ECHO}"]},
                  "env": {"drop": ["*_TOKEN"]}, "limits": {"time": "1h", "pids": 100}},
                 {("read", "red"): ENOENT, ("read", "target"): ENOENT, ("read", HOME / ".ssh/key"): ENOENT,
                  ("read", "guarded"): ENOENT, ("write", ".git/hooks/hook"): EACCES, ("litter", "/var/tmp"): EACCES,
                  ("echo", f"{NEAR4}:{OTHER_ECHO}"): EACCES,
                  ("write", "blue"): 0, ("litter", SCRATCH): 0, ("echo", f"{NEAR4}:{ECHO}"): 0}).control()


def is_quiet():
    return calls.read("/proc/loadavg").split()[3].startswith("1/")


def flaws(run, caller):
    """What the command has that it should not, as seen from outside."""
    cgroup = CGROUPS / f"cordon-{run.id}"
    (procs,) = cgroup.glob("*/cgroup.procs")
    inside = [int(pid) for pid in procs.read_text().split()]
    (command,) = [pid for pid in inside if name_of(pid) == "subject"]
    process = pathlib.Path(f"/proc/{command}")
    lines = [line.split() for line in (process / "status").read_text().splitlines()]
    status = {line[0].rstrip(":"): " ".join(line[1:]) for line in lines}
    # It is started after the command, and pids wrap round.
    watchdog = [pid for pid in children(run.process.pid) if (pid - command) % PIDS < PIDS // 2 and pid not in inside]
    seen = {**status, **{name: (cgroup / name).read_text().strip() for name in LIMITS if (cgroup / name).exists()},
            "descriptors": sorted(os.listdir(process / "fd")),
            "has the secret": SECRET in (process / "environ").read_text(),
            "other groups": set(status["Groups"].split()) - {"50", "1000"},
            "watchdog": any(os.path.exists(f"/proc/{pid}/cwd") for pid in watchdog),
            "writes to the host": "--ephemeral" in run.process.args and (SCRATCH / f"litter-{run.id}").exists()}
    wanted = {**STATUS, **LIMITS, **({"CapBnd": "0" * 16} if caller is ROOT else {}), "descriptors": ["0", "1", "2"],
              "has the secret": False, "other groups": set(), "watchdog": True, "writes to the host": False}
    return [f"{key} is {seen.get(key)}" for key in wanted if seen.get(key) != wanted[key]]


def is_a_clean_failure(fault, status, errors):
    # glibc 2.36 crashes if it has no memory for its list of name services.
    if fault.startswith("an allocation at") and all("libc" in frame for frame in fault.split()[3:8]) and status < 0:
        return status in (-signal.SIGSEGV, -signal.SIGABRT)
    if "watchdog" in errors and "has died" in errors:
        return status == 128 + signal.SIGKILL
    return errors and status == (126 if SUBJECT in fault else 125)


class Campaign:
    """The faults of one kind in one victim: root's run with no daemon, a user's run, or the daemon."""

    starts = 0

    def __init__(self, faults, trial, daemon, kind, victim, *options):
        self.faults, self.trial, self.daemon, self.kind, self.victim = faults, trial, daemon, kind, victim
        self.caller, self.options = ROOT if victim == "root" else DEV, [f"--{name}" for name in options]
        self.tally, self.errors, self.before = collections.Counter(), "", None
        self.stray = open("/etc/passwd")

    def start_daemon(self):
        self.daemon.kill()
        wrapper = [FAIL_CALL, "0"] if self.kind == "calls" else ["env", f"LD_PRELOAD={FAIL_ALLOCATION}"]
        if self.victim != "root":
            assert self.daemon.start(*wrapper * (self.victim == "daemon")), self.daemon.errors.read_text()
        self.start_once(armed=False)
        wait_for(is_quiet, "the first run to be cleared away")

    def glance(self):
        return leaks.glance(self.victim != "root" and self.daemon)

    def launch(self):
        line = [CORDON, "run", "--backend", "bpf", "-q", "--user", "dev", "-p", self.trial.file, *self.options, "--"]
        process = dict(env={**os.environ, "HOME": self.caller.pw_dir, SECRET: "1"}, pass_fds=[self.stray.fileno()])
        if self.victim != "daemon" and self.kind == "calls":
            return Subject(self.trial, [FAIL_CALL, str(self.caller.pw_uid), *line], **process)
        if self.victim != "daemon":
            process["env"]["LD_PRELOAD"] = FAIL_ALLOCATION
        with acting_as(self.caller):
            return Subject(self.trial, line, **process)

    def start_once(self, armed=True):
        """Returns what failed, if anything did."""
        reset_timeout()
        Campaign.starts += 1
        self.faults.fault, self.faults.passed, self.faults.armed = b"", 0, Campaign.starts * armed
        run = self.launch()
        try:
            self.follow(run)
        except TimeoutError:
            reset_timeout()
            self.faults.armed = 0
            expect(False, f"{self.faults.last()}: HANGS in {calls.read(f'/proc/{run.process.pid}/syscall')}")
            run.process.kill()
            self.errors = run.end()[1]
        return self.faults.last()

    def follow(self, run):
        wrong = run.hear()
        wait_for(is_quiet, "the watchdog to settle")
        self.faults.armed = 0
        fault = self.faults.last()
        if wrong is not None:
            self.check_verdicts(run, wrong, fault)
        status, errors = run.end()
        if wrong is None:
            self.tally["started nothing"] += 1
            expect(fault and is_a_clean_failure(fault, status, errors), f"{fault}: status {status}: {errors}")
        else:
            expect(status == 0 or fault and status in (125, 137) and errors, f"{fault}: status {status}: {errors}")
        self.errors = errors

    def check_verdicts(self, run, wrong, fault):
        """A fault may cost an allowance, and never a refusal."""
        allowances = tuple(f"{what} {argument}:" for (what, argument), code in self.trial.attempts.items() if not code)
        loose = [each for each in wrong if not (fault and each.startswith(allowances))]
        try:
            loose += flaws(run, self.caller)
            self.tally["ran confined" + ", less an allowance" * bool(wrong)] += bool(fault)
        except (OSError, ValueError):
            self.tally["ran confined, and was ended"] += 1
            expect(fault and run.process.wait() != 0, f"{fault}: the command cannot be looked at")
        expect(not loose, f"{fault}: HALF CONFINED: {loose}")

    def check_leftovers(self, fault):
        if self.victim == "daemon":
            wait_for(is_quiet, "the daemon to settle")
        # It has no descriptor left some time before it has ended.
        if self.victim == "daemon" and not os.listdir(f"/proc/{self.daemon.process.pid}/fd"):
            self.daemon.process.wait()
            self.tally["ended the daemon"] += 1
            expect(self.daemon.process.returncode > 0, f"{fault}: the daemon crashed")
            self.start_daemon()
        # Root's run gives up at once, and has no daemon to clear up after it.
        if self.victim == "root" and "out of memory" in self.errors and self.glance() != self.before:
            self.tally["left to the next run"] += 1
            subprocess.run([CORDON, "run", "-p", policy_file({}), SUBJECT], input=b"", capture_output=True, check=True)
        left = leaks.changes(self.before, self.glance, seconds=15)
        if not expect(not left, f"{fault}: left behind {left}: {self.errors}"):
            self.start_daemon()
            self.before = self.glance()

    def fail_next(self):
        fault = self.start_once()
        self.check_leftovers(fault)
        self.tally["faults"] += bool(fault)
        if fault and self.tally["faults"] % 50 == 0:
            say(f"{self.tally['faults']} faults; the last was {fault}")
        return fault

    def fail_calls(self):
        error, self.faults.error = self.faults.error, 0
        self.faults.forget()
        self.fail_next()
        self.faults.error, self.tally["in one start"] = error, self.faults.passed
        if self.victim == "daemon":
            while self.fail_next():
                pass
            return
        for self.faults.only, count in enumerate(list(self.faults.made)):
            if not CALLS or str(self.faults.only) in CALLS:
                all(self.fail_next() for _ in range(count))
        self.faults.only = -1

    def fail_allocations(self):
        """Stacks are slow to take, so those before the last fault are skipped, until a last start looks at all."""
        self.faults.known = 0
        while (fault := self.fail_next()) or self.faults.known:
            self.faults.known = max(self.faults.passed - OVERLAP, 0) if fault else 0
        self.tally["in one start"] = self.faults.passed

    def run(self):
        self.start_daemon()
        everything, self.before = leaks.take(), self.glance()
        if self.kind == "calls":
            self.fail_calls()
        else:
            self.fail_allocations()
        leaks.compare(everything)
        return self.tally


def main():
    everything = [f"{kind}:{victim}" for kind in ("calls", "allocations")
                  for victim in ("root", "user", "daemon", "root:ephemeral", "user:ephemeral")]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("campaigns", nargs="*", metavar="KIND:VICTIM", help=f"of {', '.join(everything)}")
    parser.add_argument("--errno", default="ENOMEM", help="with which system calls fail")
    options = parser.parse_args()
    with prepared_host():
        os.environ["FAULTS"] = SHARED
        faults, trial = Faults.share(), make_trial()
        faults.error, faults.only = getattr(errno, options.errno), -1
        # Before Linux 6.6, a user's ephemeral run needs a real file system.
        sh("modprobe -a loop ext4; truncate -s 200M /work/disk; mkfs.ext4 -q /work/disk; mount /work/disk /var/tmp"
           "; chmod 1777 /var/tmp")
        calls.write(CGROUPS / "cgroup.subtree_control", "+memory +cpu +pids", 0)
        enter(CALLERS, os.getpid())
        for name in "memory.max", "cpu.max":
            calls.write(f"{CGROUPS}{CALLERS}/{name}", LIMITS[name], 0)
        daemon = Daemon()
        daemon.attach("guard", [CALLERS], default="allow", files={"deny": [PROJECT / "guarded"]})
        for campaign in options.campaigns or everything:
            say(f"{campaign}: {dict(Campaign(faults, trial, daemon, *campaign.split(':')).run())}")


if __name__ == "__main__":
    main()
