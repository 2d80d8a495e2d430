"""`start`, `exec`, names and --result."""

import fcntl
import json
import os
import pty
import re
import select
import signal
import struct
import subprocess
import sys
import termios

import pytest

import calls
import isolation
from harness import CORDON, Sandbox, as_user, execute, is_alive, make_tree, sh, wait_for
from lasting import Lasting, wait_until_all_have_gone


@pytest.fixture
def sandbox(dev, work):
    return dev.start(cwd=work)


def test_commands_share_a_sandbox_and_all_its_confinement(owner, home, work):
    make_tree(home, ".ssh/id_ed25519")
    secret = home / ".ssh/id_ed25519"
    sandbox = owner.start("--name", "box", cwd=work)
    background = int(sandbox.sh("echo kept >$TMPDIR/file; sleep 1000 & echo $!"))
    assert sandbox.sh(f"cat $TMPDIR/file; kill -0 {background}; echo $CORDON_SANDBOX $PWD; id -un") == (
        f"kept\n{sandbox.id} {work}\ndev\n")
    script = f"cat {secret}; touch {home}/new; kill -0 {os.getpid()}; exit 7"
    result = owner("exec", "box", "--result", work / "result", "--", "sh", "-c", script)
    assert result.returncode == 7 and "No such file" in result.stderr and "Permission denied" in result.stderr
    assert f"cordon: refused:\n  read {secret}\n" in result.stderr
    written = json.loads((work / "result").read_text())
    assert (written["status"], written["sandbox"], written["usage"]["peak_memory_bytes"] > 0) == (7, sandbox.id, True)
    read, create = written["refusals"][:2]
    assert (read["v"], read["op"], read["path"], "remedy" in read) == (1, "read", str(secret), False)
    assert (create["op"], create["verdict"], create["remedy"]["arguments"][0]) == ("create", "deny", "--write")
    assert any(event.get("path") == str(secret) for event in sandbox.events())
    assert sh(f"cat {secret}; touch {home}/new", **as_user("dev")) == ".ssh/id_ed25519"
    assert owner("stop", "box").returncode == 0 and not is_alive(background)
    wait_until_all_have_gone()


def test_exec_enters_a_run(owner, caller, work):
    confinement = "cat /proc/$P/cgroup; readlink /proc/$P/ns/*; grep -E '^(Seccomp|NoNew|Cap|Uid)' /proc/$P/status"
    if isolation.differs("System calls"):  # gVisor gives the user namespace a new number at each look
        confinement = confinement.replace("ns/*", "ns/* | grep -v user")
    with Sandbox(None, "--name", "running", "--env", "GIVEN=1", cwd=work, caller=caller) as run:
        entered, seen = Lasting(owner, "running"), f"P={run.pid}; {confinement}; echo 1"
        assert entered.sh(f"P=self; {confinement}; echo $GIVEN") == (
            run.call(lambda: subprocess.getoutput(seen) + "\n") if isolation.differs("Processes") else sh(seen))
        assert run.errno(lambda: os.wait()) == 10  # ECHILD: the spawner is no child of the command's
        entry = owner.status()[run.id]
        assert (entry["name"], entry["directory"]) == ("running", str(work))
        assert entry["command"].startswith("/usr/bin/python3 -S -c 'import remote")
        waiting = entered.popen("echo; sleep 1000")
        waiting.stdout.readline()
    assert waiting.wait(60) == 137


@pytest.mark.long
def test_statuses(sandbox, work):
    make_tree(work, "plain")
    for command, status in (["missing"], 127), (["./plain"], 126), (["sh", "-c", "kill -USR1 $$"], 138), (["true"], 0):
        assert sandbox("exec", "--", *command).returncode == status
    assert sandbox("exec", "echo", "--time", "x").stdout == "--time x\n"
    for options, message in ((["--cwd", "absent"], "cannot enter absent"), (["--time", "soon"], "no duration"),
                             (["--env", "=x"], "no name for a variable"), (["--allow", "x"], "unknown option"),
                             (["--result", "/absent/file"], "cannot write the result")):
        result = sandbox.exec("touch started", *options)
        assert (result.returncode, message in result.stderr) == (125, True), result.stderr
    assert sandbox("exec").returncode == 125 and not (work / "started").exists()


