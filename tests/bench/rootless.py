"""The rootless back end beside its peers, on the host's own processor, under tests/vm/namespaces.

With arguments, only the rows whose first word they name are run.
"""

import contextlib
import ctypes
import functools
import os
import pathlib
import resource
import statistics
import subprocess
import sys

import bench
import footprint
import work
from bench import PROJECT, proven, spread
from harness import CORDON, as_user, sh

PR_SET_CHILD_SUBREAPER = 36
RUNSC = "/src/build/guest/runsc/usr/bin/runsc"
EMPTY_GATE = ["/src/build/tests/empty_gate"]
ROUNDS, SECONDS_PER_ROW = 15, 20
AS_DEV = {**as_user("dev"), "env": work.ENVIRONMENT}
TEST_MODULE = """
import json, subprocess, pytest

@pytest.mark.parametrize("size", range(10))
def test_round_trip(tmp_path, size):
    path = tmp_path / "numbers.json"
    path.write_text(json.dumps(list(range(size))))
    assert len(json.loads(path.read_text())) == size

def test_command():
    assert subprocess.check_output(["echo", "hello"]) == b"hello\\n"
"""


def make_tests(root):
    for number in range(20):
        (root / f"test_{number}.py").write_text(TEST_MODULE)
    sh(f"chown -R dev:dev {root}")


def make_repository(root):
    """sandbox-runtime mounts /dev/null at names such as .bashrc, which git would list as new files.

    gVisor shows other owners and inode numbers, for which git would read each file and rewrite the index.
    """
    work.make_tree(root)
    sh("echo '/.*' >>.git/info/exclude; git config core.checkStat minimal", cwd=root, **as_user("dev"))


JOBS = {name: (directory, make_repository if fill is work.make_tree else fill, script, undo)
        for name, (directory, fill, script, undo) in work.JOBS.items()}
JOBS["test run"] = ("tests", make_tests, "python3 -m pytest -q --basetemp temporary test_*.py >/dev/null",
                    "rm -rf temporary")


def gvisor():
    """`do` shows the sandbox the whole file system, so bubblewrap hides the key from it first."""
    return ["bwrap", "--dev-bind", "/", "/", "--tmpfs", bench.KEY.parent, "--tmpfs", "/tmp",
            RUNSC, "--rootless", "--network=none", "--ignore-cgroups", "--overlay2=none", "--root", "/tmp/runsc",
            "do", "--force-overlay=false"]


def wrappers():
    """The start of each command line."""
    return {"bare": [],
            "cordon": [CORDON, "run", "--backend", "rootless", "--"],
            "bubblewrap": [*bench.BUBBLEWRAP, "--tmpfs", "/tmp"],
            "sandbox-runtime": [*bench.sandbox_runtime(), "--"],
            "gVisor": gvisor()}


def shell(wrapper, script):
    return [*wrapper, "bash", "-c", proven(script, confined=wrapper not in ([], EMPTY_GATE))]


def ratio(values, base):
    """The median of each round's ratio."""
    return statistics.median(value / other for value, other in zip(values, base))


def show(row, seen, base, digits=0):
    print(f"{row}, {len(seen[base])} rounds, load {os.getloadavg()[0]:.1f}")
    for name, values in seen.items():
        print(f"    {name:40} {spread(values, digits):28} {ratio(values, seen[base]):6.2f} of {base}", flush=True)


def start_up(sandboxes):
    places = {"": PROJECT, f", in {footprint.FILES:,} files": footprint.large_tree()}
    contenders = {}
    for name, wrapper in sandboxes.items():
        for place, directory in places.items():
            footprint.milliseconds(shell(wrapper, ":"), directory)
            contenders[name + place] = functools.partial(footprint.milliseconds, [*wrapper, "/bin/true"], directory)
    fewer = {name: 3 for name in contenders if name.startswith("sandbox-runtime")}
    show("start-up in ms", bench.in_turns(contenders, ROUNDS, fewer, SECONDS_PER_ROW), "bubblewrap", 1)


