"""`run` as its caller meets it: statuses, signals, the terminal, the log, and what is left after."""

import fcntl
import json
import os
import pty
import re
import select
import shlex
import signal
import struct
import subprocess
import termios
from errno import EACCES, ENOENT

import pytest

import calls
import isolation
from harness import (CORDON, Sandbox, execute, is_alive, leftovers, make_tree, read_events, run, run_command, sh,
                     wait_for)


def test_the_summarys_options_allow_what_was_refused(home, work):
    make_tree(home, ".netrc", "odd *'name\x1b/")
    make_tree(work, ".git/config")
    script = "cat ~/.netrc && touch .git/config \"$(echo ~/odd*)/new\""
    command, options = shlex.join(run_command()[:-1]), ""
    for _ in range(3):
        errors = execute("bash", "-c", f'{command} {options} -- sh -c "$0"', script, cwd=work).stderr
        assert "\x1b" not in errors
        options += " " + " ".join(re.findall(r"allow with (.*)", errors))
    assert errors == "" and (home / "odd *'name\x1b/new").exists()


@pytest.mark.parametrize("command, status", [
    (["sh", "-c", "exit 42"], 42), (["sh", "-c", "kill -TERM $$"], 143), (["/no/such"], 127),
    (["/etc/hosts"], 126)])
def test_exit_statuses(work, command, status):
    assert execute(*run_command(), *command, cwd=work).returncode == status


@pytest.mark.parametrize("options, message", [
    (["-p", "bad.yaml"], "bad.yaml:2:1: unknown key 'fils'; did you mean 'files'?"),
    (["-p", "slice.yaml"], "slice.yaml:2:19: attach is for the daemon's policies"),
    (["--allow", "https://example.com/x"], "--allow: 'https://example.com/x' is a URL"),
    (["--user", "nemo"], "no user 'nemo'"), (["--frob"], "unknown option '--frob'"),
    (["--audit", "/no/such/log"], "cannot open /no/such/log"),
    (["--audit", "planted"], "a symbolic link that a sandbox could have made")])
def test_bad_input_starts_nothing(work, options, message):
    make_tree(work, "planted -> /etc/victim")
    (work / "bad.yaml").write_text("version: 1\nfils: {}\n")
    (work / "slice.yaml").write_text("version: 1\nattach: {cgroups: a.slice}\n")
    result = execute(*run_command(*options), "touch", "started", cwd=work)
    assert result.returncode == 125 and message in result.stderr
    assert not (work / "started").exists() and not os.path.exists("/etc/victim")


@pytest.mark.needs("root_setup")
def test_what_the_command_inherits(work):
    rules = {"env": {"drop": ["*_TOKEN", "AWS_*"], "keep": ["SENTRY_TOKEN"], "set": {"CI": "1"}}}
    given = dict(os.environ, GH_TOKEN="a", AWS_REGION="b", SENTRY_TOKEN="c", CI="0", OTHER="d")
    with open("/etc/hosts") as extra:
        result = run("""cat; pwd; id -G; umask; ls /proc/self/fd | xargs
            echo "$GH_TOKEN,$AWS_REGION,$SENTRY_TOKEN,$CI,$OTHER,$HOME,$USER,$CORDON_SANDBOX" """,
                     policy=rules, cwd=work, env=given, input="in\n", pass_fds=[extra.fileno()], umask=0o27)
    groups = "1000" if isolation.differs("Checks by mode") else "1000 50"
    assert result.stdout.splitlines() == ["in", str(work), groups, "0027", "0 1 2 3",
                                          f",,c,1,d,/home/dev,dev,{result.events[0]['sandbox']}"]
    closed = sh(f"{CORDON} run -- sh -c 'test -e /proc/$$/fd/0 || echo closed' <&-", cwd=work)
    assert closed == "closed\n"


def start(script, work, audit=None):
    process = subprocess.Popen([*run_command(audit=audit), "bash", "-c", script], cwd=work,
                               text=True, stdout=subprocess.PIPE)
    return process, process.stdout.readline()


def test_signals_reach_the_command(work):
    process, _ = start("trap 'echo USR1' USR1; trap 'exit 9' TERM; echo; while :; do sleep 1 & wait; done", work)
    process.send_signal(signal.SIGUSR1)
    assert process.stdout.readline() == "USR1\n"
    process.terminate()
    assert process.wait(60) == 9


def test_a_command_that_stops_and_goes_on_by_itself(work):
    assert run("(while sleep 1; do kill -CONT $$; done) & kill -STOP $$; exit 3", cwd=work).returncode == 3


