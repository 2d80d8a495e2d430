"""Runs the tests that need no guest here and the guest tests on each kernel, and adds them up.

    run.py [--kernels "6.1 7.3"] [--boots "usual systemd-new"] [--slow] [--sanitizers]
           [FILE[::TEST] | DIRECTORY]... [PYTEST OPTIONS]

With nothing chosen, this is what CI runs: all tests on the oldest kernel, those that depend on the kernel on the
newest, and a sample on those between. Each kernel then boots one systemd, the old one or the new one. The rootless
back end runs all its tests on the host's kernel, and a sample on the oldest. Tests that are marked long run in no
guest then.

With --boots or arguments for pytest, only the guest tests that they select are run. With --slow, the tests
that are marked slow are run in place of the others. A file is named by its path or by its bare name.
--sanitizers selects SANITIZER_SAMPLE, on the oldest kernel unless --kernels says otherwise.

TEST_BACKEND chooses the back end, and TEST_BUILD the directory of the programs. For the rootless one, the
kernel `native` is the host's own: the tests then run in namespaces, which takes root. TEST_ISOLATION runs the
conformance suite under gvisor or microvm.
"""

import argparse
import collections
import concurrent.futures
import functools
import os
import pathlib
import re
import shlex
import subprocess
import sys

sys.path[:0] = [os.path.join(os.path.dirname(__file__), name) for name in ("vm", "lib")]

import guest  # noqa: E402
import image  # noqa: E402
import released  # noqa: E402
from backend import BACKEND  # noqa: E402

SYSTEMD = "systemd.unit=job.service systemd.default_timeout_start_sec=600"
# How each boot differs. A test asks for one with the marker of that name; `systemd` asks for two.
# The longest come first, so that the short ones fill the cores at the end.
BOOTS = {
    "usual": dict(),
    "systemd-new": dict(boot=f"{SYSTEMD} {guest.NEW_SYSTEMD}"),
    "systemd": dict(boot=SYSTEMD),
    "two_cpus": dict(cpus=2, boot="maxcpus=1"),
    "no_ipv6": dict(boot="ipv6.disable=1 cgroup_disable=cpu"),
    "no_bpf_lsm": dict(boot="lsm=landlock,yama"),
}
if BACKEND.name == "rootless":
    # Its guests have no BPF security module, and restrict ptrace as Ubuntu does.
    WITHOUT_BPF = "lsm=landlock,yama sysctl.kernel.yama.ptrace_scope=1"
    BOOTS = {name: {**each, "boot": f"{each.get('boot', '')} {WITHOUT_BPF}"} for name, each in BOOTS.items()}
MARKERS = {boot: boot.removesuffix("-new") for boot in BOOTS}
# A real job under `cordon run`, and the routes that depend most on the kernel's version.
SAMPLE = ["test_demo_job.py", "test_new_interfaces.py", "test_indirect_access.py", "test_processes.py",
          "test_cgroups.py", "test_kernel_state.py"]
# The daemon with good and bad requests, a reload, and the supervisor from start to end.
SANITIZER_SAMPLE = [
    "test_attached.py::test_names_through_the_daemons_proxy",
    "test_daemon_clients.py::test_bad_requests_get_an_error_and_harm_nobody",
    "test_daemon_clients.py::test_run_without_sudo",
    "test_ephemeral.py::test_export_when_run_is_killed",
    "test_grant.py::test_grant_and_why[user]",
    "test_limits.py::test_time_asks_first_and_then_kills[root]",
    "test_run.py::test_odd_names_stay_text",
]
# What depends most on the version of Landlock, or cannot be tried on the host's own kernel.
ROOTLESS_SAMPLE = ["test_hosts.py", "test_differences.py", "test_processes.py"]
UPGRADE = "test_upgrade.py"
# These try what lies above the back end and the kernel. Of the guests only the oldest runs them, unless asked.
ON_ONE_KERNEL = {UPGRADE, *[f"test_{name}.py" for name in """
    agent_secrets agents apply ask attached_explained cloud_clients company_network credentials daemon_faults
    daemon_floor deciding floor git git_planting http import learn mcp readme_script reload remedies renewal secrets
    shipped_policies ssh_agent tools""".split()]}
