"""Starts and ends sandboxes under load, and kills some. With BPF, policies are reloaded and the daemon is killed too.

The run has twenty stages, with a leak check after each. The daemon is killed only in the first two of
every five, so that its memory has time to show a leak. TEST_BACKEND chooses the back end.
"""

import argparse
import collections
import contextlib
import json
import os
import pathlib
import pwd
import random
import shutil
import signal
import subprocess
import time
from errno import EACCES, ENOENT

import leaks
from backend import BACKEND
from daemons import Daemon, enter
from harness import cordon, make_tree, read_events, temporary_path, wait_for
from internet import ECHO, NEAR4, OTHER_ECHO
from common import (CORDON, PROJECT, SCRATCH, Subject, Trial, acting_as, add_users, children, descendants, expect,
                    opposite_trials, prepared_host, reset_timeout, sandboxed, say)

STAGES, BATCH, DISTURB_EVERY = 20, 10, 5
ROOT, DEV = pwd.getpwuid(0), pwd.getpwnam("dev")
GUARDED, FLIPPED = PROJECT / "guarded", PROJECT / "flipped"
CALLERS, SLICE = "/callers", "/slice"
OUTCOMES = {"exits": 80, "run is killed while starting": 5, "run is killed": 5, "run is terminated": 3,
            "command is killed": 3, "everything is killed": 3, "is stopped": 1}
STATUS = {"exits": 0, "run is terminated": 143, "command is killed": 137, "is stopped": 137, "gate is killed": 137}
# Allocators keep some of what they are given back. In KiB.
DAEMON_SLACK, KERNEL_SLACK = 512, 4096


def kill(pids, number=signal.SIGKILL):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(int(pid), number)


