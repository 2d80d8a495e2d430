"""`grant` and `why`, and the control socket of a run that serves them."""

import os
import signal
import socket
import subprocess
from errno import EACCES, ENOENT

import pytest

import calls
from harness import Sandbox, Unconfined, as_user, cordon, make_tree, sh
from internet import ECHO


def test_a_grant_keeps_a_denial_whose_link_has_gone(caller, work):
    make_tree(work, "elsewhere/secret", "elsewhere/plain", "project/config -> ../elsewhere", "more/")
    with Sandbox({"files": {"write": ["."], "deny": ["config/secret"]}}, cwd=work / "project",
                 caller=caller) as sandbox:
        sandbox.allows(lambda: os.unlink("config"))
        for name in "more", "elsewhere":
            assert cordon("grant", sandbox.id, "--write", work / name).returncode == 0
            sandbox.allows(lambda: (calls.write(f"../{name}/new"), calls.read("../elsewhere/plain")))
            sandbox.refuses(lambda: calls.read("../elsewhere/secret"), ENOENT, op="read")


def test_a_grant_follows_no_link_under_a_path_that_was_writable_at_the_start(work):
    make_tree(work, "a/data/", "b/data/", "current -> a", "private/x/", "project/")
    with Sandbox({"files": {"write": [work / "current/data"]}}, cwd=work / "project") as sandbox:
        sh("ln -sfn b current", cwd=work)
        sandbox.allows(lambda: os.symlink(work / "private", work / "a/data/out"))
        assert "changes nothing" in cordon("grant", sandbox.id, "--write", work / "a/data/out/x").stderr
        assert cordon("grant", sandbox.id, "--write", work / "a/data/out/x", "--write", work / "b").returncode == 0
        sandbox.refuses(lambda: calls.write(work / "private/x/file"), EACCES, op="create")
        sandbox.allows(lambda: calls.write(work / "a/data/file"))


def test_a_grant_of_the_home_by_way_of_root_is_refused(home):
    with Sandbox({}, cwd=home) as sandbox:
        refused = cordon("grant", sandbox.id, "--write", "{root}")
        assert refused.returncode == 1 and "would be writable" in refused.stderr
        sandbox.refuses(lambda: calls.write("file"), EACCES, op="create")


@pytest.mark.parametrize("sender, answered", [("dev", True), ("other", True), ("other", False)])
def test_a_descriptor_that_will_not_close_does_not_stall_run(work, sender, answered):
    with Sandbox(cwd=work) as sandbox:
        control_socket = f"\0cordon/{sandbox.id}"
        sandbox.process.send_signal(signal.SIGSTOP)
        # `run` takes one caller at a turn, so the command's end overtakes the last of many.
        servers = Unconfined.named(sender).call(lambda: [calls.send_lingering(control_socket)
                                                         for _ in range(1 if answered else 5)], True)
        if not answered:
            os.kill(sandbox.pid, signal.SIGKILL)
        sandbox.process.send_signal(signal.SIGCONT)
        assert not answered or "The sandbox refused" in sandbox.call(lambda: calls.shell("cordon why"), True)
    assert sandbox.process.returncode == (0 if answered else 128 + signal.SIGKILL)
    Unconfined.named(sender).call(lambda: [os.close(server) for server in servers], True)


@pytest.mark.usefixtures("servers")
def test_grant_and_why(caller, work, home):
    make_tree(home, ".netrc", "library/")
    with Sandbox(None, "--allow", f"web.test:{ECHO}", cwd=work, caller=caller) as sandbox:
        sandbox_id = sandbox.id
        held = sandbox.call(lambda: calls.dial("web.test", ECHO).detach(), True)
        sandbox.refuses(lambda: calls.write(home / "library/file"), EACCES, op="create")
        sandbox.refuses(lambda: calls.echo("echo.test", ECHO), socket.EAI_NONAME, op="resolve")
        sandbox.refuses(lambda: calls.read(home / ".netrc"), ENOENT, op="read")
        assert sandbox.errno(lambda: calls.read("really-missing")) == ENOENT
        why = sandbox.call(lambda: calls.shell("cordon why"))
        assert "read /home/dev/.netrc\n      denied by credentials.yaml" in why and "really-missing" not in why
        assert f"cordon grant {sandbox_id} --allow echo.test\n" in why and why.index(".netrc") < why.index("library")

        from_inside = sandbox.call(lambda: subprocess.getoutput(f"cordon grant {sandbox_id} --write /var"))
        assert "only from outside" in from_inside
        assert "another user's" in cordon("grant", sandbox_id, "--write", "/var", **as_user("other")).stderr
        assert "is a URL" in cordon("grant", sandbox_id, "--write", "/work", "--allow", "https://x/",
                                    **as_user("dev")).stderr
        granted = cordon("grant", sandbox_id, "--allow", f"echo.test:{ECHO}", "--write", "library", "--write", ".netrc",
                         cwd=home, **as_user("dev"))
        assert (granted.returncode, granted.stderr) == (0, "")
        sandbox.logs(op="grant", detail=f"--allow echo.test:{ECHO} --write {home}/library --write {home}/.netrc")
        sandbox.allows(lambda: (calls.write(home / "library/file"), calls.echo("echo.test", ECHO),
                                calls.echo("web.test", ECHO)))
        assert sandbox.call(lambda: (os.write(held, b"still"), os.read(held, 5))[1]) == b"still"
        sandbox.refuses(lambda: calls.write(home / ".netrc"), EACCES, op="write", rule="credentials.yaml:9")
        sandbox.refuses(lambda: calls.write("/work/not-granted", flags=os.O_CREAT) or os.unlink("/work/not-granted"),
                        EACCES)
    assert "there is no sandbox" in cordon("grant", sandbox_id, "--allow", "x.test").stderr
