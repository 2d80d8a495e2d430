"""Start-up time and memory, by the wall clock."""

import contextlib
import functools
import json
import os
import pathlib
import statistics
import subprocess

import bench
from bench import PROJECT, proven, spread
from daemons import CGROUPS, Daemon
from harness import CORDON, HOME, as_user, make_tree, policy_file, temporary_path, sh

ROUNDS, SANDBOXES, FILES = 21, 20, 300_000
RUN = [CORDON, "run", "--"]
MEBIBYTE = 1 << 20


def milliseconds(line, cwd=PROJECT):
    """A shell times it, since forking Python would add to each, and bring the ratios nearer to 1.

    The pause is so that none pays for what the kernel still clears up after the one before.
    """
    script = 'sleep 0.2; before=$EPOCHREALTIME; "$@" >/dev/null || exit; echo $before $EPOCHREALTIME'
    result = subprocess.run(["bash", "-c", script, "bash", *line], cwd=cwd, text=True, capture_output=True,
                            **as_user("dev"))
    assert result.returncode == 0, result.stderr
    before, after = map(float, result.stdout.split())
    return (after - before) * 1000


def large_tree():
    tree = make_tree(HOME / "large", *[f"{number}/" for number in range(FILES // 1000)])
    for folder in tree.iterdir():
        os.chdir(folder)
        for number in range(1000):
            os.mknod(str(number), 0o644)
    os.chdir("/")
    return tree


def start_up():
    """Each first hides the key, which also warms the caches. And `run` starts nothing unless its probe is refused."""
    wrappers = {"bubblewrap": (bench.BUBBLEWRAP, PROJECT), "cordon": (RUN, PROJECT),
                f"cordon, in {FILES:,} files": (RUN, large_tree()),
                "sandbox-runtime": (bench.sandbox_runtime(), PROJECT)}
    for name, (wrapper, cwd) in wrappers.items():
        milliseconds([*wrapper, *["sh"] * (name != "sandbox-runtime"), "-c", proven(":")], cwd)
    seen = bench.in_turns({name: functools.partial(milliseconds, [*wrapper, "true"], cwd)
                           for name, (wrapper, cwd) in wrappers.items()}, ROUNDS, {"sandbox-runtime": 3})
    for name, times in seen.items():
        print(f"start-up in ms, {name}: {spread(times, 1)}, "
              f"{statistics.median(times) / statistics.median(seen['bubblewrap']):.2f} of bubblewrap's", flush=True)


def maps():
    """The bytes of each BPF map. Linux 6.1 reports none for a ring."""
    return {each["id"]: max(each["bytes_memlock"], each["max_entries"] * (each["type"] == "ringbuf"))
            for each in json.loads(sh("bpftool -j map show"))}


def processes():
    """The bytes of cordon's processes in this cgroup: the proportional set, and the page tables."""
    cgroup, total = sh("sed -n s/^0:://p /proc/self/cgroup").strip(), 0
    for pid in pathlib.Path(f"{CGROUPS}{cgroup}/cgroup.procs").read_text().split():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if pathlib.Path(f"/proc/{pid}/comm").read_text().startswith("cordon"):
                text = "".join(pathlib.Path(f"/proc/{pid}/{name}").read_text() for name in ("smaps_rollup", "status"))
                total += sum(int(line.split()[1]) << 10 for line in text.splitlines()
                             if line.startswith(("Pss:", "VmPTE:")))
    return total


def memory(foreign_maps):
    def weigh():
        return processes(), sum(size for number, size in maps().items() if number not in foreign_maps)

    def show(name, in_processes, in_maps):
        print(f"memory in MiB, {name}: {(in_processes + in_maps) / MEBIBYTE:.2f} = "
              f"{in_processes / MEBIBYTE:.2f} in processes + {in_maps / MEBIBYTE:.2f} in maps", flush=True)

    idle = weigh()
    show("the idle daemon", *idle)
    runs = [subprocess.Popen([*RUN, "sh", "-c", proven("echo; read line")], cwd=PROJECT, stdin=subprocess.PIPE,
                             stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, **as_user("dev"))
            for _ in range(SANDBOXES)]
    assert all(run.stdout.readline() for run in runs)
    show(f"each of {SANDBOXES} sandboxes", *[(now - before) / SANDBOXES for now, before in zip(weigh(), idle)])
    for run in runs:
        run.communicate(b"\n")
        assert run.returncode == 0


def many_rules():
    def load(policy):
        report = temporary_path(".txt")
        spent = milliseconds(["/usr/bin/time", "-f", "%M", "-o", report,
                              CORDON, "run", "-q", "-p", policy, "--", "sh", "-c", proven(":")])
        return spent, int(report.read_text()) / 1024

    policies = {count: policy_file({"files": {"deny": [
        bench.KEY, *[f"/srv/team-{number % 100}/secret-{number}" for number in range(count - 1)]]}})
        for count in (5000, 50000)}
    seen = bench.in_turns({count: functools.partial(load, policy) for count, policy in policies.items()}, 3)
    for column, unit in enumerate(["ms", "MiB at the peak"]):
        few, many = ([each[column] for each in results] for results in seen.values())
        print(f"a run with 5,000 rules, and with 50,000, in {unit}: {spread(few)}; {spread(many)}; "
              f"{statistics.median(many) / statistics.median(few):.1f} times")


def main():
    bench.begin("Start-up and memory")
    foreign_maps = maps()
    with Daemon():
        memory(foreign_maps)
        start_up()
        many_rules()


if __name__ == "__main__":
    main()
