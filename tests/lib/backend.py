"""All that the conformance suite knows of the back end under test, which TEST_BACKEND names."""

import contextlib
import glob
import json
import os
import re
import subprocess

import isolation

# Whether the tests run on the host's own kernel, and not in a guest.
IN_NAMESPACES = "TEST_NATIVE" in os.environ

# What a test may ask for with @pytest.mark.needs(...). Where the back end lacks one, the test is deselected.
FEATURES = {
    "cgroup_limits": "Memory, CPU and processes are limited for the sandbox as a whole",
    "ephemeral": "--ephemeral",
    "every_call": "32-bit calls, openat2, fanotify, message queues, Landlock and core dumps work inside",
    "full_audit_mode": "Audit mode lifts the rules on other processes too",
    "gvisor": "--isolation gvisor",
    "hidden_metadata": "stat() and its kin fail for a denied file",
    "host_overlays": "A file on an overlay of the host's is also checked at its paths in the layers",
    "io_uring": "io_uring works inside, under the same rules",
    "long_paths": "A file can be used whose whole path is longer than PATH_MAX",
    "microvm": "--isolation microvm, which is too slow to try inside an emulated guest",
    "nested_mounts": "A sandbox can make user, mount and network namespaces, and mount in them",
    "own_kernel": "The tests run in a guest, so they may load modules, set sysctls and use loop devices",
    "packet_filter": "Each packet is checked, as well as each system call",
    "root_caller": "Root can start a sandbox, for itself or with --user",
    "root_setup": "Unless a test names a caller, root sets the sandbox up, whoever its user is",
}


class Backend:
    name = None
    features = frozenset()
    # The directories of tests/ that it must pass.
    suites = ["conformance"]
    # A directory in which no sandbox can make an entry, in any mode. The attempt is logged.
    protected_directory = None

    @property
    def run_options(self):
        """What selects it in `cordon run`."""
        return ["--backend", self.name, *isolation.options()]

    def has(self, *features):
        assert set(features) <= set(FEATURES), f"unknown feature among {features}"
        return set(features) <= self.features

    def wrapper(self, user):
        """The words that the harness, which is root, puts before `cordon run` to get a sandbox of that user's."""
        raise NotImplementedError

    def unprivileged_runs(self):
        """A context manager, within which an ordinary user can start a sandbox."""
        return contextlib.nullcontext()

    def cgroups_in_events(self, sandbox_id):
        """The set of values that the `cgroup` field has in a run's events."""
        raise NotImplementedError

    def sandbox_ids(self):
        """The sandboxes that are running, or have not been cleaned up yet."""
        raise NotImplementedError

    def leftovers(self):
        """All that the back end holds for sandboxes. Empty once the last has been cleaned up."""
        raise NotImplementedError


class Bpf(Backend):
    name = "bpf"
    features = frozenset(FEATURES) - {"microvm"}
    suites = ["bpf", "conformance"]
    protected_directory = "/run/cordon"

    def wrapper(self, user):
        return []

    def unprivileged_runs(self):
        from daemons import Daemon  # daemons imports the harness, which imports this module
        return Daemon()

    def cgroups_in_events(self, sandbox_id):
        return {f"/cordon-{sandbox_id}/command"}

    def sandbox_ids(self):
        return os.listdir("/run/cordon/sandboxes")

    def leftovers(self):
        def bpftool(*arguments):
            return json.loads(subprocess.check_output(["bpftool", "-j", *arguments]))

        entries = [entry for name in ["runs", "doors", "made"]
                   for entry in bpftool("map", "dump", "pinned", f"/sys/fs/bpf/cordon/v2/maps/{name}")]
        rings = [each for each in bpftool("map", "show") if each.get("name", "").startswith("cordon_ring")]
        return [*entries, *rings, *glob.glob("/sys/fs/cgroup/cordon-*"), *self.sandbox_ids()]


class Rootless(Backend):
    """Outside a guest it runs only as an ordinary user, in the namespaces of tests/vm/namespaces."""

    name = "rootless"
    features = frozenset({"ephemeral"} | ({"microvm"} if IN_NAMESPACES else {"own_kernel", "root_caller"}))
    suites = ["rootless", "conformance"]
    protected_directory = "/proc"

    def wrapper(self, user):
        if user == "root":
            return []
        return ["setpriv", "--reuid", user, "--regid", user, "--init-groups", "env", f"HOME=/home/{user}"]

    def cgroups_in_events(self, sandbox_id):
        return {None}

    def sandbox_ids(self):
        with open("/proc/net/unix", errors="replace") as table:
            return re.findall(r"@cordon/rootless/(\w+)$", table.read(), re.M)

    def leftovers(self):
        gates = subprocess.run(["pgrep", "-r", "DRST", "cordon-gate"], text=True, stdout=subprocess.PIPE)
        return [*self.sandbox_ids(), *gates.stdout.split()]


def chosen_backend():
    backends, name = {each.name: each for each in [Bpf, Rootless]}, os.environ.get("TEST_BACKEND", "bpf")
    if name not in backends:
        raise SystemExit(f"TEST_BACKEND is '{name}', but must be one of: {', '.join(backends)}")
    backend = backends[name]()
    if isolation.CHOSEN:
        # The other kernel has a /proc of its own, and gVisor refuses by itself what a directory's mode does.
        backend.protected_directory = isolation.PROTECTED_DIRECTORY
        backend.suites = ["conformance"]
    for subject, features in [("Root", {"root_caller"}), ("System calls", {"every_call", "io_uring"}),
                              ("Processes", {"nested_mounts"})]:
        if isolation.differs(subject):
            backend.features -= features
    return backend


BACKEND = chosen_backend()
