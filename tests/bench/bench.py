"""What the benchmarks share: the peers, the proof that a sandbox is on, and taking turns.

A benchmark runs in a guest, or under `here`, which gives it the same users and paths on a host.
"""

import json
import math
import os
import pathlib
import statistics
import time

from harness import HOME, as_user, make_tree, temporary_path, sh

PROJECT = HOME / "project"
KEY = HOME / ".ssh/key"  # the `default` policy denies it, and so does each peer as it is set up here
PEER = pathlib.Path("/src/build/peers/node_modules/@anthropic-ai/sandbox-runtime")

BUBBLEWRAP_WITHOUT_PROC = ["bwrap", "--unshare-all", "--ro-bind", "/", "/", "--dev", "/dev",
                           "--bind", PROJECT, PROJECT, "--tmpfs", KEY.parent]
BUBBLEWRAP = [*BUBBLEWRAP_WITHOUT_PROC, "--proc", "/proc"]


def begin(title):
    """Makes the project's directory and the key, and says where the figures come from."""
    make_tree(HOME, ".ssh/key", "project/")
    machine = "emulated" if is_emulated() else "in a guest" if is_guest() else "on this host"
    print(f"\n{title}: Linux {os.uname().release} {machine}, CPUs: {os.cpu_count()}", flush=True)


def is_guest():
    return "cordon.guest" in pathlib.Path("/proc/cmdline").read_text()


def is_emulated():
    """Where the processor allows KVM, a guest is given the real one."""
    return is_guest() and "Nehalem" in pathlib.Path("/proc/cpuinfo").read_text()


def let_sandboxes_mount_proc():
    """A user namespace can mount a new /proc only while the kernel sees one that has nothing mounted on it.

    Parts of the one at /proc are read-only. This one lies where only root can reach it.
    """
    sh("mkdir -m 700 /run/whole; mkdir /run/whole/proc; mount -t proc proc /run/whole/proc")


def sandbox_runtime(more={}, **network):
    """The start of its command line. It ends in `-c SCRIPT`, or in a command."""
    # It gives each of these a second, which is too little for a guest that has never run them.
    sh("which bwrap socat rg; socat -V", **as_user("dev"))
    settings = temporary_path(".json")
    settings.write_text(json.dumps({
        "network": {"allowedDomains": [], "deniedDomains": [], **network},
        "filesystem": {"denyRead": [str(KEY.parent)], "allowWrite": ["."], "denyWrite": []}, **more}))
    return ["node", PEER / "dist/cli.js", "--settings", settings]


def proven(script, confined=True):
    """A script that fails, before and after its work, unless the key is hidden; if not confined, unless it is not."""
    check = f"if true 2>/dev/null <{KEY}; then {'false' if confined else ':'}; else {':' if confined else 'false'}; fi"
    check += f" || {{ echo 'the key is {'not ' * confined}hidden' >&2; exit 99; }}"
    return f"{check}\n{script} || exit\n{check}"


def in_turns(contenders, rounds, fewer={}, seconds=math.inf):
    """Calls each function of a dictionary in turn, so that all meet the same noise. Returns their lists of results.

    After three rounds, no other begins once `seconds` have passed.
    """
    seen = {name: [] for name in contenders}
    deadline = time.monotonic() + seconds
    for number in range(rounds):
        if number >= 3 and time.monotonic() > deadline:
            break
        for name, measure in contenders.items():
            if number < fewer.get(name, rounds):
                seen[name].append(measure())
    return seen


def spread(values, digits=0):
    """The median, with the range."""
    return f"{statistics.median(values):,.{digits}f} ({min(values):,.{digits}f} to {max(values):,.{digits}f})"
