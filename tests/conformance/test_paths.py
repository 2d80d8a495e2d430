"""How rules find their paths: links at load time, repositories, and what is always or never so."""

import os
import pty
import subprocess
from errno import EACCES, ENOENT, EXDEV

import pytest

import calls
import isolation
from harness import CORDON, Sandbox, as_user, execute, make_tree, matches, run, run_command, run_line, sh
from shared_fixtures import USERS


def test_dotfiles_that_are_links(home, work):
    make_tree(home, "dotfiles/ssh/id", "dotfiles/config/gh/hosts", ".ssh -> dotfiles/ssh",
              ".config -> dotfiles/config", ".aws -> nowhere", ".kube -> .kube")
    with Sandbox(cwd=work) as sandbox:
        for path, logged in [(".ssh/id", "dotfiles/ssh/id" if isolation.differs("Links") else ".ssh"),
                             ("dotfiles/ssh/id", "dotfiles/ssh/id"),
                             (".config/gh/hosts", "dotfiles/config/gh/hosts")]:
            sandbox.refuses(lambda: calls.read(home / path), ENOENT, path=home / logged)
        make_tree(home, "nowhere/credentials")
        sandbox.refuses(lambda: calls.read(home / "nowhere/credentials"), ENOENT, op="read")


def test_a_grant_follows_only_links_that_the_sandbox_could_not_make(work):
    make_tree(work, "real/", "outside/", "project/", "cache -> real", "project/out -> ../outside")
    with Sandbox({"files": {"write": ["cache", "project", "project/out", "fresh"]}}, cwd=work) as sandbox:
        sandbox.allows(lambda: calls.write("cache/file"))
        sandbox.refuses(lambda: calls.write("project/out/file"), EACCES, path=work / "outside/file")
        sandbox.refuses(lambda: os.symlink("outside", "fresh"), EACCES, rule="builtin:symlink")


def test_wildcards_in_grants(home, work):
    make_tree(home, ".tool.json", "packages/a/build/", "packages/a/source/")
    with Sandbox({"files": {"write": ["~/.tool.json*", "~/packages/*/build"]}}, cwd=home) as sandbox:
        sandbox.allows(lambda: (os.mkdir(".tool.json.lock"), calls.write(".tool.json.tmp.7"),
                                os.rename(".tool.json.tmp.7", ".tool.json"),
                                os.rmdir(".tool.json.lock"), calls.write("packages/a/build/out")))
        sandbox.refuses(lambda: calls.write(".bashrc"), EACCES, op="create")
        sandbox.refuses(lambda: calls.write("packages/a/source/out"), EACCES, op="create")


def test_a_directory_named_like_a_wildcard_is_literal(work):
    make_tree(work, "a*/", "ab/")
    with Sandbox({"files": {"write": ["."]}}, cwd=work / "a*") as sandbox:
        sandbox.allows(lambda: calls.write("file"))
        sandbox.refuses(lambda: calls.write("../ab/file"), EACCES, op="create")


def git(directory, script):
    return sh(script, cwd=directory, **as_user("dev"))


@pytest.fixture
def repository(work):
    make_tree(work, "main/file", "main/.env", "main/src/")
    # git rereads a file that is no older than its index.
    git(work / "main", "touch -d yesterday .env; git init -q; git add .; git commit -qm first")
    return work / "main"


def test_default_policy_in_a_repository(repository, home):
    with Sandbox(cwd=repository / "src") as sandbox:
        assert sandbox.allows(lambda: calls.shell("""
            cd ..; echo more >>file; git commit -qm second file; git checkout -qb other
            mkdir -p node_modules/p/.vscode; touch node_modules/p/{.env,cacert.pem}
            touch node_modules/p/.vscode/tasks.json; mv node_modules/p node_modules/q
            git init -q nested; mkdir .codex; rmdir .codex; git log --oneline | wc -l""")) == "2\n"
        assert " .env" not in sandbox.allows(lambda: calls.shell("cd ..; git status --short"))
        for path in [".git/hooks/pre-commit", ".git/config", ".envrc", ".mcp.json"]:
            sandbox.refuses(lambda: calls.write(repository / path), EACCES, path=repository / path)
        os.unlink(repository / ".env")
        sandbox.allows(lambda: (os.mkdir("../.env"), calls.write("../.env/pyvenv.cfg")))
        sandbox.refuses(lambda: os.rename("../.git", "../.old"), EXDEV, op="rename")


