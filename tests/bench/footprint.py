"""Start-up time and memory, by the wall clock of one boot. Runs inside a guest."""

import json
import os
import statistics
import subprocess
import time

from daemons import Daemon
from harness import CORDON, HOME, as_user, plant, policy_file, scratch_file, sh

PROJECT, ROUNDS, SANDBOXES = HOME / "project", 9, 10
PEER = "/src/build/peers/node_modules/@anthropic-ai/sandbox-runtime/dist/cli.js"


def seconds(line):
    before = time.monotonic()
    subprocess.run(line, cwd=PROJECT, check=True, stdout=subprocess.DEVNULL, **as_user("dev"))
    return time.monotonic() - before


def start_up():
    (HOME / "srt.json").write_text(json.dumps({"network": {"allowedDomains": [], "deniedDomains": []},
                                               "filesystem": {"denyRead": [], "allowWrite": ["."], "denyWrite": []}}))
    lines = {"bubblewrap": ["bwrap", "--unshare-all", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc",
                            "true"],
             "cordon": [CORDON, "run", "--", "true"],
             "sandbox-runtime": ["node", PEER, "--settings", HOME / "srt.json", "true"]}
    for name, line in lines.items():
        seen = [seconds(line) * 1000 for _ in range(ROUNDS if name != "sandbox-runtime" else 3)]
        print(f"start-up, {name}: {statistics.median(seen):.0f} ms ({min(seen):.0f} to {max(seen):.0f})", flush=True)


def mebibytes(pids):
    """Of processes, with shared pages counted once, and of all BPF maps."""
    processes = sum(int(sh(f"awk '/^Pss:/ {{print $2}}' /proc/{pid}/smaps_rollup")) << 10 for pid in pids)
    maps = sum(max(each["bytes_memlock"], each["max_entries"] * (each["type"] == "ringbuf"))
               for each in json.loads(sh("bpftool -j map show")))
    return processes / (1 << 20), maps / (1 << 20)


def memory(daemon):
    idle = mebibytes([daemon.process.pid])
    print(f"idle daemon: {idle[0]:.1f} MiB, and {idle[1]:.1f} MiB of maps")
    runs = [subprocess.Popen([CORDON, "run", "--", "sh", "-c", "echo; exec cat"], cwd=PROJECT, stdin=subprocess.PIPE,
                             stdout=subprocess.PIPE, **as_user("dev")) for _ in range(SANDBOXES)]
    assert all(run.stdout.readline() for run in runs)
    busy = mebibytes(sh("pgrep ^cordon").split())
    print(f"each of {SANDBOXES} sandboxes: {(busy[0] - idle[0]) / SANDBOXES:.1f} MiB in run, keeper, proxy and daemon, "
          f"and {(busy[1] - idle[1]) / SANDBOXES:.1f} MiB of maps")
    for run in runs:
        run.communicate()


def many_rules():
    for count in 5000, 50000:
        denied = [f"/srv/team-{number % 100}/secret-{number}" for number in range(count)]
        report = scratch_file(".txt")
        spent = seconds(["busybox", "time", "-f", "%M", "-o", report,
                         CORDON, "run", "-p", policy_file({"files": {"deny": denied}}), "--", "true"])
        peak = int(report.read_text())
        print(f"compiling and loading {count} rules: {spent:.2f} s, {peak / 1024:.0f} MiB", flush=True)


def main():
    plant(PROJECT)
    print(f"Linux {os.uname().release}")
    with Daemon() as daemon:
        memory(daemon)
        start_up()
        many_rules()


if __name__ == "__main__":
    main()
