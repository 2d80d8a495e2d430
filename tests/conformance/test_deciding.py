"""Deciding once: what `grant` changes, saved grants, `revoke`, and a project's own policy."""

import concurrent.futures
import json
import os
import socket
import time
from errno import EACCES, ECONNRESET, ENOENT

import pytest

import calls
from backend import BACKEND
from harness import Sandbox, cordon, make_tree, policy_file, run
from internet import ECHO, FAR4, HOST4
from projects import as_dev, inside, outside, popen, repository, works

pytestmark = pytest.mark.long


@pytest.fixture
def project(unprivileged_runs, work, home):
    make_tree(home, "notes/n.txt", ".netrc")
    return make_tree(repository(make_tree(work / "app"), {"README": "x"}), "src/", ".git/hooks/")


def succeeds(*arguments, cwd):
    result = as_dev(*arguments, cwd=cwd)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def fails(*arguments, cwd):
    result = as_dev(*arguments, cwd=cwd)
    assert result.returncode == 1, result.stderr
    return result.stderr


def why(sandbox, *options):
    return sandbox.call(lambda: calls.shell(" ".join(["cordon why", *options])))


def test_each_kind_of_rule_is_granted_and_revoked(project, home, servers):
    make_tree(project, ".env")
    server = socket.socket(socket.AF_UNIX)
    server.bind(str(home / "server"))
    server.listen()
    (home / "server").chmod(0o777)
    cases = [
        ("--read", home / "notes", lambda: calls.read(home / "notes/n.txt"), ENOENT),
        ("--write", home / "notes", lambda: calls.write(home / "notes/n.txt"), EACCES),
        ("--except", ".env", lambda: calls.read(".env"), ENOENT),
        ("--except", ".git/hooks", lambda: calls.write(".git/hooks/pre-push"), EACCES),
        ("--socket", home / "server", lambda: socket.socket(socket.AF_UNIX).connect(f"{home}/server"), EACCES),
        ("--allow", f"{FAR4}:{ECHO}", lambda: calls.echo(FAR4, ECHO), EACCES),
        ("--allow", f"echo.test:{ECHO}", lambda: calls.echo("echo.test", ECHO), socket.EAI_NONAME),
    ]
    policy = {"include": "default", "quiet": f"{BACKEND.protected_directory}/mark-*",
              "files": {"read": ["/usr", "/etc", "/opt", "/src", "/proc"]}}
    with server, Sandbox(policy, cwd=project, caller="dev") as sandbox:
        for option, value, attempt, code in cases:
            event = {"op": "unix"} if option == "--socket" else {}
            sandbox.refuses(attempt, code, **event)
            succeeds("grant", sandbox.id, option, value, cwd=project)
            sandbox.allows(attempt)
            refusal = json.loads(why(sandbox, "--json"))["refusals"][0]
            assert refusal["granted"] and "remedy" not in refusal and "allowed it since" in why(sandbox)
            assert "changes nothing" in fails("grant", sandbox.id, option, value, cwd=project)
            succeeds("revoke", sandbox.id, option, value, cwd=project)
            assert sandbox.logs(op="grant")["detail"].startswith(f"revoke {option} ")
            sandbox.refuses(attempt, code, **event)
            assert "was not granted" in fails("revoke", sandbox.id, option, value, cwd=project)


def test_why_does_not_take_a_refusal_for_granted_because_its_name_is_listed(project, servers):
    policy = {"include": "default", "network": {"allow": f"echo.test:{ECHO}", "deny": FAR4},
              "quiet": f"{BACKEND.protected_directory}/mark-*"}
    with Sandbox(policy, cwd=project, caller="dev") as sandbox:
        sandbox.refuses(lambda: calls.echo("echo.test", ECHO), ECONNRESET, host="echo.test")
        succeeds("grant", sandbox.id, "--write", "~/notes", cwd=project)
        assert "no option lifts" in why(sandbox) and "allowed it since" not in why(sandbox)


def test_listening_is_granted_and_revoked(project, network):
    def listen():
        socket.create_server((HOST4, 0)).close()

    with Sandbox(cwd=project, caller="dev") as sandbox:
        sandbox.refuses(listen, EACCES, op="listen")
        assert f"cordon grant {sandbox.id} --listen any" in why(sandbox)
        succeeds("grant", sandbox.id, "--listen", "any", cwd=project)
        sandbox.allows(listen)
        succeeds("grant", sandbox.id, "--write", "~/notes", cwd=project)
        sandbox.allows(listen)
        succeeds("revoke", sandbox.id, "--listen", "any", cwd=project)
        sandbox.refuses(listen, EACCES, op="listen")


