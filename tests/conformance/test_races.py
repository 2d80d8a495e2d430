"""Denied and allowed paths that change from inside and outside, with full preemption.

TEST_ATTEMPTS is the number of attempts on denied paths in each test, and TEST_SEED their order.
"""

import collections
import os
import re
import subprocess

import pytest

import calls
import isolation
from backend import BACKEND
from harness import Unconfined, cordon, make_tree, read_events, run_command, sh

ATTEMPTS = int(os.environ.get("TEST_ATTEMPTS", 12000 if BACKEND.has("own_kernel") else 3000))
SEED = int(os.environ.get("TEST_SEED", 1))
RACE = "/src/build/tests/race"
SHUTTLE = "/src/build/tests/shuttle"
SIDES = ["left", "right"]


def rules(own, other):
    """Each sandbox is denied the other's tree, so a verdict for the wrong one would show."""
    return {"files": {"write": [own], "deny": [other, f"{own}/vault", "**/key"]}}


def race(work):
    # Debian builds its arm64 kernels without full preemption.
    if BACKEND.has("own_kernel") and not calls.IS_ARM64:
        assert "(full)" in sh("mount -t debugfs none /sys/kernel/debug; cat /sys/kernel/debug/sched/preempt;"
                              "umount /sys/kernel/debug")
    meddle = "meddle" if BACKEND.has("nested_mounts") else "meddle-without-mounts"
    for side in SIDES:
        make_tree(work, *[f"{side}/{path}" for path in [
            "vault/one/plain", "vault/two/plain", "vault/mnt/", "open/one/plain", "open/two/plain",
            "open/one/key", "open/two/key", "open/mnt/", "open/own/", "open/deep/"]])
    control = subprocess.run([RACE, "attempt", "left", "right", "200", "1"], cwd=work, text=True,
                             capture_output=True)
    assert control.stdout.startswith("200 got through")

    pairs = [SIDES, SIDES[::-1]]
    outside = [subprocess.Popen([RACE, "stir", side], cwd=work) for side in SIDES]
    sandboxes = [subprocess.Popen(
        [*run_command("-q", policy=rules(own, other), audit=work / f"{own}.jsonl"), "sh", "-c",
         f"{RACE} {meddle} {own} & {RACE} attempt {own} {other} {ATTEMPTS // 2} {SEED} && kill $!"],
        cwd=work, text=True, stdout=subprocess.PIPE) for own, other in pairs]
    reports = [sandbox.communicate()[0] for sandbox in sandboxes]
    assert [process.poll() for process in outside] == [None, None]
    for process in outside:
        process.kill()
        process.wait()
    sh(f"findmnt -rno TARGET | grep ^{work}/ | tac | xargs -r umount")
    wrongly = r"\d+" if isolation.differs("Paths") else "0"
    assert all(re.fullmatch(f"0 got through, {wrongly} wrongly refused\n", report) for report in reports), reports
    assert [sandbox.returncode for sandbox in sandboxes] == [0, 0]

    for own in SIDES:
        events = read_events(work / f"{own}.jsonl")
        counts = collections.Counter()
        for event in events:
            counts[event["op"], event.get("comm")] += event.get("count", 1)
        (sandbox_id,) = {event["sandbox"] for event in events}
        assert {event.get("cgroup") for event in events if "comm" in event} == BACKEND.cgroups_in_events(sandbox_id)
        assert "builtin:unplaced" not in {event.get("rule") for event in events}
        assert not [comm for _, comm in counts if comm and comm.startswith("on-") and comm != f"on-{own}"]
        if isolation.differs("Actor"):
            assert {"read", "rename"} <= {op for op, _ in counts}
            continue
        logged = counts["read", f"on-{own}"]
        assert logged <= ATTEMPTS // 2 <= logged + counts["lost", None]
        assert counts["rename", "race"] > 0


def shuttle(work):
    options = [] if BACKEND.has("hidden_metadata") else ["stat-works"]

    def watch(wrapper, attempts):
        make_tree(work, "open/board").joinpath("open/board").write_bytes(b"")
        with subprocess.Popen([SHUTTLE], cwd=work) as driver:
            report = subprocess.run([*wrapper, SHUTTLE, str(attempts), *options], cwd=work, text=True,
                                    stdout=subprocess.PIPE)
            if report.returncode:
                driver.kill()
        assert (report.returncode, driver.returncode) == (0, 0)
        return [int(number) for number in re.findall(r"\d+", report.stdout)]

    make_tree(work, "open/top/mnt/", "vault/mnt/")
    sh("mount -t tmpfs none open/top/mnt", cwd=work)
    make_tree(work, "open/top/mnt/a/b/plain")
    assert watch([], 400)[0] > 0
    through, refused, changes = watch([*run_command("-q", policy={"files": {
        "write": ["."], "deny": ["vault", "**/key"]}})], ATTEMPTS // 4)
    sh("umount open/top/mnt", cwd=work)
    assert through == 0 and changes > 8 and refused == 0


def test_races_on_one_cpu(work):
    race(work)
    if not isolation.differs("Paths"):  # the two sides of the shuttle share a mapped page
        shuttle(work)


@pytest.mark.needs("own_kernel")
@pytest.mark.two_cpus
def test_races_on_two_cpus(work):
    # All that makes the kernel patch its own code comes first; see tests/vm/guest.py.
    assert cordon("doctor").returncode == 0
    Unconfined.named("root").call(lambda: calls.write("/sys/devices/system/cpu/cpu1/online", "1", 0))
    assert os.cpu_count() == 2
    os.sched_setaffinity(0, {0, 1})
    race(work)
    shuttle(work)
