"""`ask`, by a program and by `cordon watch`. The latter runs in tmux, and the tests read its screen."""

import json
import re
import socket
import subprocess
import time
from errno import ECONNRESET

import pytest

import calls
import internet
import isolation
import sites
from backend import BACKEND
from harness import Sandbox, make_tree, matches, policy_file, temporary_path, wait_for
from internet import ECHO
from projects import as_dev, dev, inside, outside, popen, repository, works


@pytest.fixture
def project(unprivileged_runs, work, home, servers):
    make_tree(home, "notes/n.txt", ".ssh/id_ed25519")
    return repository(make_tree(work / "app"), {"README": "x"})


def asking(home, verdict, timeout="60s", **more):
    """A policy whose program notes each event in ~/asked, and then runs `verdict`."""
    (make_tree(home, "bin/ask") / "bin/ask").write_text(f"#!/bin/sh\ntee -a ~/asked | {verdict}\n")
    (home / "bin/ask").chmod(0o755)
    return policy_file({"include": "default", "ask": {"command": ["~/bin/ask"], "timeout": timeout}, **more})


def asked(home):
    return [json.loads(line) for line in (home / "asked").read_text().splitlines()] if (home / "asked").exists() else []


def test_a_program_allows_one_name_and_refuses_another(project, home):
    policy = asking(home, "grep -q web.test", network={"deny": "wild.test"})
    result = inside("for name in web web evil evil wild; do curl -sS $name.test || echo ' no'; done", project,
                    "-p", policy)
    assert result.stdout == "web.testweb.test no\n no\n no\n"
    first, second = asked(home)
    assert matches(first, dict(host="web.test", port=80, comm="curl")) and second["host"] == "evil.test"
    assert first["remedy"]["option"] == "--allow web.test" and first["directory"] == str(project)
    assert [event["detail"] for event in result.events if event["op"] == "grant"] == ["--allow web.test"]
    assert {(event["op"], event["host"]) for event in result.refusals if "host" in event} == {
        ("connect", "evil.test"), ("resolve", "wild.test")}
    assert outside("curl -sS evil.test wild.test", project) == "evil.testwild.test"


FIFTY = f"""import concurrent.futures, socket
def echo(_):
    try:
        with socket.create_connection(("echo.test", {ECHO})) as connection:
            connection.send(b"x")
            return connection.recv(1) == b"x"
    except ConnectionError:
        return False
print(sum(concurrent.futures.ThreadPoolExecutor(50).map(echo, range(50))))"""


@pytest.mark.long
@pytest.mark.parametrize("status, through", [(0, 50), (1, 0)])
def test_fifty_connections_to_one_name_are_one_question(project, home, status, through):
    result = inside('python3 -Sc "$FIFTY"', project, "-p", asking(home, f"(cat; sleep 0.3; exit {status})"),
                    FIFTY=FIFTY)
    assert int(result.stdout) == through
    assert [event["remedy"]["option"] for event in asked(home)] == [f"--allow echo.test:{ECHO}"]


@pytest.mark.long
@pytest.mark.parametrize("verdict", ["(cat; exec sleep 987)", "(cat; kill -KILL $$)"])
def test_no_answer_refuses_and_nothing_leaves(project, home, verdict):
    with Sandbox(None, "-p", asking(home, verdict, "4s"), cwd=project, caller="dev") as sandbox:
        with sites.Capture() as capture:
            assert sandbox.errno(lambda: calls.echo("echo.test", ECHO)) == ECONNRESET
        sandbox.logs(verdict="deny", op="connect", host="echo.test", port=ECHO, rule="builtin:unlisted")
        assert capture.lines == [] and len(asked(home)) == 1
        wait_for(lambda: subprocess.run(["pgrep", "-xf", "sleep 987"]).returncode, "the program's end")
        sandbox.control(lambda: calls.echo("echo.test", ECHO))


@pytest.mark.long
def test_a_yes_opens_no_more_than_the_name(project, home):
    with Sandbox(None, "-p", asking(home, "cat", quiet="wild.test"), cwd=project, caller="dev") as sandbox:
        sandbox.refuses(lambda: calls.echo("link.test", ECHO), ECONNRESET, rule="builtin:address")
        assert sandbox.call(lambda: calls.shell("curl -s -H 'Host: evil.test' web.test || echo refused")) == "refused\n"
        assert sandbox.call(lambda: calls.shell("curl -s wild.test || echo refused")) == "refused\n"
    assert [event["host"] for event in asked(home)] == ["link.test", "web.test"]


@pytest.mark.long
def test_a_program_that_the_sandbox_could_once_write_is_not_run_again(project, home):
    with Sandbox(None, "-p", asking(home, "cat"), cwd=project, caller="dev") as sandbox:
        sandbox.allows(lambda: calls.shell("curl -sS web.test"))
        for verb in "grant", "revoke":
            assert as_dev(verb, sandbox.id, "--write", "~/bin", cwd=project).returncode == 0
        sandbox.refuses(lambda: calls.echo("echo.test", ECHO), ECONNRESET, op="connect")
    assert [event["host"] for event in asked(home)] == ["web.test"]


@pytest.mark.long
def test_a_search_domain_does_not_take_the_question(project, home):
    with open("/etc/resolv.conf", "r+") as file:
        before = file.read()
        try:
            print("search corp.test\noptions ndots:5", file=file, flush=True)
            assert works("curl -sS web.test", project, "-p", asking(home, "cat"), "-q").stdout == "web.test"
        finally:
            file.truncate(len(before))
    assert [event["host"] for event in asked(home)] == ["web.test"]


@pytest.mark.long
@pytest.mark.parametrize("ask, cause", [
    ({"command": ["./ask"]}, "the sandbox can change"), ({"command": ["no-such"]}, "cannot find the program"),
    ({"timeout": "soon"}, "soon"), ({"timeout": "0s"}, "0s")])