def test_terminal_and_job_control(work):
    master, slave = pty.openpty()
    shell = subprocess.Popen(["setsid", "-c", "bash", "--norc", "-i"], stdin=slave, stdout=slave,
                             stderr=slave, cwd=work, env={**os.environ, "PS1": "prompt>", "TERM": "dumb"})
    seen = ""

    def expect(text, typed=""):
        nonlocal seen
        os.write(master, typed.encode())
        while text not in seen:
            assert select.select([master], [], [], 60)[0], f"no {text!r} in {seen!r}"
            seen += os.read(master, 4096).decode()
        seen = seen.split(text, 1)[1]

    # No handler is used: Python puts off a signal that comes just before a read, and dash one just before an exec.
    terminal = "/dev/stderr" if isolation.differs("System calls") else "/dev/tty"
    (work / "job.py").write_text(f"""import os, signal, sys
signal.signal(signal.SIGINT, signal.SIG_DFL)
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGWINCH])
print("ready", file=open("{terminal}", "w"))
signal.sigwait([signal.SIGWINCH])
print(os.get_terminal_size()[0], "wide")
for line in sys.stdin: print(line.upper())""")
    expect("ready", f"{shlex.join(run_command())} python3 -S job.py\n")
    fcntl.ioctl(master, termios.TIOCSWINSZ, struct.pack("4H", 30, 123, 0, 0))
    expect("123 wide")
    expect("Stopped", "\x1a")
    expect("prompt>")
    expect("job.py", "fg\n")
    expect("AGAIN", "again\n")
    expect("prompt>", "\x03")
    expect("status 130", "echo status $?\n")
    expect("inner>", f"{shlex.join(run_command())} env PS1=$(echo inner)'>' bash --norc -i\n")
    expect("ready", "python3 -S job.py\n")
    expect("inner>", "\x03")
    expect("prompt>", "exit 5\n")
    expect("status 5", "echo status $?; exit\n")
    shell.wait(60)


def test_all_ends_with_the_command(work):
    result = run("setsid sleep 1000 >/dev/null 2>&1 & echo $!", cwd=work)
    assert not is_alive(int(result.stdout)) and leftovers() == []


def test_killing_run_ends_the_sandbox(work):
    process, pid = start("touch $TMPDIR/file; setsid sleep 1000 & echo $!; wait", work, work / "log")
    process.kill()
    process.wait()
    wait_for(lambda: leftovers() == [], "the watchdog to clear up")
    assert not is_alive(int(pid)) and read_events(work / "log")[-1]["op"] == "exit"
    assert os.listdir(work) == ["log"]


def test_runs_coexist(work):
    make_tree(work, "a/file", "b/file")
    with Sandbox({"files": {"deny": ["a"]}}, cwd=work) as first:
        with Sandbox({"files": {"deny": ["b"]}}, cwd=work) as second:
            second.refuses(lambda: calls.read("b/file"), ENOENT, op="read")
            first.allows(lambda: calls.read("b/file"))
            second.allows(lambda: calls.read("a/file"))
        first.refuses(lambda: calls.read("a/file"), ENOENT, op="read")
    together = [subprocess.Popen([*run_command("-q", "--deny", "a"), "cat", "a/file", "b/file"], cwd=work,
                                 text=True, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) for _ in range(8)]
    assert [process.communicate()[0] for process in together] == ["b/file"] * 8


def test_audit_mode(home, work):
    make_tree(home, ".netrc")
    result = run("cat ~/.netrc; touch ~/new", "--mode", "audit", cwd=work)
    assert result.stdout == ".netrc" and (home / "new").exists()
    assert {event["verdict"] for event in result.refusals} == {"would-deny"}
    assert "would have refused:\n  read /home/dev/.netrc" in result.stderr


def test_quiet(home, work):
    make_tree(home, ".netrc", ".pgpass")
    result = run("cat ~/.netrc ~/.pgpass 2>/dev/null", cwd=work,
                 policy={"include": ["default"], "quiet": ["~/.net*"]})
    assert len(result.refusals) == 2 and ".pgpass" in result.stderr and ".netrc" not in result.stderr
    assert run("cat ~/.netrc 2>/dev/null", "-q", cwd=work).stderr == ""


def test_odd_names_stay_text(work):
    name = b'/work/\xff"\n\x1b[2J\xc2\x9b\xe2\x80\xae'
    with Sandbox(cwd=work) as sandbox:
        event = sandbox.refuses(lambda: (calls.write(name), os.unlink(name)), EACCES, op="create")
        assert event["path"] == name.decode(errors="replace") and event["path_hex"] == name.hex()
        assert sandbox.audit.read_bytes().isascii()
    summary = execute(*run_command(), "sh", "-c", 'touch "$0" 2>/dev/null', os.fsdecode(name), cwd=work).stderr
    assert summary.count("\n") == 3 and summary.replace("\n", "").isprintable()


def test_a_full_disk_changes_no_verdict(home, work):
    make_tree(home, ".netrc")
    make_tree(work, "disk/")
    sh("mount -t tmpfs -o size=8k,mode=777 none disk; head -c 4096 /dev/zero >disk/filler", cwd=work)
    result = execute(*run_command("-q", audit="disk/log"), "bash", "-c", """
        for n in $(seq 60); do read -r text <~/.netrc; mkdir ~/$n; done 2>/dev/null; echo "[$text]"
        cordon why >/dev/null; sleep 1; rm disk/filler""", cwd=work)
    lines = (work / "disk/log").read_text().splitlines()
    sh("umount disk", cwd=work)
    unwritten = int(re.search(r"(\d+) events could not be written to disk/log: No space", result.stderr)[1])
    whole = [json.loads(line) for line in lines if line.endswith("}")]
    assert result.stdout == "[]\n" and len(lines) - len(whole) <= 1
    assert sum(event["count"] for event in whole if event["op"] == "lost") == unwritten


@pytest.mark.needs("root_caller")
def test_groups_that_cannot_be_listed_start_nothing(work):
    """glibc then leaves the list as it was, and an empty place in it is root's group."""
    preloaded = {**os.environ, "LD_PRELOAD": "/src/build/tests/starve.so"}
    fed, starved = (run("id -G", cwd=work, env={**preloaded, "STARVE": name}) for name in ("nothing", "getgrouplist"))
    assert fed.stdout == sh("id -G dev")
    assert (starved.returncode, starved.stdout) == (125, "") and "memory" in starved.stderr, starved