class Churn:
    """What both back ends go through."""

    outcomes, common_attempts, daemon = OUTCOMES, {}, None

    def __init__(self, seed):
        self.random, self.tally = random.Random(seed), collections.Counter()
        self.users = add_users(4)
        make_tree(PROJECT, GUARDED.name, FLIPPED.name)
        # One in five does the costly things too.
        costly = {("litter", SCRATCH): 0, ("litter", ""): 0, ("write", "/dev/ptmx"): 0}
        self.trials = (opposite_trials({**self.common_attempts, **costly}) +
                       4 * opposite_trials(self.common_attempts, names=False))
        self.started_runs, self.batches = {}, 0
        self.pace = 1  # how many seconds a batch takes to start
        self.residents = self.prepare()
        self.residents.append(sandboxed(self.trials[0], self.users[0]))
        assert self.residents[-1].hear() == []

    def start(self):
        caller, options, may_be_ephemeral = self.choose_caller()
        if self.random.random() < 0.05 and may_be_ephemeral:
            options.append("--ephemeral")
            self.tally["ephemeral"] += 1
        run = sandboxed(self.random.choice(self.trials), caller, *options)
        (run.outcome,) = self.random.choices(list(self.outcomes), self.outcomes.values())
        run.caller = caller
        return run

    def check_verdicts(self, subject, excused=None):
        wrong = subject.hear()
        if wrong is not None:
            self.tally["verdicts"] += len(subject.trial.attempts)
            wrong = [each for each in wrong if not excused or str(excused) not in each]
            expect(not wrong, f"wrong verdicts in {subject.id}: {wrong}")
        return wrong is not None

    def end_one_way_or_another(self, run):
        pid = run.process.pid
        if run.outcome == "run is killed":
            kill([pid])
        elif run.outcome == "run is terminated":
            kill([pid], signal.SIGTERM)
        elif run.outcome == "command is killed":
            kill(descendants(pid, "subject"))
        elif run.outcome == "gate is killed":
            kill(descendants(pid, "cordon-gate"))
        elif run.outcome == "is stopped":
            with acting_as(run.caller):
                expect(subprocess.call([CORDON, "stop", run.id]) == 0, f"{run.id} cannot be stopped")
        elif run.outcome == "everything is killed":
            family = [pid, *children(pid)]
            kill(family, signal.SIGSTOP)
            kill(family)
            # Only `run` and its watchdog clear scratch directories.
            (SCRATCH / f"litter-{run.id}").unlink(missing_ok=True)
        else:
            run.process.stdin.close()

    def batch(self, with_faults):
        """The disturbance comes while the runs are starting, or while they are ending."""
        reset_timeout()
        self.batches += 1
        disturbance = None if self.batches % DISTURB_EVERY else self.choose_disturbance(with_faults)
        early, rounds = self.random.random() < 0.7, 6 if disturbance else 1

        def disturb(seconds):
            for subject in self.residents:
                subject.again(rounds)
            if disturbance:
                time.sleep(self.random.uniform(0, seconds))
                self.disturb(disturbance, seconds)

        began = time.monotonic()
        runs = [self.start() for _ in range(BATCH)]
        if early:
            disturb(self.pace)
        doomed = [run for run in runs if run.outcome == "run is killed while starting"]
        for run in doomed:
            time.sleep(self.random.uniform(0, self.pace))
            run.process.kill()
        started = [run for run in runs if self.check_verdicts(run)]
        self.pace = self.pace if disturbance or doomed else time.monotonic() - began
        for run in started:
            self.end_one_way_or_another(run)
        if not early:
            disturb(self.pace / 5)
        for run in runs:
            self.conclude(run, may_fail=disturbance == "kill")
        for subject in self.residents * rounds:
            assert self.check_verdicts(subject, FLIPPED if disturbance == "reload" else None)

    def conclude(self, run, may_fail):
        run.process.wait()
        status, errors = run.end()
        if run.id:
            self.tally["started"] += 1
            self.tally[run.outcome] += 1
            self.started_runs[run.id] = run
            expect(status == STATUS.get(run.outcome, -signal.SIGKILL),
                   f"{run.id} {run.outcome}: status {status}: {errors}")
        elif status == -signal.SIGKILL and run.outcome == "run is killed while starting":
            self.tally["killed before the command reported"] += 1
        else:
            self.tally["refused for want of a daemon"] += 1
            expect(may_fail and status == 125 and errors, f"a run did not start: status {status}: {errors}")

    def check_events(self):
        """Each refusal is in a log, or is counted there as lost."""
        seen, served = collections.defaultdict(set), set()
        for path in self.logs():
            for event in read_events(path):
                seen[event.get("sandbox")].add((event["op"], event.get("verdict")))
            if self.daemon and path == self.daemon.audit:
                served = set(seen)
            if path.exists():
                os.truncate(path, 0)
        for sandbox, run in self.started_runs.items():
            if ("lost", None) in seen[sandbox]:
                self.tally["with lost events"] += 1
            elif run.caller is ROOT and sandbox not in served and run.process.returncode < 0:
                self.tally["killed with no daemon to read their events"] += 1
            else:
                expect({("read", "deny"), ("connect", "deny")} <= seen[sandbox],
                       f"{sandbox} ({run.outcome}) has only the events {seen[sandbox]}")
        self.started_runs.clear()

    def run(self, count):
        before = leaks.take(self.daemon)
        for stage in range(STAGES):
            while self.tally["started"] < (stage + 1) * count // STAGES:
                self.batch(with_faults=stage % 5 < 2)
            reset_timeout()
            self.remove_known_leftovers()
            if not leaks.compare(before, self.daemon):
                before = leaks.take(self.daemon)
            self.check_events()
            say(f"stage {stage + 1}: {json.dumps(self.tally)}")
            self.check_memory(stage)