@pytest.mark.slow
def test_more_time_is_granted_and_revoked(project):
    started = time.monotonic()
    with popen("echo $CORDON_SANDBOX; exec sleep 600", project, "--time", "10s") as job:
        sandbox_id = job.stdout.readline().strip()
        succeeds("grant", sandbox_id, "--time", "1h", cwd=project)
        time.sleep(max(0, started + 12 - time.monotonic()))
        assert job.poll() is None
        succeeds("revoke", sandbox_id, "--time", "1h", cwd=project)
        assert job.wait() == 124


def test_revoking_one_grant_keeps_the_others_and_every_restriction(project, home):
    make_tree(home, "a/", "b/", "c/", "c/secret")
    with Sandbox(None, "--write", "~/a", "--deny", "~/c/secret", cwd=project, caller="dev") as sandbox:
        succeeds("grant", sandbox.id, "--write", "b", "--write", "c", cwd=home)
        succeeds("revoke", sandbox.id, "--write", home / "a", "--write", "~/b", cwd=project)
        assert "policy file" in fails("revoke", sandbox.id, "--write", "{root}", cwd=project)
        assert "outside" in sandbox.call(lambda: calls.shell("cordon revoke $CORDON_SANDBOX --write ~/c 2>&1 || true"))
        sandbox.allows(lambda: (calls.write(home / "c/file"), calls.write("file")))
        sandbox.refuses(lambda: calls.read(home / "c/secret"), ENOENT, rule="--deny")
        for name in "a", "b":
            sandbox.refuses(lambda: calls.write(home / name / "file"), EACCES, op="create")


def test_a_grant_that_would_change_nothing_says_why(project):
    with Sandbox({"include": "default", "network": {"deny": "evil.test", "allow": "web.test"}}, cwd=project,
                 caller="dev") as sandbox:
        for option, value, cause in [("--write", ".git/config", f"allow with --except {project}/.git/config"),
                                     ("--write", "src", "allowed already"), ("--read", "/etc", "allowed already"),
                                     ("--except", "README", "no rule"), ("--allow", "web.test:443", "allowed already"),
                                     ("--allow", "evil.test", "no option lifts"), ("--write", "/sys", "never writable"),
                                     ("--time", "1h", "allows less"), ("--listen", "loopback", "allowed already"),
                                     ("--pids", "9000", "fixed when a run starts"), ("-p", "default", "restrictions")]:
            assert cause in fails("grant", sandbox.id, option, value, cwd=project)
        assert "--except" in fails("grant", sandbox.id, "--save", "--write", ".git/config", cwd=project)
        assert succeeds("revoke", cwd=project) == "" and not [e for e in sandbox.events() if e["op"] == "grant"]


def test_a_policy_that_only_widens_can_be_granted(project, servers):
    with Sandbox(cwd=project, caller="dev") as sandbox:
        sandbox.refuses(lambda: calls.echo("echo.test", ECHO), socket.EAI_NONAME)
        succeeds("grant", sandbox.id, "-p", policy_file({"network": {"allow": f"echo.test:{ECHO}"}}), cwd=project)
        sandbox.allows(lambda: calls.echo("echo.test", ECHO))


def test_a_saved_grant_holds_for_the_projects_later_runs_until_it_is_revoked(project, home):
    script, other = "echo x >>~/notes/n.txt", repository(make_tree(project.parent / "other"), {"README": "x"})
    with Sandbox(cwd=project, caller="dev") as sandbox:
        succeeds("grant", sandbox.id, "--save", "--write", "notes", "--time", "20h", cwd=home)
        sandbox.allows(lambda: calls.write(home / "notes/n.txt"))
        assert "saved already" in fails("grant", sandbox.id, "--save", "--write", "notes", cwd=home)
    works(script, project / "src")
    assert inside(script, other).refusals and inside(script, project, "--ignore-project").refusals
    assert "--write (saved)" in succeeds("explain", "write", "~/notes/n.txt", cwd=project)
    assert outside("git status --short --ignored", project) == ""

    assert succeeds("revoke", cwd=project / "src") == f"--write {home}/notes\n--time 20h\n"
    succeeds("revoke", "--write", home / "notes", cwd=project)
    assert "is not saved" in fails("revoke", "--write", home / "notes", cwd=project)
    assert inside(script, project).refusals

    succeeds("grant", "--save", "--write", "~/notes", cwd=project)
    with Sandbox(cwd=project, caller="dev") as sandbox:
        succeeds("revoke", sandbox.id, "--write", "~/notes", cwd=project)
        sandbox.refuses(lambda: calls.write(home / "notes/n.txt"), EACCES)
    assert succeeds("revoke", cwd=project) == "--time 20h\n"