def test_a_bad_ask_starts_nothing(project, ask, cause):
    outside("echo true >ask; chmod +x ask", project)
    result = inside("touch started", project, "-p", policy_file({"include": "default", "ask": ask}))
    assert result.returncode == 125 and cause in result.stderr and not (project / "started").exists()


@pytest.mark.long
def test_a_later_ask_command_replaces_an_included_one(project, home):
    policy = policy_file({"include": [asking(home, "cat")], "ask": {"command": ["false"]}})
    assert inside("curl -sS web.test", project, "-p", policy).returncode and not asked(home)


class Terminal:
    def __init__(self, command, cwd):
        self.socket = temporary_path(".tmux")
        subprocess.run(["tmux", "-S", self.socket, "new-session", "-d", "-x", "100", "-y", "60",
                        "bash", "-c", f"trap : INT; {command}; echo status $?; stty -a | grep -o '.icanon'; sleep 600"],
                       cwd=cwd, check=True, **dev())

    def tmux(self, *arguments):
        return subprocess.run(["tmux", "-S", self.socket, *arguments], check=True, text=True, stdout=subprocess.PIPE,
                              **dev()).stdout

    def screen(self):
        return self.tmux("capture-pane", "-pJ")

    def shows(self, text):
        try:
            return wait_for(lambda: text in (screen := self.screen()) and screen, repr(text), 30)
        except AssertionError as error:
            raise AssertionError(self.screen()) from error

    def answer(self, prompt, key):
        self.shows(prompt)
        time.sleep(0.4)  # watch ignores a key that comes before anyone could have read the prompt
        self.tmux("send-keys", key)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.tmux("kill-server")


@pytest.mark.long
def test_watch_answers_with_one_key(project, home):
    script = """curl -sS web.test; curl -sS wild.test; for i in $(seq 50); do : </dev/tcp/evil.test/80 || :; done
        curl -s evil.test || echo ' refused'"""
    with Terminal("cordon watch", home) as terminal, popen(script, project, "--ask", "--name", "job") as job:
        terminal.answer("[1] --allow web.test? y: this run, a: always, n: no", "y")
        terminal.answer("[2] --allow wild.test?", "a")
        terminal.answer("[3] --allow evil.test?", "n")
        assert job.communicate()[0] == "web.testwild.test refused\n"
        screen = terminal.shows("[3] --allow evil.test: refused")
        actor = isolation.actor("curl")
        assert re.search(rf"\[1] job in {project}\n    {actor} waits to connect web.test:80\n", screen)
        assert "[4]" not in screen
        assert "[1] --allow web.test: allowed\n" in screen and "[2] --allow wild.test: allowed, and saved\n" in screen
        terminal.tmux("send-keys", "q")
        terminal.shows("status 0\n icanon")
    assert as_dev("revoke", cwd=project).stdout == "--allow wild.test\n"


@pytest.mark.long
def test_watch_shows_the_refusals_of_all_the_users_sandboxes(project, home):
    policy = {"include": "default", "quiet": f"{BACKEND.protected_directory}/mark-*"}
    with Sandbox(policy, cwd=project, caller="dev") as first, Sandbox(policy, cwd=project, caller="dev") as second, \
            Sandbox({}, cwd="/", user="other", caller="other") as others:
        others.errno(lambda: calls.write("/others-file"))
        first.errno(lambda: calls.write(home / "notes/\x1b[2Jodd"))
        with Terminal("cordon watch", home) as terminal:
            terminal.shows(f"[1] {first.id} in {project}")
            for _ in range(50):
                assert second.errno(lambda: calls.echo("web.test", ECHO)) == socket.EAI_NONAME
            second.errno(lambda: calls.read(home / ".ssh/id_ed25519"))
            screen = terminal.shows("copy the private key")
            assert r"create /home/dev/notes/\x1b[2Jodd" in screen and screen.startswith("Watching")
            assert screen.count("resolve web.test") == 1 and "others-file" not in screen

            terminal.answer("odd'? y:", "yy")
            terminal.answer("odd'? y:", "Escape")
            assert first.errno(lambda: calls.write(home / "notes/\x1b[2Jodd"))
            time.sleep(2)  # after an Escape, watch ignores what could be the rest of a sequence
            terminal.answer("odd'? y:", "y")
            terminal.answer("--allow web.test?", "y")
            assert "?" not in terminal.shows("--allow web.test: allowed").splitlines()[-1]
            first.allows(lambda: calls.write(home / "notes/\x1b[2Jodd"))
            assert second.call(lambda: calls.shell("curl -sS web.test")) == "web.test"
            assert first.errno(lambda: calls.echo(internet.FAR4, ECHO))
            terminal.answer(f"--allow {internet.FAR4}:{ECHO}?", "C-c")
            terminal.shows("status 130\n icanon")


@pytest.mark.long
def test_no_key_counts_on_a_terminal_that_a_sandbox_prints_to(project):
    policy = policy_file({"include": "default", "ask": {"timeout": "8s"}})
    job = f"cordon run {' '.join(BACKEND.run_options)} -p {policy} -- curl -sS web.test"
    with Terminal(f"({job}; echo job $?) & cordon watch", project) as terminal:
        terminal.shows("uses this terminal, so no key counts here")
        terminal.answer("waits to connect web.test:80", "y")
        assert "job 0" not in terminal.shows("job ")


@pytest.mark.long
def test_a_sandbox_cannot_watch(project):
    result = inside("cordon watch || env -u CORDON_SANDBOX timeout 1 cordon watch", project)
    assert "watched from outside" in result.stderr and "cannot be watched" in result.stdout