@pytest.mark.long
def test_directory_and_variables(dev, work):
    make_tree(work, "project/sub/")
    environment = {**dev.process["env"], "FIRST": "1", "MY_TOKEN": "secret", "OTHER_TOKEN": "secret"}
    sandbox = dev.start("--cwd", "project", "--env", "SET=a b", "--env", "MY_TOKEN", cwd=work, env=environment)
    assert sandbox.sh("echo $PWD $FIRST $SET $MY_TOKEN ${OTHER_TOKEN-none} ${LATER-none}",
                      env={**environment, "LATER": "2"}) == f"{work}/project 1 a b secret none none\n"
    assert sandbox.sh("echo $PWD $SET $LATER; umask", "--cwd", "sub", "--env", "SET=c", "--env", "LATER", umask=0o27,
                      env={**environment, "LATER": "2"}) == f"{work}/project/sub c 2\n0027\n"


@pytest.mark.long
def test_the_result_of_a_run(dev, home, work):
    make_tree(work, "project/", "victim")
    script = f"touch {home}/a {home}/a; ln -s ../victim result; exit 3"
    dev("run", *dev.options(), "--cwd", "project", "--result", "project/result", "--", "sh", "-c", script, cwd=work)
    written = json.loads((work / "project/result").read_text())
    assert (work / "victim").read_text() == "victim" and written["status"] == 3 and not written["timed_out"]
    assert [(each["path"], each["count"]) for each in written["refusals"]] == [(f"{home}/a", 2)]
    remedy = written["refusals"][0]["remedy"]["arguments"]
    assert dev("run", *dev.options(), *remedy, "--", "touch", home / "a", cwd=work).returncode == 0


@pytest.mark.long
def test_each_result_has_its_own_refusals(sandbox, home):
    for name in "first", "second":
        result = json.loads(sandbox.exec(f"touch {home}/{name}", "--result", "/dev/stdout").stdout)
        assert [each["path"] for each in result["refusals"]] == [f"{home}/{name}"]
    result = json.loads(sandbox.exec(f"touch {home}/{{1..300}}", "--result", "/dev/stdout").stdout)
    assert (len(result["refusals"]), result["refusals_omitted"]) == (256, 44)


@pytest.mark.long
def test_streams(sandbox, work):
    def shell(script):
        return sh(f'x() {{ {CORDON} exec {sandbox.id} -- sh -c "$1"; }}; {script}', cwd="/work", **as_user("dev"))

    data = os.urandom(3 << 20)
    assert sandbox.popen("cat", text=False).communicate(data)[0] == data
    if not isolation.differs("Streams"):
        assert shell("printf 'a\\nb\\n' | { x true; x 'read line; echo got $line'; cat; }") == "got a\nb\n"
    assert shell("x 'echo 1; echo 2 >/dev/stderr; echo 3 >/dev/stdout' 2>&1") == "1\n2\n3\n"
    assert shell("x yes | head -1; echo ${PIPESTATUS[0]}") == "y\n141\n"
    assert shell("x 'ls /proc/$$/fd' <&- 7</dev/null") == "1\n2\n"
    assert shell("x 'echo lost' 2>&1 >/dev/full || echo $?").endswith("No space left on device\n1\n")
    # The sandbox cannot write to the caller's pipe, for whatever reads it next.
    assert shell("echo a | { x 'read line; echo planted >/dev/stdin'; cat; }") == ""


@pytest.mark.long
def test_a_background_process_goes_on_printing(sandbox, work):
    assert sandbox.sh("(until [ -e go ]; do sleep 0.01; done; seq 99999 && touch done) & echo early") == "early\n"
    (work / "go").touch()
    wait_for((work / "done").exists, "the background process")