def test_no_sandbox_can_save_a_grant_or_trust_a_policy(project, home):
    (project / ".cordon.yaml").write_text("version: 1\nnetwork: {allow: '*'}\n")
    succeeds("grant", "--save", "--allow", "web.test", cwd=project)
    saved, = home.glob(".local/state/cordon/projects/*")
    before = saved.read_text()
    script = f"""cordon grant --save --write / || echo no; cordon trust || echo no
        cordon grant $CORDON_SANDBOX --save --write / || echo no; echo >>{saved} || echo no
        mv ~/.local/state ~/.local/moved 2>/dev/null || echo no"""
    result = inside(script, project, "--write", "~/.local", "--except", saved)
    assert result.stdout == "no\n" * 5 and saved.read_text() == before
    outside(f"cordon trust 2>&1; echo >>{saved}", project)


@pytest.mark.needs("root_caller")
def test_a_users_saved_grants_do_not_widen_what_root_starts_as_that_user(project, home):
    succeeds("grant", "--save", "--write", "~/notes", cwd=project)
    arguments = ["run", "--", "sh", "-c", "echo x >>~/notes/n.txt"]
    assert cordon(arguments[0], "--user", "dev", *arguments[1:], cwd=project).returncode
    assert cordon(*arguments, cwd=project, env={**os.environ, "SUDO_UID": "1000"}).returncode == 0


def test_saving_checks_its_input_and_loses_nothing(project, home):
    assert "is a URL" in fails("grant", "--save", "--allow", "https://x/", cwd=project)
    assert "would be writable" in fails("grant", "--save", "--write", "{root}", cwd=home)
    assert as_dev("grant", "--allow", "web.test", cwd=project).returncode == 2
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda i: succeeds("grant", "--save", "--allow", f"h{i}.test", cwd=project), range(8)))
    assert len(succeeds("revoke", cwd=project).splitlines()) == 8

    saved, = home.glob(".local/state/cordon/projects/*")
    for text in [saved.read_text()[:-9], '{"version": 1, "grants": [["--mode", "audit"]]}']:
        saved.write_text(text)
        result = inside("touch started", project)
        assert result.returncode == 125 and f"{saved} is damaged" in result.stderr


def test_a_projects_policy_counts_only_while_it_is_the_trusted_one(project, home):
    script, policy = "echo x >>~/notes/n.txt", make_tree(project, ".cordon.yaml") / ".cordon.yaml"
    policy.write_text("version: 1\ninclude: github\nfiles: {write: ~/notes, deny: '{root}/README'}\n")
    result = inside(script, project)
    assert result.refusals and "is ignored; read it, and then run `cordon trust`" in result.stderr

    result = as_dev("trust", cwd=project / "src")
    assert result.returncode == 0 and '"~/notes"' in result.stdout
    works(script, project / "src")
    assert inside("cat README", project).refusals[0]["rule"] == f"{policy}:3"
    assert inside("cat ~/.netrc", project).refusals
    assert inside("echo >>.cordon.yaml", project).refusals[0]["rule"] == "builtin:policy-file"

    trusted = policy.read_text()
    policy.write_text(trusted + "# changed\n")
    result = inside(script, project, "-q")
    assert result.refusals and "has changed" in result.stderr
    policy.write_text(trusted)
    works(script, project)
    succeeds("trust", "--remove", cwd=project)
    assert inside(script, project).refusals and "nothing is trusted" in fails("trust", "--remove", cwd=project)


@pytest.mark.parametrize("script, cause", [
    ("true", "has no .cordon.yaml"), ("mkfifo .cordon.yaml", "not a regular file"),
    ("echo 'version: 1' >more.yaml; echo '{version: 1, include: more.yaml}' >.cordon.yaml", "only names"),
    ("echo '{version: 1, fils: {}}' >.cordon.yaml", "unknown key")])
def test_what_cannot_be_trusted(project, script, cause):
    outside(script, project)
    assert cause in fails("trust", cwd=project)
    assert inside("true", project).returncode == 0


def test_the_hook_tells_of_each_refusal_once(project, home):
    hook = """echo '{"hook_event_name": "PostToolUseFailure"}' | cordon why --hook"""
    result = run(f"{hook}; cat ~/.netrc; {hook}; {hook}; cat ~/.netrc; {hook}", cwd=project)
    outputs = [json.loads(line)["hookSpecificOutput"] for line in result.stdout.splitlines()]
    assert len(outputs) == 2 and outputs[0] == outputs[1] and outputs[0]["hookEventName"] == "PostToolUseFailure"
    assert "read /home/dev/.netrc" in outputs[0]["additionalContext"]
    assert outside(hook, project) == ""
    assert "standard input" in run("cordon why --hook", cwd=project).stderr