# The second kernel alone runs this, unless it is asked for.
GVISOR = "test_isolation.py"
ISOLATED = {GVISOR, "test_microvm.py", "test_demo_job.py"}
NATIVE = guest.NATIVE
TESTS = image.PROJECT / "tests"
PYTEST = [sys.executable, "-B", "-m", "pytest"]
NOTHING_SELECTED = 5

Job = collections.namedtuple("Job", "release boot arguments files")

# The lines that name a failure. They are printed again at the end, which is all that some CI systems show.
failures = []


def record(label, line, totals):
    print(f"[{label}] {line}", flush=True)
    if re.search(r"\b(FAILED|ERROR) \S+|^(\[[^]]+\] )?\S+\.py::\S.*?: ", line):
        failures.append(f"[{label}] {line}")
    if re.fullmatch(r"(\d+ [a-z]+,? )+(in [\d.]+s.*)?", line.strip("= ") + " "):
        for number, word in re.findall(r"(\d+) ([a-z]+)", line):
            if word not in ("deselected", "warning", "warnings"):
                totals["passed" if word == "passed" else "failed"] += int(number)


def conclude(label, totals, status):
    if status:
        totals["failed"] = max(totals["failed"], 1)
        failures.append(f"[{label}] ended with status {status}")
    return totals


def run_here(label, command):
    totals = collections.Counter()
    result = subprocess.run(command, text=True, stdout=subprocess.PIPE)
    for line in result.stdout.splitlines():
        record(label, line, totals)
    return conclude(label, totals, result.returncode)


def run_rootless(release, *files):
    return run_here("rootless", ["env", "TEST_BACKEND=rootless", sys.executable, "-B", __file__,
                                 "--kernels", release, "--boots", "usual", *files])


def run_guest(job):
    totals = collections.Counter()
    label = job.release if job.boot == "usual" else f"{job.release} {job.boot}"

    def on_line(line):
        if line:
            record(label, line, totals)

    settings = [f"{name}={value}" for name, value in os.environ.items() if name.startswith("TEST_")]
    script = shlex.join(["env", *settings, "/src/tests/lib/pytest", *job.arguments])
    if job.release == NATIVE:
        status = guest.run_in_namespaces(script, on_line)
    else:
        status = guest.run(job.release, script, on_line, seconds=7200, **BOOTS[job.boot])
    return conclude(label, totals, 0 if status == NOTHING_SELECTED else status)


def test_files():
    return sorted(path for suite in BACKEND.suites for path in TESTS.glob(f"{suite}/test_*.py"))


def locate(argument):
    """For an argument that names a suite, a file or a test, the form that is relative to tests/. Otherwise None."""
    name, separator, test = argument.partition("::")
    for path in [*test_files(), *[TESTS / suite for suite in BACKEND.suites]]:
        relative = path.relative_to(TESTS)
        if name == path.name or pathlib.Path(name) == relative or pathlib.Path(name).resolve() == path:
            return f"{relative}{separator}{test}"
    if name.endswith(".py") and not name.startswith("-"):
        sys.exit(f"The {BACKEND.name} back end has no test file {name}.")
    return None


def jobs_for(releases, pace, arguments):
    """Asks pytest, without running anything, which boots have a selected test, and in which files."""
    # The word after -k is an expression, even if it is the name of a suite.
    located = [None if previous == "-k" else locate(each) for previous, each in zip(["", *arguments], arguments)]
    options = [each for each, path in zip(arguments, located) if not path]
    paths = list(filter(None, located)) or BACKEND.suites
    listing = subprocess.run([*PYTEST, "-c", "lib/pytest.ini", "--rootdir", ".", "-p", "shared_fixtures", "-qq",
                              "--collect-only", "-s", "-m", pace, *options, *paths],
                             cwd=TESTS, env={**os.environ, "PYTHONPATH": str(TESTS / "lib")},
                             text=True, stdout=subprocess.PIPE)
    if listing.returncode:
        sys.exit(f"{listing.stdout}No test was run.")
    others = " and ".join(f"not {name}" for name in sorted(set(MARKERS.values()) - {"usual"}))
    for boot, marker in MARKERS.items():
        if files := re.findall(rf"^needs boot: {marker} (\S+)$", listing.stdout, re.M):
            # An emulated guest is slow to read test files, so it is spared those that it has no use for.
            unused = [f"--ignore={path.relative_to(TESTS)}" for path in test_files() if path.name not in files]
            selection = ["-m", f"{others if boot == 'usual' else marker} and {pace}", *unused, *options, *paths]
            yield from (Job(release, boot, selection, files) for release in releases)