def test_a_caller_that_dies_takes_only_its_own_command(sandbox):
    script = "setsid sleep 1000 & echo $$ $!; cat"
    killed, terminated, other = callers = [sandbox.popen(script) for _ in range(3)]
    pids = [each.stdout.readline().split() for each in callers]
    killed.kill()
    terminated.terminate()
    assert terminated.wait(60) == 143
    wait_for(lambda: set(map(sandbox.state, pids[0] + pids[1])) == {"Z"}, "the commands to end")
    assert "Z" not in map(sandbox.state, pids[2])
    assert other.communicate("alive")[0] == "alive" and other.returncode == 0


@pytest.mark.long
def test_signals(sandbox):
    caller = sandbox.popen("trap 'echo caught' USR1; echo $$; while :; do read || sleep 0.01; done", process_group=0)
    pid = int(caller.stdout.readline())
    caller.send_signal(signal.SIGTSTP)
    assert os.WSTOPSIG(os.waitpid(caller.pid, os.WUNTRACED)[1]) == signal.SIGTSTP and sandbox.state(pid) == "T"
    caller.send_signal(signal.SIGCONT)
    wait_for(lambda: sandbox.state(pid) != "T", "the command to go on")
    caller.stdin.close()
    caller.send_signal(signal.SIGUSR1)
    assert caller.stdout.readline() == "caught\n"
    sandbox.sh(f"kill -STOP {pid}")
    os.waitpid(caller.pid, os.WUNTRACED)
    sandbox.sh(f"kill -KILL {pid}")
    assert caller.wait(60) == 137


@pytest.mark.long
@pytest.mark.parametrize("script", ["sleep 1000", "kill -STOP $$"])
def test_the_time_limit_of_a_command(sandbox, script):
    result = sandbox.exec(f"setsid sleep 1000 & echo $!; {script}", "--time", f"{1 + isolation.START_SECONDS}s",
                          "--result", "/dev/stdout")
    pid, written = result.stdout.splitlines()
    assert result.returncode == 124 and json.loads(written)["timed_out"] and sandbox.sh("echo on") == "on\n"
    wait_for(lambda: sandbox.state(pid) == "Z", "what the command had started")


@pytest.mark.long
def test_a_sandbox_ends_at_its_time_limit_and_with_its_owner(dev, work):
    program = subprocess.Popen(["sleep", "1000"])
    timed, owned = dev.start("--time", "1s", cwd=work), dev.start("--while-pid", program.pid, cwd=work)
    wait_for(lambda: timed.id not in dev.status(), "the time limit")
    assert owned.sh("echo on") == "on\n"
    program.kill()
    program.wait()
    wait_until_all_have_gone()
    result = owned.exec("true")
    assert result.returncode == 125 and f"there is no sandbox '{owned.id}'" in result.stderr


@pytest.mark.long
def test_stop_tells_what_was_left_for_git(owner, work):
    sh("git init -q", cwd=work, **as_user("dev"))
    sandbox = owner.start(cwd=work)
    sandbox.sh("git init -q made; touch ~/refused || true")
    result = sandbox("stop")
    assert result.returncode == 0 and f"made the repository {work}/made," in result.stderr
    assert "refused" not in result.stderr and owner.start(cwd=work)("stop").stderr == ""


def test_names(dev, home, work):
    sandbox = dev.start("--name", "one", cwd=work)
    for name, message in ("one", "is in use"), ("abc123", "looks like an id"), ("a/b", "cannot be a name"):
        result = dev("start", *dev.options(), "--name", name, cwd=work)
        assert (result.returncode, result.stdout, message in result.stderr) == (125, "", True), result.stderr
    assert list(dev.status()) == [sandbox.id] and f" one          {work}" in dev("status").stdout
    assert dev("grant", "one", "--write", home / "file").returncode == 0
    sandbox.sh(f"touch {home}/file")
    assert sandbox.id in dev("log", "--sandbox", "one", sandbox.audit).stdout
    assert "there is no sandbox 'two'" in dev("stop", "two").stderr
    for _ in range(3):
        assert dev("stop", "one").returncode == 0
        started = json.loads(dev("start", *dev.options(), "--name", "one", "--json", cwd=work).stdout)
        dev.started.append(started["id"])
        assert (started["name"], started["directory"]) == ("one", str(work))


