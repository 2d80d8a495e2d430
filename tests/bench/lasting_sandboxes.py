"""`exec`, snapshots and idle sandboxes of the rootless back end, on the host's own processor.

It runs under tests/vm/namespaces. With arguments, only the parts that they name are run.
"""

import functools
import subprocess
import sys
import time

import bench
import footprint
from bench import PROJECT, proven, spread
from harness import CORDON
from rootless import AS_DEV, pss_of_user, show

IDLE = 200


def cordon(*arguments, cwd=PROJECT):
    return subprocess.run([CORDON, *arguments], cwd=cwd, check=True, text=True, stdin=subprocess.DEVNULL,
                          stdout=subprocess.PIPE, **AS_DEV).stdout.strip()


def start(*options, cwd=PROJECT):
    return cordon("start", "--backend", "rootless", *options, cwd=cwd)


def milliseconds_each(command, times=20):
    """A shell starts the command, as Python's own cost of a start would be a large part of the figure."""
    script = f'a=$EPOCHREALTIME; for _ in {{1..{times}}}; do "$@" >/dev/null || exit; done; echo $a $EPOCHREALTIME'
    output = subprocess.check_output(["bash", "-c", script, "bash", *command], cwd=PROJECT, stdin=subprocess.DEVNULL,
                                     stderr=subprocess.DEVNULL, start_new_session=True, **AS_DEV)
    before, after = map(float, output.split())
    return (after - before) * 1000 / times


def commands():
    sandbox = start()
    wrappers = {"bare": [], "cordon exec": [CORDON, "exec", sandbox, "--"], "bubblewrap": bench.BUBBLEWRAP_WITHOUT_PROC,
                "cordon run": [CORDON, "run", "--backend", "rootless", "--"]}
    for wrapper in wrappers.values():
        milliseconds_each([*wrapper, "bash", "-c", proven(":", confined=bool(wrapper))], 1)
    show("/bin/true in ms", bench.in_turns({name: functools.partial(milliseconds_each, [*wrapper, "/bin/true"])
                                            for name, wrapper in wrappers.items()}, 15), "bubblewrap", 2)
    cordon("stop", sandbox)


def snapshots():
    sandboxes = {}
    for size, directory in ("empty", PROJECT), (f"{footprint.FILES:,} files", footprint.large_tree()):
        for changed in 10, 1000:
            sandbox = sandboxes[f"{changed} changed, project {size}"] = start("--ephemeral", cwd=directory)
            cordon("exec", sandbox, "bash", "-c", f"mkdir new; for n in {{1..{changed}}}; do echo $n >new/$n; done")
    for command in ["snapshot"], ["restore", "s1"]:
        seen = bench.in_turns({name: functools.partial(milliseconds_each, [CORDON, command[0], each, *command[1:]], 1)
                               for name, each in sandboxes.items()}, 15)
        show(f"{command[0]} in ms", seen, next(iter(seen)), 1)
    for sandbox in sandboxes.values():
        cordon("stop", sandbox)


def cpu_seconds_of_user():
    pids = subprocess.check_output(["pgrep", "-u", "dev"], text=True).split()
    return sum(int(open(f"/proc/{pid}/task/{pid}/schedstat").read().split()[0]) for pid in pids) / 1e9


def idle():
    """Ten are measured first, so that a host with too little memory is spared the rest."""
    sandboxes = [start("--ephemeral") for _ in range(10)]
    available = int(open("/proc/meminfo").read().split("MemAvailable:")[1].split()[0]) / 1024
    assert pss_of_user() / len(sandboxes) * IDLE < available / 4, "too little memory is free"
    sandboxes += [start("--ephemeral") for _ in range(IDLE - len(sandboxes))]
    before, began = cpu_seconds_of_user(), time.monotonic()
    time.sleep(5)
    load = (cpu_seconds_of_user() - before) / (time.monotonic() - began)
    print(f"{IDLE} idle ephemeral sandboxes: {pss_of_user() / IDLE:.2f} MiB each, {load:.1%} of a CPU in all")
    times = [milliseconds_each([CORDON, "exec", each, "true"], 1) for each in sandboxes]
    print("    exec in each, ms:", spread(times, 1))
    print(f"    status, ms: {milliseconds_each([CORDON, 'status'], 3):.0f}")
    for sandbox in sandboxes:
        cordon("stop", sandbox)


if __name__ == "__main__":
    bench.begin("Lasting sandboxes")
    for part in commands, snapshots, idle:
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