def default_jobs(pace):
    releases = image.releases()
    without_gvisor = f"--ignore=conformance/{GVISOR}"
    without_repeats = [f"--ignore={path.relative_to(TESTS)}" for path in test_files() if path.name in ON_ONE_KERNEL]
    sample = [path.name for path in test_files() if path.name in SAMPLE]
    jobs = [*jobs_for(releases[1:][-1:], pace, [*without_repeats, without_gvisor]),
            *jobs_for(releases[:1], pace, [without_gvisor]), *jobs_for(releases[:2][-1:], pace, [GVISOR]),
            *[job for job in jobs_for(releases[1:-1], pace, sample) if job.boot == "usual"]]
    return [job for job in sorted(jobs, key=lambda job: list(BOOTS).index(job.boot))
            if job.boot != ("systemd" if job.release in image.BACKPORTS_RELEASES else "systemd-new")]


def main():
    parser = argparse.ArgumentParser(usage=__doc__, allow_abbrev=False)
    parser.add_argument("--kernels", default="")
    parser.add_argument("--boots", default="")
    parser.add_argument("--slow", action="store_true")
    parser.add_argument("--sanitizers", action="store_true")
    options, arguments = parser.parse_known_args()
    if NATIVE in options.kernels.split():
        if options.kernels != NATIVE or BACKEND.name != "rootless":
            parser.error(f"the kernel {NATIVE} goes with no other, and only with TEST_BACKEND=rootless")
        os.environ["TEST_NATIVE"] = "1"
    if options.sanitizers:
        arguments += SANITIZER_SAMPLE
        options.kernels = options.kernels or image.host_releases()[0]
    pace = "slow" if options.slow else "not slow"
    boots = options.boots.split() or list(BOOTS)
    if unknown := set(boots) - set(BOOTS):
        parser.error(f"there is no boot {', '.join(unknown)}, only {', '.join(BOOTS)}")

    selective = arguments or options.slow or options.boots or BACKEND.name != "bpf"
    if selective or options.kernels:
        releases = options.kernels.split() or image.releases()
        jobs = [job for job in jobs_for(releases, pace, arguments) if job.boot in boots]
    else:
        jobs = default_jobs(f"{pace} and not long")
    jobs = [job for job in jobs if job.release != NATIVE or job.boot == "usual"]
    for job in jobs:
        if job.release != NATIVE:
            image.kernel(job.release)
        if job.boot == "systemd-new":
            image.new_systemd()
    image.servers()
    if "TEST_ISOLATION" in os.environ or any(ISOLATED & set(job.files) for job in jobs):
        image.other_kernels()
    if any(UPGRADE in job.files for job in jobs):
        released.build()

    work = [functools.partial(run_guest, job) for job in jobs]
    if not selective and not options.kernels:
        # The first is the longest job after the two that run all guest tests.
        work[2:2] = [lambda: run_rootless(NATIVE), lambda: run_rootless(image.releases()[0], *ROOTLESS_SAMPLE)]
    if not selective:
        work.insert(0, lambda: run_here("unit", [image.PROJECT / "build/tests/unit"]))
        if any(job.release == image.NEWEST_RELEASE for job in jobs):
            work.insert(0, lambda: run_here("interfaces", [*PYTEST, "-q", "-p", "no:cacheprovider",
                                                           image.PROJECT / "tests/interfaces"]))
    totals = collections.Counter()
    with concurrent.futures.ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for result in pool.map(lambda each: each(), work):
            totals.update(result)
    for line in dict.fromkeys(failures):
        print(line)
    print(f"{totals['passed']} passed, {totals['failed']} failed")
    return 1 if totals["failed"] or not totals["passed"] else 0


if __name__ == "__main__":
    sys.exit(main())
