"""What a system call costs under cordon and its peers, in instructions. Runs in a guest with -icount."""

import json
import os
import pathlib
import subprocess

from harness import CORDON, HOME, as_user, cordon, plant, policy_file

COST = "/run/cost"
PROJECT = HOME / "project"
FILE = "src/lib/util/file.c"  # seven names from the root


def measure(name, wrapper, base=None, confined=True):
    """A key that cannot be read proves the sandbox on, in the very process that measures."""
    script = f"key=$(cat ~/.ssh/key 2>&1); echo $?; exec {COST} {PROJECT / FILE}"
    status, text = subprocess.run([*wrapper, "sh", "-c", script], cwd=PROJECT, check=True, text=True,
                                  stdout=subprocess.PIPE, **({} if wrapper[0] == CORDON else as_user("dev"))
                                  ).stdout.split("\n", 1)
    assert (status != "0") == confined, name
    costs = json.loads(text)
    print(f"{name:34}", *[f"{cost - base[key]:+9,} {cost / base[key] - 1:+6.1%}" if base else f"{cost:16,}"
                          for key, cost in costs.items()], flush=True)
    return costs


def in_sandbox(*options):
    return [CORDON, "run", "-q", "--user", "dev", *map(str, options), "--"]


def with_rules(count):
    denied = [f"{PROJECT}/src/lib/secret-{number}" for number in range(count - 2)]
    return in_sandbox("-p", policy_file({"files": {"write": ["."], "deny": ["~/.ssh", *denied]}}))


def main():
    plant(HOME, ".ssh/key", f"project/{FILE}")
    pathlib.Path(COST).write_bytes(pathlib.Path("/src/build/tests/cost").read_bytes())
    os.chmod(COST, 0o755)
    print(f"{'Linux ' + os.uname().release:34}",
          *[f"{name:>16}" for name in ("open+close", "stat", "connect", "fork+exec")])
    base = measure("nothing", ["env"], confined=False)
    measure("Landlock", [COST, "--landlock", PROJECT, "/usr", "/etc", "/run", "--"], base)
    measure("bubblewrap", ["bwrap", "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev",
                           "--tmpfs", HOME / ".ssh"],
            base)
    assert cordon("doctor").returncode == 0
    measure("cordon, default", in_sandbox(), base)
    measure("cordon, 10 rules", with_rules(10), base)
    measure("cordon, 10,000 rules", with_rules(10000), base)
    with subprocess.Popen([*in_sandbox(), "sh", "-c", "echo; cat"], cwd=PROJECT, stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as other:
        assert other.stdout.readline()
        measure("outside, while a sandbox exists", ["env"], base, confined=False)


if __name__ == "__main__":
    main()