class BpfChurn(Churn):
    common_attempts = {("read", GUARDED): ENOENT}

    def prepare(self):
        """Returns the subjects that last through the whole run."""
        self.in_slice = Trial({}, {("read", GUARDED): ENOENT, ("echo", f"{NEAR4}:{OTHER_ECHO}"): EACCES,
                                   ("read", PROJECT / "red"): 0, ("echo", f"{NEAR4}:{ECHO}"): 0,
                                   ("read", FLIPPED): 0}).control()
        self.audit, self.flipped, self.memory = temporary_path(".jsonl"), False, []
        enter(CALLERS, os.getpid())
        self.daemon = Daemon()
        self.daemon.write("guard", [CALLERS], default="allow", files={"deny": [GUARDED]})
        for _ in range(3):
            self.reload()
        wait_for(lambda: len(children(self.daemon.process.pid)) == 1, "the replaced proxies to be reaped")
        with acting_as(self.users[0]):
            member = Subject(self.in_slice)
        member.hear()
        enter(SLICE, member.process.pid)
        return [member]

    def reload(self):
        self.flipped = not self.flipped
        self.daemon.write("slice", [SLICE], files={"deny": [GUARDED] + [FLIPPED] * self.flipped},
                          network={"allow": [f"{NEAR4}:{ECHO}"]})
        result = cordon("reload")
        expect(result.returncode == 0, f"a reload failed: {result.stderr}")
        self.in_slice.attempts["read", FLIPPED] = ENOENT * self.flipped
        self.tally["reloads"] += 1

    def choose_caller(self):
        """Root's events go to a file too, since it does without the daemon while that is away."""
        caller = self.random.choice([ROOT, *self.users])
        return caller, ["--user", "dev", "--audit", self.audit] if caller is ROOT else [], caller is ROOT

    def choose_disturbance(self, with_faults):
        return self.random.choice(["reload", *["kill"] * with_faults])

    def disturb(self, disturbance, seconds):
        if disturbance == "reload":
            self.reload()
            return
        self.daemon.kill()
        time.sleep(self.random.uniform(0, seconds / 4))
        assert self.daemon.start(), self.daemon.errors.read_text()
        self.tally["daemon kills"] += 1

    def logs(self):
        return [self.daemon.audit, self.audit]

    def remove_known_leftovers(self):
        """After a restart, the inactive bank has the listeners of the slice's last proxy until it is filled again."""
        self.reload()

    def check_memory(self, stage):
        memory = self.memory
        memory.append((leaks.daemon_memory(self.daemon), leaks.kernel_memory()))
        say(f"daemon {memory[-1][0]} KiB, kernel {memory[-1][1].total()} KiB, {leaks.open_files()} open files, "
            f"{leaks.dying_cgroups()} dying cgroups; grown: {(memory[-1][1] - memory[0][1]).most_common(4)}")
        if stage % 5 == 4:
            expect(memory[-1][0] - memory[-3][0] < DAEMON_SLACK, "the daemon's memory grows")
            leaks.compare_kernel_memory(memory[1][1], memory[-1][1], KERNEL_SLACK)
        if stage == STAGES - 1:
            said = self.daemon.errors.read_text()
            expect("ring buffer" not in said, "the daemon lacked a ring buffer")
            say(f"the daemon said: {said[-2000:]}")


class RootlessChurn(Churn):
    """With no daemon, nobody would clear up after a run that was killed together with its watchdog."""

    outcomes = {**OUTCOMES, "everything is killed": 0, "gate is killed": 3}

    def prepare(self):
        self.audits = {user: temporary_path(".jsonl") for user in [DEV, *self.users]}
        return []

    def choose_caller(self):
        """Without root, an overlay can change only its user's own files."""
        caller = self.random.choice(list(self.audits))
        return caller, ["--audit", self.audits[caller]], caller is DEV

    def choose_disturbance(self, with_faults):
        return None

    def logs(self):
        return self.audits.values()

    def remove_known_leftovers(self):
        """A `run` that is killed before it has a watchdog leaves its TMPDIR. Its command has not started by then."""
        lasting = {subject.id for subject in self.residents}
        wait_for(lambda: set(BACKEND.sandbox_ids()) == lasting, "the watchdogs to finish")
        started = lasting | {event["sandbox"] for path in self.logs() for event in read_events(path)
                             if event["op"] == "start"}
        for path in pathlib.Path("/tmp").glob(".cordon-*"):
            if path.name.removeprefix(".cordon-") not in started:
                shutil.rmtree(path)
                self.tally["left a TMPDIR"] += 1
        expect(self.tally["left a TMPDIR"] <= self.tally["killed before the command reported"], "too many TMPDIRs")

    def check_memory(self, stage):
        """No process but the resident sandbox's lasts, and the kernel is the whole host's."""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sandboxes", type=int)
    count = parser.parse_args().sandboxes
    with prepared_host():
        {"bpf": BpfChurn, "rootless": RootlessChurn}[BACKEND.name](os.environ.get("TEST_SEED", "1")).run(count)


if __name__ == "__main__":
    main()
