"""Real work, as the CPU time of all its processes, cordon's own among them. A guest counts instructions.

Each sandbox is new, so it meets each directory for the first time. Starting it is taken off. With
arguments, only the jobs that they name are run.
"""

import random
import resource
import statistics
import subprocess
import sys

from bench import PROJECT, begin, is_guest, proven
from harness import CORDON, as_user, cordon, sh
from syscalls import AS_DEV, account_memory

FILES, PER_DIRECTORY = 50000, 10
ENVIRONMENT = {**as_user("dev")["env"], "PATH": "/usr/bin:/usr/sbin"}
WITHOUT_STDERR = ["sh", "-c", 'exec "$@" 2>/dev/null', "sh"]


def make_tree(root):
    """Ten files to a directory, five to eight names from the project."""
    chance = random.Random(1)
    text = "".join(f"static int value_{number} = {number} * 2; /* some line of a program */\n" for number in range(60))
    for number in range(FILES // PER_DIRECTORY):
        directory = root.joinpath(*[f"part{digit}" for digit in f"{number:04}"], *["src"] * chance.randrange(4))
        directory.mkdir(parents=True)
        for name in range(PER_DIRECTORY):
            (directory / f"{chance.choice('abcdefghimnprst')}module{name}.c").write_text(text)
    # git rereads a file that is no older than its index.
    sh("chown -R dev:dev .; sleep 2", cwd=root)
    sh("git init -q; git add -A; git -c gc.auto=0 commit -qm all", cwd=root, **as_user("dev"))


def make_sources(root):
    sh(f"cp -r /src/userspace /src/bpf {root}; chown -R dev:dev {root}")
    (root / "Makefile").write_text("CFLAGS = -O0 -D_GNU_SOURCE -iquote userspace -iquote bpf/include\n"
                                   "all: $(patsubst %.c,%.o,$(wildcard userspace/base/*.c))\n\tar rcs base.a $^\n")


def make_package(root):
    sh(f"cp -r /src/build/peers/package*.json /src/build/peers/cache {root}; chown -R dev:dev {root}")


# The directory, what fills it, the work, and what undoes that.
JOBS = {
    "git status": ("tree", make_tree, 'test -z "$(git status --short)"', ":"),
    "search": ("tree", make_tree, "{ rg -l not_in_any_file .; test $? = 1; }", ":"),
    "C build": ("sources", make_sources, "make -s", "rm -f base.a userspace/base/*.o"),
    "npm ci": ("package", make_package, "npm ci --offline --silent --ignore-scripts --no-audit --no-update-notifier "
               "--cache cache",
               "rm -rf node_modules"),
}


def cpu_seconds(line, folder):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(line, cwd=folder, env=ENVIRONMENT, check=True, stdin=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def measure(job, wrapper, confined):
    name, _, work, undo = JOBS[job]
    folder, seen = PROJECT / name, []
    for _ in range(1 if is_guest() else 9):
        sh(undo, cwd=folder)
        empty, full = (cpu_seconds([*wrapper, "sh", "-c", proven(script, confined)], folder) for script in (":", work))
        seen.append(full - empty)
    return statistics.median(seen)


def main(jobs):
    begin("Real work")
    account_memory()
    for job in jobs:
        folder, fill = PROJECT / JOBS[job][0], JOBS[job][1]
        if not folder.exists():
            folder.mkdir()
            fill(folder)
        measure(job, AS_DEV, False)  # fills the kernel's caches

    landlock = ["/src/build/tests/cost", "--landlock", PROJECT, "/tmp", "/dev", "--", "/usr", "/etc", "/proc", "/sys"]
    base = {job: measure(job, AS_DEV, False) for job in jobs}
    print(f"{'':34}", *[f"{job:>12}" for job in jobs])
    print(f"{'nothing, in ms':34}", *[f"{seconds * 1000:12,.0f}" for seconds in base.values()], flush=True)
    for name, wrapper, confined in [
            ("Landlock", [*AS_DEV, *landlock, "--"], True),
            ("empty programs on cordon's hooks", ["/src/build/tests/idle", "/src/build/cordon.bpf.o", *AS_DEV], False),
            ("cordon, default", [CORDON, "run", "-q", "--user", "dev", "--"], True),
            ("the same with a summary", [*WITHOUT_STDERR, CORDON, "run", "--user", "dev", "--"], True)]:
        assert wrapper[0] != CORDON or cordon("doctor", "--backend", "bpf").returncode == 0
        print(f"{name:34}", *[f"{measure(job, wrapper, confined) / base[job] - 1:+12.1%}" for job in jobs], flush=True)


if __name__ == "__main__":
    main([job for job in JOBS if not sys.argv[1:] or job.split()[0] in sys.argv[1:]])
