"""Counts all that a sandbox could leave behind."""

import collections
import json
import os
import pathlib
import subprocess
import time

import calls
from backend import BACKEND
from daemons import CGROUPS
from common import SCRATCH, expect

PLACES = ["/run/cordon", "/tmp", "/var/tmp", SCRATCH]
SETTLING_SECONDS = 60
PF_KTHREAD = 0x200000
KERNEL_MEMORY = ["VmallocUsed", "Percpu", "PageTables", "Shmem"]


def bpftool(*arguments):
    return json.loads(subprocess.check_output(["bpftool", "-j", *map(str, arguments)]))


def numbers(path):
    return {line.split()[0].rstrip(":"): int(line.split()[1]) for line in open(path)
            if line.split()[1:] and line.split()[1].isdigit()}


def files():
    return [f"file {top}/{name}" for place in PLACES for top, directories, others in os.walk(place)
            for name in directories + others]


def cgroups():
    return [f"cgroup {top}" for top, _, _ in os.walk(CGROUPS)]


def processes():
    for pid in filter(str.isdigit, os.listdir("/proc")):
        try:
            name, _, rest = calls.read(f"/proc/{pid}/stat").partition("(")[2].rpartition(")")
        except OSError:
            continue
        if not int(rest.split()[6]) & PF_KTHREAD:
            yield f"process {name}"


def mounts():
    return [f"mount {line.split()[1]}" for line in open("/proc/mounts")]


def bpf():
    """Arrays and LRU maps have a fixed size. A sandbox's rows and ring are maps of their own."""
    counts = collections.Counter()
    for each in bpftool("map", "show"):
        counts[f"map {each.get('name')}"] += 1
        if each["type"] == "hash":
            counts[f"entry in {each['name']}"] += len(bpftool("map", "dump", "id", each["id"]))
        if each.get("name") == "sandboxes":
            slots = bpftool("map", "dump", "id", each["id"])
            counts["slot"] += sum(slot["value"][:4] != ["0x00"] * 4 for slot in slots)
    return counts


def holdings(pid):
    return {"descriptor of the daemon": len(os.listdir(f"/proc/{pid}/fd")),
            "thread of the daemon": len(os.listdir(f"/proc/{pid}/task")),
            "ring mapped by the daemon": calls.read(f"/proc/{pid}/maps").count("bpf-map")}


def glance(daemon=None):
    """What is cheap to count."""
    return collections.Counter(files() + cgroups()) + collections.Counter(
        holdings(daemon.process.pid) if daemon else {})


def take(daemon=None):
    held = bpf() if BACKEND.name == "bpf" else collections.Counter(f"sandbox {each}" for each in BACKEND.sandbox_ids())
    return glance(daemon) + collections.Counter([*processes(), *mounts()]) + held


def changes(before, count, seconds=SETTLING_SECONDS):
    """What is still not as it was, once the daemon and the kernel have had time to clear up."""
    deadline, pause = time.monotonic() + seconds, 0.01
    while (now := count()) != before and time.monotonic() < deadline:
        time.sleep(pause := min(2 * pause, 2))
    return {key: now[key] - before[key] for key in {*before, *now} if now[key] != before[key]}


def compare(before, daemon=None):
    found = changes(before, lambda: take(daemon))
    return expect(not found, f"left behind: {found}")


def kernel_memory():
    """KiB for each use, with the caches dropped. The kernel frees much only after a grace period."""
    for _ in range(3):
        pathlib.Path("/proc/sys/vm/drop_caches").write_text("2")
        time.sleep(1)
    meminfo = numbers("/proc/meminfo")
    slabs = [line.split() for line in calls.read("/proc/slabinfo").splitlines()[2:]]
    return collections.Counter({**{name: meminfo[name] for name in KERNEL_MEMORY},
                                **{slab[0]: int(slab[1]) * int(slab[3]) >> 10 for slab in slabs}})


def compare_kernel_memory(before, after, slack):
    return expect(after.total() - before.total() < slack, f"the kernel grew: {(after - before).most_common(5)}")


def daemon_memory(daemon):
    return numbers(f"/proc/{daemon.process.pid}/status")["RssAnon"]


def dying_cgroups():
    return numbers(CGROUPS / "cgroup.stat")["nr_dying_descendants"]


def open_files():
    return int(calls.read("/proc/sys/fs/file-nr").split()[0])