@pytest.mark.needs("root_caller")
@pytest.mark.parametrize("outer", [[], [".git/"]], ids=["alone", "in another"])
def test_a_repository_that_root_cannot_see_starts_nothing(repository, outer):
    """As on NFS with root_squash. The user could write its hooks."""
    make_tree(repository.parent, *outer)
    repository.chmod(0o700)
    blind = ["setpriv", "--bounding-set=-dac_override,-dac_read_search", CORDON]
    result = subprocess.run([*blind, *run_line(), "touch", "started"], cwd=repository, text=True, capture_output=True)
    assert result.returncode == 125 and "the rules on {git} would not hold" in result.stderr
    assert not (repository / "started").exists()
    assert run("touch started", cwd=repository).returncode == 0


def test_linked_worktree(repository, work):
    git(repository, "git rm -q .env; git commit -qm drop; git worktree add -q ../linked")
    with Sandbox(cwd=work / "linked") as sandbox:
        sandbox.allows(lambda: calls.shell("""echo 1 >new; git add new; git commit -qm new
                                          echo 2 >new; git stash -q; git stash pop -q"""))
        for path in [repository / ".git/hooks/pre-push", repository / "file", work / "linked/.git"]:
            sandbox.refuses(lambda: calls.write(path), EACCES, path=path)


def test_submodule(repository, work):
    git(work, """git init -q outer; cd outer
        git -c protocol.file.allow=always submodule -q add ../main inner""")
    with Sandbox(cwd=work / "outer/inner") as sandbox:
        sandbox.call(lambda: calls.shell("echo 1 >new; git add new; git commit -qm new"))
        sandbox.refuses(lambda: calls.write("../.git/modules/inner/hooks/pre-push"), EACCES, op="create")


def test_a_git_file_that_does_not_point_back_grants_nothing(repository, work):
    git(repository, "git worktree add -q ../linked")
    for number, target in enumerate([repository / ".git", repository / ".git/worktrees/linked"]):
        forged = make_tree(work / f"forged{number}", ".git")
        (forged / ".git").write_text(f"gitdir: {target}\n")
        with Sandbox(cwd=forged) as sandbox:
            sandbox.refuses(lambda: calls.write(target / "planted"), EACCES, op="create")


@pytest.mark.parametrize("directory", ["/home/dev", "/home", "/"])
def test_root_may_not_be_the_home_or_above(directory, home):
    result = run("touch /home/dev/started", cwd=directory)
    assert result.returncode == 125 and "all of /home/dev would be writable" in result.stderr
    assert not (home / "started").exists()


@pytest.fixture(scope="module", params=USERS)
def wide(request):
    with Sandbox({"files": {"write": ["/"], "deny": ["/dev/zero"]}}, user=request.param) as sandbox:
        yield sandbox


def use_a_terminal():
    master, slave = pty.openpty()
    os.chmod(os.ttyname(slave), 0o600)
    calls.write(os.ttyname(slave), "hello", 0)
    return os.read(master, 5)


def test_always_usable(work):
    rules = {"files": {"deny": ["/dev", "/proc", "/tmp"]}}
    with Sandbox(rules, cwd=work) as sandbox:
        for name in ["null", "zero", "full", "random", "urandom"]:
            sandbox.allows(lambda: os.fstat(os.open(f"/dev/{name}", os.O_RDWR)))
        sandbox.allows(lambda: calls.shell("touch /dev/null"))
        assert sandbox.allows(use_a_terminal) == b"hello"
        sandbox.allows(lambda: calls.write(os.environ["TMPDIR"] + "/file"))
        sandbox.allows(lambda: calls.write(f"/proc/self/fd/{os.pipe()[1]}"))
        sandbox.allows(lambda: calls.write(f"/proc/self/fd/{os.memfd_create('memory')}"))
        sandbox.allows(lambda: calls.read(f"/proc/{os.getppid()}/environ"))
        sandbox.allows(lambda: calls.write("/proc/self/comm", flags=0))
        sandbox.allows(lambda: calls.read("/proc/self/net/dev"))


@pytest.mark.needs("own_kernel")
def test_other_devices_need_an_entry_of_their_own(wide):
    sh("modprobe -a fuse loop; chmod 666 /dev/fuse /dev/loop0")
    for mode, op in [(os.O_RDONLY, "read"), (os.O_RDWR, "write")]:
        wide.refuses(lambda: os.open("/dev/fuse", mode), EACCES, op=op, rule="builtin:device")
    terminal = pty.openpty()
    os.fchmod(terminal[1], 0o666)
    name = os.ttyname(terminal[1])
    wide.refuses(lambda: os.open(name, os.O_RDWR | os.O_NOCTTY), EACCES, path=name)
    with Sandbox({"files": {"write": ["/dev/fuse", "/dev/loop0"]}}, user=wide.user) as sandbox:
        sandbox.allows(lambda: os.open("/dev/fuse", os.O_RDWR))
        sandbox.refuses(lambda: os.open("/dev/loop0", os.O_RDONLY), EACCES, rule="builtin:disk")


