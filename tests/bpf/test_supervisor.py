"""`run` as root with no daemon: what holds when it is killed, fails or falls behind."""

import os
import re
import signal
import subprocess
from errno import EACCES

import pytest

import calls
from harness import (Sandbox, as_user, is_alive, leftovers, make_tree, matches, read_events, refusals, run,
                     run_command, sh, wait_for)
from internet import FAR4


@pytest.mark.usefixtures("network")
def test_the_whole_job_under_sudo(home):
    make_tree(home, ".ssh/id_ed25519", "project/Makefile")
    (home / "project/Makefile").write_text("built: Makefile\n\tcp $< $@\n")
    result = subprocess.run(
        ["sudo", "cordon", "run", "--audit", "audit.jsonl", "--", "sh", "-c",
         f"make && cat ~/.ssh/id_ed25519; curl -sS http://{FAR4}/"],
        cwd=home / "project", text=True, capture_output=True, **as_user("dev"))
    assert result.returncode == 7 and (home / "project/built").stat().st_uid == 1000
    assert result.stderr.startswith("cat: /home/dev/.ssh/id_ed25519: No such file or directory\n")
    assert result.stderr.endswith(f"""cordon: refused:
  read /home/dev/.ssh/id_ed25519
      denied by credentials.yaml:5
      the safe way: `ssh: {{sign: [git], hosts: [HOST]}}` in a policy signs and logs in with your ssh-agent
      or, though the sandbox could copy the private key, allow with --except /home/dev/.ssh/id_ed25519
  connect {FAR4}:80
      allow with --allow {FAR4}:80
""")
    events = read_events(home / "project/audit.jsonl")
    assert (home / "project/audit.jsonl").stat().st_uid == 1000
    assert events[0]["op"] == "start" and matches(events[-1], dict(op="exit", status=7))
    key, connection = refusals(events)
    assert list(key) == ["v", "time", "sandbox", "policy", "verdict", "op", "path", "rule", "pid",
                         "ppid", "uid", "comm", "exe", "cgroup"]
    assert matches(key, dict(v=1, policy="default", rule="credentials.yaml:5", uid=1000, comm="cat",
                             exe="/usr/bin/cat", ppid=events[0]["pid"],
                             cgroup=f"/cordon-{key['sandbox']}/command"))
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z", key["time"])
    assert events[0]["time"] <= key["time"] <= events[-1]["time"]
    assert matches(connection, dict(op="connect", addr=FAR4, port=80, comm="curl"))
    assert any(matches(event, dict(verdict="allow", op="exec", path="/usr/bin/make")) for event in events)


def start(script, work, audit=None):
    process = subprocess.Popen([*run_command(audit=audit), "bash", "-c", script], cwd=work,
                               text=True, stdout=subprocess.PIPE)
    return process, process.stdout.readline()


def test_killing_all_of_cordon_leaves_the_sandbox_confined(home, work):
    make_tree(home, ".netrc")
    os.mkfifo(work / "go")
    process, pid = start("(read <go; cat ~/.netrc 2>&1; sleep 1000) & echo $!; wait", work)
    sh("pkill -STOP cordon; pkill -KILL cordon")
    process.wait()
    calls.write(work / "go", "\n")
    assert "No such file" in process.stdout.readline() and is_alive(int(pid))
    assert run("true", cwd=work).returncode == 0
    assert not is_alive(int(pid)) and leftovers() == []


@pytest.mark.parametrize("call, numbers", [("mkdir", range(6, 9)), ("bpf", range(5, 17, 2)),
                                           ("clone", range(1, 4))])
def test_a_kill_or_a_failure_during_start_up(home, work, call, numbers):
    make_tree(home, ".netrc")
    for number in numbers:
        for fault in "signal=KILL", "error=ENOMEM":
            result = subprocess.run(
                ["strace", "-o", "/dev/null", "-e", f"trace={call}", "-e", f"inject={call}:{fault}:when={number}",
                 *run_command(), "cat", home / ".netrc"], cwd=work, text=True, capture_output=True)
            assert result.stdout == "" and result.returncode in (125, 1, -9), result
    assert run("true", cwd=work).returncode == 0
    wait_for(lambda: leftovers() == [], "the sweep")


def flood(attempts):
    for _ in range(attempts):
        calls.libc.mkdir(b"/work/flood", 0)


def test_lost_events_are_counted_and_change_no_verdict(work):
    with Sandbox(cwd=work) as sandbox, Sandbox(cwd=work) as neighbour:
        sandbox.process.send_signal(signal.SIGSTOP)
        sandbox.call(lambda: flood(12000))
        neighbour.refuses(lambda: (os.mkdir("/work/flood"), os.rmdir("/work/flood")), EACCES)
        sandbox.process.send_signal(signal.SIGCONT)
    counts = {op: sum(event.get("count", 1) for event in read_events(sandbox.audit)
                      if event["op"] == op and "mark" not in event.get("path", "")) for op in ["create", "lost"]}
    assert counts["lost"] > 0 and counts["create"] + counts["lost"] == 12000
