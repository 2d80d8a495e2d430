"""Shows the run in tests/lib/demo_job.py. Runs in throw-away namespaces, or in a guest."""

import os
import subprocess
import sys

import internet
import sites
import demo_job
from backend import BACKEND
from forge import Forge
from harness import HOME, as_user


def say(text):
    print(f"\n\033[1m{text}\033[0m", flush=True)


def show(command):
    print(f"$ {command}", flush=True)
    subprocess.run(command, shell=True, check=True, cwd=demo_job.WORK, **as_user("dev"))


def main():
    say(f"Starting a git server and an npm registry on Linux {os.uname().release}, for the {BACKEND.name} back end...")
    internet.start()
    sites.start()
    with Forge() as forge, BACKEND.unprivileged_runs():
        repository = demo_job.prepare(forge)
        say("An ordinary user gives an agent this policy and this job:")
        show("cat ../agent.yaml ../job.sh")
        say("One of the project's dependencies has an install script that goes for the user's ssh key.")
        print(f"$ {demo_job.command()}", flush=True)
        demo_job.run()
        say("The audit log names the file, the host and the branch:")
        show("cordon log --verdict deny ../audit.jsonl | cut -c12- | grep -E 'ssh|evil|main' | uniq -f1")
        say("All that outlives the run:")
        print("on the server:", *demo_job.branches(repository), sep="\n  ")
        print("in the home:", *demo_job.files_left(), sep="\n  ")
        return "agent/fix: Fix the sum" not in demo_job.branches(repository) or not (HOME / "changes.patch").exists()


if __name__ == "__main__":
    sys.exit(main())
