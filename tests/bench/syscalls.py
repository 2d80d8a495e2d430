"""What a system call costs under cordon and its peers. In a guest the clock counts instructions.

With arguments, only the groups of rows that they name are run.
"""

import contextlib
import json
import os
import pathlib
import resource
import shutil
import subprocess
import sys

from bench import BUBBLEWRAP, KEY, PROJECT, begin, is_guest, proven, sandbox_runtime
from daemons import Daemon
from harness import CORDON, as_user, cordon, make_tree, policy_file, sh

COST = "/run/cost"  # a guest that waits for the host's files is not counting
FILE = PROJECT / "src/lib/util/file.c"  # seven names from the root
FAR_FILE = pathlib.Path("/work/a/b/src/lib/util/file.c")
AS_DEV = ["setpriv", "--reuid=dev", "--regid=dev", "--clear-groups"]
SANDBOXES = 1000
PROFILE = f"""profile cordon-bench flags=(attach_disconnected) {{
    network, signal, unix, /** mrix, /dev/null w, {PROJECT}/** wlk, deny {KEY.parent}/** r,
}}"""


class Table:
    def __init__(self):
        print(f"{'':38}", *[f"{name:>16}" for name in ("open+close", "stat", "connect", "fork+exec")])
        self.base = None
        self.base = self.row("nothing", AS_DEV, confined=False)

    def row(self, name, wrapper, confined=True, file=FILE):
        script = proven(f"{COST} {file}", confined)
        costs = json.loads(subprocess.run([*wrapper, "sh", "-c", script], cwd=PROJECT, check=True,
                                          env=as_user("dev")["env"], stdout=subprocess.PIPE).stdout)
        print(f"{name:38}", *[f"{cost - self.base[key]:+9,} {cost / self.base[key] - 1:+6.1%}" if self.base
                              else f"{cost:16,}" for key, cost in costs.items()], flush=True)
        return costs


def account_memory():
    """On a host every process has the kernel count its memory, not only one in a sandbox. That costs too."""
    if pathlib.Path("/proc/self/cgroup").read_text() == "0::/\n" and is_guest():
        sh(f"""cd /sys/fs/cgroup; echo +memory +pids >cgroup.subtree_control
            mkdir bench; echo {os.getpid()} >bench/cgroup.procs""")


def in_sandbox(*options):
    return [CORDON, "run", "-q", "--user", "dev", *map(str, options), "--"]


@contextlib.contextmanager
def apparmor():
    parser = ["/src/build/peers/apparmor/sbin/apparmor_parser", "--quiet", "--skip-cache", "--config-file=/dev/null"]
    sh("mount -t securityfs none /sys/kernel/security")
    subprocess.run([*parser, "--add"], input=PROFILE, text=True, check=True)
    try:
        yield [*AS_DEV, "sh", "-c", 'printf "exec cordon-bench" >/proc/$$/attr/apparmor/exec && exec "$@"', "sh"]
    finally:
        subprocess.run([*parser, "--remove"], input=PROFILE, text=True, check=True)


def peers(table):
    landlock = [*AS_DEV, COST, "--landlock", PROJECT, "/dev", "--", "/usr", "/etc", "/run", "/work", "--"]
    table.row("Landlock, rule on the project", landlock)
    table.row("Landlock, rule on the first name", landlock, file=FAR_FILE)
    if pathlib.Path("/proc/self/attr/apparmor").exists() and "Y" in sh("cat /sys/module/apparmor/parameters/enabled"):
        with apparmor() as wrapper:
            table.row("AppArmor", wrapper)
    else:
        print("AppArmor is not active on this kernel")
    table.row("bubblewrap", [*AS_DEV, *BUBBLEWRAP])
    # It starts with timeouts, and the clock of a guest that idles jumps to the next one.
    with subprocess.Popen(["chrt", "-i", "0", "sh", "-c", "until [ -e started ]; do :; done"], cwd=PROJECT) as spinner:
        try:
            table.row("sandbox-runtime",
                      [*AS_DEV, *sandbox_runtime(), "--", "sh", "-c", ': >started && exec "$@"', "sh"])
        finally:
            spinner.kill()


def floor(table):
    idle = ["/src/build/tests/idle", "/src/build/cordon.bpf.o"]
    table.row("empty programs on cordon's hooks", [*idle, *AS_DEV], confined=False)


@contextlib.contextmanager
def waiting_sandboxes(count):
    with contextlib.ExitStack() as stack:
        policy = policy_file({"files": {"write": ["."], "deny": ["~/.ssh"]}})
        for _ in range(count):
            run = stack.enter_context(subprocess.Popen(
                [*in_sandbox("-p", policy), "/run/busybox", "sh", "-c", "echo; read -r line"], cwd=PROJECT,
                stdin=subprocess.PIPE, stdout=subprocess.PIPE))
            assert run.stdout.readline()
        yield


def ours(table):
    assert cordon("doctor", "--backend", "bpf").returncode == 0
    table.row("cordon, default", in_sandbox())
    with waiting_sandboxes(1):
        table.row("in no sandbox, while one exists", AS_DEV, confined=False)


def rules(table):
    for count in 10, 10000:
        denied = [f"{PROJECT}/src/lib/secret-{number}" for number in range(count - 2)]
        policy = policy_file({"files": {"write": ["."], "deny": ["~/.ssh", *denied]}})
        table.row(f"cordon, {count:,} rules", in_sandbox("-p", policy))
    table.row("cordon, default and **/*.pem", in_sandbox("--deny", "**/*.pem"))


def guard(table):
    with Daemon() as daemon:
        own = pathlib.Path("/proc/self/cgroup").read_text().partition("0::")[2].strip()
        daemon.attach("guard", [own], default="allow", files={"deny": ["~/.ssh"]})
        table.row("under a guard", AS_DEV)
        table.row("cordon, default, under a guard", in_sandbox())


def crowd(table):
    resource.setrlimit(resource.RLIMIT_NOFILE, (65536, 65536))
    with waiting_sandboxes(SANDBOXES - 1):
        table.row(f"cordon, default, one of {SANDBOXES:,}", in_sandbox())


def main(chosen):
    begin("System calls")
    account_memory()
    make_tree(PROJECT, str(FILE.relative_to(PROJECT)))
    make_tree(pathlib.Path("/work"), str(FAR_FILE.relative_to("/work")))
    shutil.copy("/src/build/tests/cost", COST)
    shutil.copy(shutil.which("busybox"), "/run/busybox")
    table = Table()
    # The first two come before cordon's programs are loaded.
    for group in peers, floor, ours, rules, guard, crowd:
        if not chosen or group.__name__ in chosen:
            group(table)


if __name__ == "__main__":
    main(sys.argv[1:])
