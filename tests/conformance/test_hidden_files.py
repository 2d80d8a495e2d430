"""files.hide, as `default` uses it for .env files."""

import os
from errno import EACCES, ENOENT, EXDEV

import pytest

import calls
import isolation
from harness import Sandbox, make_tree
from projects import inside, outside, repository, works

SECRETS = [".env", ".env.production", "apps/api/.env", "apps/api/.env.local"]
OPEN = [".env.example", "apps/api/.env.production.sample", "node_modules/p/.env", "venv/.env/pyvenv.cfg"]


def test_the_users_files_are_hidden_at_any_depth(work):
    make_tree(work, *SECRETS, *OPEN, "plain")
    with Sandbox(cwd=work) as sandbox:
        for name in OPEN:
            assert sandbox.allows(lambda: calls.read(name)) == name
        for name in SECRETS:
            sandbox.allows(lambda: os.stat(name))
            sandbox.refuses(lambda: calls.read(name), ENOENT, op="read", path=work / name)
            sandbox.refuses(lambda: calls.write(name), EACCES, op="write", path=work / name)
        sandbox.refuses(lambda: os.link(".env", "copy"), EACCES, op="link")
        sandbox.refuses(lambda: os.rename("plain", ".env"), EACCES, op="rename")
        sandbox.refuses(lambda: os.rename(".env", ".env.sample"), EACCES, op="rename")
        sandbox.refuses(lambda: os.unlink(".env.production"), EACCES, op="remove")
        sandbox.refuses(lambda: os.rename("apps", "node_modules/apps"), EXDEV, op="rename")


def test_the_sandbox_can_make_such_a_name_until_the_host_replaces_it(work):
    make_tree(work, ".env.example")
    with Sandbox(cwd=work) as sandbox:
        assert sandbox.allows(lambda: calls.shell("""cp .env.example .env; mkdir a; echo x >a/t; mv a/t a/.env; mv a b
            echo y >>b/.env; ln b/.env .env.test; cat .env .env.test; rm .env.test""")) == ".env.examplex\ny\n"
        outside("echo secret >new; mv new .env", work)
        sandbox.refuses(lambda: calls.read(".env"), ENOENT, op="read", path=work / ".env")
    with Sandbox(cwd=work) as sandbox:
        sandbox.refuses(lambda: calls.read("b/.env"), ENOENT, op="read", path=work / "b/.env")


def test_a_tracked_file_is_open_only_while_it_is_as_git_has_it(work):
    repository(work, {".env": "A=1", "a/.env": "A=2", "b/.env": "A=3"})
    outside("echo SECRET=1 >>b/.env", work)
    with Sandbox(cwd=work) as sandbox:
        assert sandbox.allows(lambda: calls.read(".env") + calls.read("a/.env")) == "A=1A=2"
        sandbox.refuses(lambda: calls.read("b/.env"), ENOENT, op="read", path=work / "b/.env")
        sandbox.refuses(lambda: os.rename("a", "c"), EXDEV, op="rename")


@pytest.mark.long
def test_git_is_told_how_to_pass_over_a_secret(unprivileged_runs, work, home):
    repository(work, {".env": "A=1", "README": "x"})
    outside("echo SECRET=1 >>.env; echo y >README", work)
    advice = "allow with --except" if isolation.differs("Actor") else "after `git update-index --skip-worktree FILE`"
    assert advice in inside("git commit -qam mine", work).stderr
    inside("git update-index --skip-worktree .env", work)
    assert works("git commit -qam mine; git show HEAD:.env HEAD:README", work).stdout == "A=1y\n"


def test_nothing_that_lifts_hide_lifts_deny(work):
    repository(work, {".env": "A=1", "vault/.env.example": "x"})
    with Sandbox({"include": ["default"], "files": {"deny": ["vault", "**/.env"]}}, cwd=work) as sandbox:
        for name in [".env", "vault/.env.example"]:
            sandbox.refuses(lambda: calls.read(name), ENOENT, op="read", path=work / name)
        sandbox.refuses(lambda: (os.mkdir("new"), calls.write("new/.env")), EACCES, op="create",
                        control=lambda: calls.write("new/.env"))
