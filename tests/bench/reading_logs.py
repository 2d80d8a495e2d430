"""Reads an audit file of 1 GB with `cordon log`, beside grep, on this host. The file is in the page cache."""

import json
import pathlib
import random
import resource
import subprocess
import sys
import tempfile
import time

SIZE, USERS, TARGETS, WEEK = 10**9, 200, 500, 7 * 86400


def write_week(path):
    """A fifth of the events are refusals, and one in a hundred has a name that is not ASCII."""
    choose, written = random.Random(1).randrange, 0
    with open(path, "w") as out:
        while written < SIZE:
            when = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(1798000000 + WEEK * written // SIZE))
            events = []
            for number in range(100):
                uid, refused = 1000 + choose(USERS), number % 5 == 0
                events.append({
                    "v": 1, "time": f"{when}.{number:06}Z", "sandbox": "agents", "policy": "agents",
                    "verdict": "would-deny" if refused else "allow", "op": "write" if refused else "exec",
                    "path": f"/srv/data/{'set' if number else 'sét'}-{choose(TARGETS)}/index.db",
                    "rule": "builtin:unlisted", "pid": choose(1 << 22), "ppid": 1, "uid": uid, "comm": "python3",
                    "exe": "/usr/bin/python3.11", "cgroup": f"/agents.slice/bot-{uid}.service"})
            written += out.write("".join(json.dumps(event, separators=(",", ":")) + "\n" for event in events))


def cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main(cordon):
    with tempfile.TemporaryDirectory(dir=pathlib.Path(cordon).parent) as scratch:
        path = f"{scratch}/audit.jsonl"
        write_week(path)
        for command in (["grep", "-c", "would-deny"], [cordon, "log", "--summary"], [cordon, "log", "--propose"],
                        [cordon, "log", "--user", "1007"]):
            before, started = cpu_seconds(), time.monotonic()
            subprocess.run([*command, path], check=True, stdout=subprocess.PIPE)
            print(f"{' '.join(command)}: {cpu_seconds() - before:.1f} s of CPU, {time.monotonic() - started:.1f} s")


if __name__ == "__main__":
    main(sys.argv[1])