def cpu_of_descendants():
    """Waits for them all, orphans too, and returns the milliseconds that they have used."""
    with contextlib.suppress(ChildProcessError):
        while True:
            os.wait()
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return (usage.ru_utime + usage.ru_stime) * 1000


def time_script(wrapper, script, directory):
    """Returns the wall time of the script alone, and the CPU time of the whole sandbox, in milliseconds."""
    line = shell(wrapper, f"before=$EPOCHREALTIME; {script} && echo $before $EPOCHREALTIME")
    cpu_before = cpu_of_descendants()
    result = subprocess.run(line, cwd=directory, text=True, capture_output=True, stdin=subprocess.DEVNULL, **AS_DEV)
    assert result.returncode == 0, (line, result.stdout, result.stderr)
    before, after = map(float, result.stdout.split())
    return (after - before) * 1000, cpu_of_descendants() - cpu_before


def real_work(job, sandboxes, cpu_of_start):
    name, fill, script, undo = JOBS[job]
    directory = PROJECT / name

    def measure(sandbox):
        sh(undo, cwd=directory)
        wall, cpu = time_script(sandboxes[sandbox], script, directory)
        return wall, cpu - cpu_of_start[sandbox]

    if not directory.exists():
        directory.mkdir()
        fill(directory)
    measure("bare")  # fills the kernel's caches
    seen = bench.in_turns({each: functools.partial(measure, each) for each in sandboxes}, ROUNDS,
                          seconds=SECONDS_PER_ROW)
    for column, clock in enumerate(["wall", "CPU"]):
        show(f"{job}, {clock} time in ms", {each: [pair[column] for pair in seen[each]] for each in seen}, "bare")


def pss_of_user():
    """The proportional set size of all dev's processes, in MiB."""
    total = 0
    for process in pathlib.Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if f"\nUid:\t{AS_DEV['user']}\t" in (process / "status").read_text():
                total += sum(int(line.split()[1]) for line in (process / "smaps_rollup").read_text().splitlines()
                             if line.startswith("Pss:"))
    return total / 1024


def pss_of_each(wrapper, count):
    runs = [subprocess.Popen(shell(wrapper, "echo; read line"), cwd=PROJECT, stdin=subprocess.PIPE,
                             stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, **AS_DEV) for _ in range(count)]
    assert all(run.stdout.readline() for run in runs), wrapper
    total = pss_of_user()
    for run in runs:
        run.communicate(b"\n")
        assert run.returncode == 0
    cpu_of_descendants()
    return total / count


def memory(sandboxes):
    for count in (1, 5):
        seen = bench.in_turns({name: functools.partial(pss_of_each, wrapper, count)
                               for name, wrapper in sandboxes.items()}, 3)
        command = statistics.median(seen.pop("bare"))
        print(f"memory in MiB for each of {count} at once, without the command's")
        for name, values in seen.items():
            print(f"    {name:40} {spread([value - command for value in values], 2)}", flush=True)


def main(rows):
    def is_wanted(row):
        return not rows or row.split()[0] in rows

    bench.begin("The rootless back end")
    # Some sandboxes exit before their last process does, whose CPU time would then go to init.
    assert ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0
    bench.let_sandboxes_mount_proc()
    sh("ldconfig -X")  # without its cache, which every real host has, the loader tries many paths for each library
    sandboxes = wrappers()
    if is_wanted("start-up"):
        start_up(sandboxes)
    if is_wanted("memory"):
        memory(sandboxes)
    sandboxes["empty gate"] = EMPTY_GATE
    cpu_of_start = {name: statistics.median(time_script(wrapper, ":", PROJECT)[1] for _ in range(3))
                    for name, wrapper in sandboxes.items()}
    for job in filter(is_wanted, JOBS):
        real_work(job, sandboxes, cpu_of_start)


if __name__ == "__main__":
    main(sys.argv[1:])