def test_only_the_owner_enters_and_only_from_outside(dev, work):
    target = dev.start(cwd=work)
    neighbour = dev.start("--socket", f"@cordon/{target.id}", cwd=work)
    enter = f"{CORDON} exec {target.id} -- touch entered"
    assert "entered only from outside" in target.exec(enter).stderr
    result = neighbour.exec(enter)
    assert result.returncode == 125
    assert re.search("entered only from outside|Permission denied", result.stderr) or isolation.differs("Host sockets")
    assert "another user's" in execute("sh", "-c", enter, cwd="/", **as_user("other")).stderr
    assert not (work / "entered").exists()
    sh(enter, **as_user("dev"))
    assert (work / "entered").exists()


IMPOSTOR = """
import os, socket, struct
server = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
try:
    server.bind("\\0cordon/name/1000/fake")
except OSError:  # a back end may keep such names from the sandbox
    print("\\n0")
    raise SystemExit
server.listen()
print(flush=True)
client = server.accept()[0]
client.recv(9999)
ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
socket.send_fds(client, [struct.pack("IiQ", 0, 0, 0) + b"{}\\0"], [os.pidfd_open(os.getpid()), theirs.fileno()])
theirs.close()
print(len(socket.recv_fds(ours, 999, 9)[1]))
"""


@pytest.mark.long
def test_nothing_inside_can_pose_as_a_sandbox(dev, sandbox):
    def descriptors_gained(impostor):
        impostor.stdout.readline()
        result = dev("exec", "fake", "--", "true")
        return int(impostor.stdout.read()), bool(re.search("is in a sandbox itself|there is no sandbox", result.stderr))

    assert descriptors_gained(dev.popen("exec", sandbox.id, "--", sys.executable, "-c", IMPOSTOR)) == (0, True)
    control = subprocess.Popen([sys.executable, "-c", IMPOSTOR], stdout=subprocess.PIPE, **as_user("dev"))
    assert descriptors_gained(control) == (4, False)


@pytest.mark.long
def test_the_spawner_knows_no_secret(dev, work):
    policy = {"include": ["default"], "credentials": [
        {"name": "api", "from": {"env": "API"}, "hosts": ["api.example.com"], "header": "X-Key: {secret}"}]}
    environment = {**dev.process["env"], "API": "real-secret-1", "MY_TOKEN": "real-secret-2", "SEEN": "no-secret"}
    with Sandbox(policy, cwd=work, caller="dev", env=environment) as run:
        pid = int(wait_for(lambda: execute("pgrep", "-r", "S", "cordon-spawner").stdout, "the spawner"))
        with open(f"/proc/{pid}/mem", "rb", 0) as memory:
            spans = [[int(each, 16) for each in line.split()[0].split("-")]
                     for line in calls.read(f"/proc/{pid}/maps").splitlines() if " rw" in line]
            content = b"".join(os.pread(memory.fileno(), end - start, start) for start, end in spans)
        assert b"no-secret" in content and b"real-secret" not in content
        assert sorted(os.readlink(f"/proc/{pid}/fd/{fd}")[:7] for fd in os.listdir(f"/proc/{pid}/fd")) == [
            *["/dev/nu"] * 3, "socket:"]
        result = Lasting(dev, run.id).exec("echo $API", "--env", "API", env=environment)
        assert (result.returncode, result.stdout) == (125, "") and "holds a credential" in result.stderr


@pytest.mark.long
def test_a_policy_that_reads_little(dev, work):
    policy = {"files": {"read": ["/usr", "/etc"]}}
    assert dev.start(cwd=work, policy=policy).sh("echo in") == "in\n"
    result = dev("start", *dev.options(), "--deny", os.path.dirname(CORDON), cwd=work)
    assert result.returncode == 125 and "which starts the commands" in result.stderr
    if not isolation.differs("Limits"):
        with Sandbox(None, "--pids", "8", cwd=work, caller="dev") as run:
            assert "cannot be entered" in Lasting(dev, run.id).exec("true").stderr