@pytest.mark.needs("root_caller")
def test_a_harmless_device_keeps_its_mode_and_times(work):
    with Sandbox(cwd=work, user="root") as sandbox:
        sandbox.refuses(lambda: os.chmod("/dev/null", 0o666), EACCES, op="attr")
        sandbox.refuses(lambda: os.utime("/dev/null", (1, 1)), EACCES, op="attr")


def test_temporary_directories_are_private_and_go(wide, work):
    make_tree(work, user=wide.user)
    with Sandbox(cwd=work, user=wide.user) as other:
        tmpdir = other.call(lambda: os.environ["TMPDIR"])
        assert len(tmpdir) <= 32
        other.allows(lambda: calls.shell(f"""cd $TMPDIR; echo x >file; ln -s {work} link
            touch {work}/kept; mkdir -p a/b; touch a/b/c; chmod 0 a/b a"""))
        wide.refuses(lambda: calls.read(f"{tmpdir}/file"), ENOENT, rule="builtin:tmpdir")
    assert not os.path.lexists(tmpdir) and (work / "kept").exists()


def test_cordons_own_program_is_not_writable(work):
    sh(f"cp {CORDON} {CORDON}-proxy {CORDON}-gate {CORDON}-{{bpf.so,shim,init}} {work}; chown dev {work}/cordon")
    result = subprocess.run([*run_command(program=work / "cordon"), "rm", "cordon"], cwd=work, text=True,
                            capture_output=True)
    assert "Permission denied" in result.stderr and f"remove {work}/cordon" in result.stderr
    sh("rm cordon", cwd=work, **as_user("dev"))


def test_standard_streams_reopen_with_no_more_access(work):
    make_tree(work, "project/", "outside/in", "outside/out")
    audit = work / "audit"

    def attempt(script, *options):
        with open(work / "outside/in") as stdin, open(work / "outside/out", "w") as stdout:
            return subprocess.run([*run_command("-q", *options, audit=audit), "sh", "-c", script],
                                  stdin=stdin, stdout=stdout, cwd=work / "project").returncode

    assert attempt("exec 3>&1 >/dev/null; cat /dev/stdin >/dev/fd/3", "--deny", "../outside") == 0
    assert (work / "outside/out").read_text() == "outside/in"
    mode = (work / "outside/out").stat().st_mode
    statuses = attempt("echo changed >/dev/stdin"), attempt("chmod 600 /dev/stdout")
    assert all(statuses) or isolation.differs("Streams")
    assert (work / "outside/in").read_text() == "outside/in" and (work / "outside/out").stat().st_mode == mode
    assert attempt("echo changed >/dev/stdin", "--mode", "audit") == 0


@pytest.mark.needs("root_caller")
def test_a_pipe_does_not_reopen_the_other_way(work):
    script = "exec 3</dev/stdout"
    result = run(script, user="root", cwd=work)
    assert "Permission denied" in result.stderr
    assert matches(result.refusals[0], dict(op="read", rule="builtin:stream"))
    sh(script)
    assert execute(*run_command(user="root"), "sh", "-c", "echo hi >/dev/stdout", cwd=work).stdout == "hi\n"


def test_a_repository_that_a_sandbox_made_up_grants_nothing(repository):
    assert run("""mkdir -p objects sub worktrees/w tree; touch HEAD; echo 'worktree = sub' >config
        echo 'gitdir: ..' >sub/.git; echo 'gitdir: ../worktrees/w' >tree/.git
        echo $PWD/tree/.git >worktrees/w/gitdir""", cwd=repository).returncode == 0
    for directory in "sub", "tree":
        with Sandbox(cwd=repository / directory) as sandbox:
            sandbox.refuses(lambda: calls.write("../.git/hooks/pre-push"), EACCES)


def test_another_users_link_is_not_followed(work):
    make_tree(work, "private/")
    make_tree(work, "shared/build -> ../private", user="other")
    os.chown(work, 1000, 1000)
    with Sandbox({"files": {"write": ["shared/build"]}}, cwd=work) as sandbox:
        sandbox.refuses(lambda: calls.write("private/file"), EACCES, op="create")
    result = execute(*run_command(policy={}, audit="shared/build/log"), "true", cwd=work)
    assert result.returncode == 125 and not (work / "private/log").exists()
