"""Tells the story in tests/guest/story.py. Runs inside a throw-away guest."""

import os
import subprocess
import sys

import internet
import sites
import story
from daemons import Daemon
from forge import Forge
from harness import HOME, as_user


def say(text):
    print(f"\n\033[1m{text}\033[0m", flush=True)


def show(command):
    print(f"$ {command}", flush=True)
    subprocess.run(command, shell=True, check=True, cwd=story.WORK, **as_user("dev"))


def main():
    say(f"Starting cordon's daemon, a git server and an npm registry on Linux {os.uname().release}...")
    internet.start()
    sites.start()
    with Forge() as forge, Daemon():
        repository = story.prepare(forge)
        say("An ordinary user gives an agent this policy and this job:")
        show("cat ../agent.yaml ../job.sh")
        say("One of the project's dependencies has an install script that goes for the user's ssh key.")
        print(f"$ {story.COMMAND}", flush=True)
        story.play()
        say("The audit log names the file, the host and the branch:")
        show("cordon log --verdict deny ../audit.jsonl | cut -c12- | grep -E 'ssh|evil|main' | uniq -f1")
        say("All that outlives the run:")
        print("on the server:", *story.branches(repository), sep="\n  ")
        print("in the home:", *story.files_left(), sep="\n  ")
        return "agent/fix: Fix the sum" not in story.branches(repository) or not (HOME / "changes.patch").exists()


if __name__ == "__main__":
    sys.exit(main())