@pytest.mark.long
def test_signals_inside_do_not_end_the_spawner(sandbox):
    sandbox.sh("pkill cordon-spawner; pkill -STOP -o cordon-spawner")
    assert sandbox.sh("echo on") == "on\n"


class Shell:
    """An interactive bash of dev's on a terminal."""

    def __init__(self, sandbox):
        self.master, self.terminal = pty.openpty()
        os.fchown(self.terminal, 1000, -1)
        self.resize(24, 80)
        self.seen = ""
        process = as_user("dev")
        process["env"].update(PS1="outer> ", X=f"{CORDON} exec {sandbox.id} --", TERM="dumb", HISTFILE="")
        self.process = subprocess.Popen(["setsid", "-wc", "bash", "--norc"], stdin=self.terminal, stdout=self.terminal,
                                        stderr=self.terminal, cwd="/", **process)
        self.expect("outer> ")

    def resize(self, rows, columns):
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def expect(self, text):
        while text not in self.seen:
            assert select.select([self.master], [], [], 60)[0], f"no {text!r} in {self.seen!r}"
            self.seen += os.read(self.master, 9999).decode()
        before, _, self.seen = self.seen.partition(text)
        return before

    def type(self, keys, *expected):
        os.write(self.master, keys.encode())
        return [self.expect(text) for text in expected]


@pytest.fixture
def shell(sandbox):
    shell = Shell(sandbox)
    yield shell
    os.close(shell.master)
    os.close(shell.terminal)
    shell.process.wait(60)


def test_a_terminal_with_job_control(shell):
    shell.type("before=$(stty -g); $X env PS1=in'ner> ' bash --norc\n", "inner> ")
    if not isolation.differs("Processes"):
        assert os.ttyname(shell.terminal) not in shell.type("ls -l /proc/{$$,$PPID}/fd >/dev/tty\n", "inner> ")[0]
    shell.resize(30, 100)
    # gVisor drops a stop signal that comes during an exec, so the job makes none once it has printed.
    shell.type("until [ \"$(stty size)\" = '30 100' ]; do :; done; sh -c 'echo $((6*7)); read x'\n", "42\r\n")
    shell.type("\x1a", "Stopped", "inner> ")
    shell.type("kill -9 %1; exec sh -c 'exit 5'\n", "outer> ")
    shell.type("echo status $? $([ $(stty -g) = $before ] && echo restored)\n", "status 5 restored\r\n")


@pytest.mark.long
def test_the_callers_job_control(shell):
    shell.type("$X sh -c 'echo $((6*7)); exec sed s/w/W/'\n", "42\r\n")
    shell.type("\x1a", "Stopped", "outer> ")
    shell.type("set -b; bg\n", "Stopped")
    shell.type("fg\n", "s/w/W/'\r\n")
    # Both terminals may echo the word, so only a changed one shows that the command runs again.
    shell.type("word\n", "Word")
    shell.type("\x03", "outer> ")
    shell.type("echo status $?\n", "status 130\r\n")
    shell.type("sh -c 'while :; do $X sh -c \"echo \\$((6*7)); exec cat\"; done'\n", "42\r\n")
    shell.type("\x03", "outer> ")


@pytest.mark.long
def test_a_terminal_in_a_pipeline(shell, work):
    # A child of dash's loses a SIGINT that comes before its exec, so the child itself says when it runs.
    shell.type("$X sh -c 'sh -c \"echo $((6*7)) >&2; exec sleep 1000\"; exit' | "
               "sh -c 'read x </dev/tty; echo next got $x; cat'\n", "42\r\n")
    shell.type("keys\n", "next got keys")
    shell.type("\x03", "outer> ")
    shell.type("echo in | $X sh -c 'echo $((6*7)); read x </dev/tty; cat; echo got $x'\n", "42\r\n")
    shell.type("keys\n", "in\r\ngot keys\r\n", "outer> ")
    shell.type("$X sh -c '(until [ -e go ]; do sleep 0.01; done; seq 99999 && touch done) &'\n", "outer> ")
    (work / "go").touch()
    wait_for((work / "done").exists, "the background process")
