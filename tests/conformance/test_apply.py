"""`diff`, `apply`, `snapshot`, `restore` and --keep."""

import itertools
import json
import os
import re
import signal
import subprocess

import pytest

import calls
import isolation
from backend import BACKEND
from harness import CORDON, Sandbox, as_user, execute, make_tree, run, sh, wait_for
from lasting import Lasting, wait_until_all_have_gone
from test_ephemeral import CHANGES, make_files_to_change, snapshot

pytestmark = [pytest.mark.needs("ephemeral"), pytest.mark.usefixtures("disk")]


def host(script, cwd):
    return sh(script, cwd=cwd, **as_user("dev"))


def all_bytes(root):
    """Every name, mode and byte beneath a directory, with those of its repository."""
    return sh("tar -c --sort=name --mtime=@0 . | sha256sum", cwd=root)


def left_out(sandbox):
    return {each["name"]: each["reason"] for each in json.loads(sandbox("diff", "--json").stdout)["left_out"]}


def apply(sandbox, *arguments, **process):
    result = sandbox("apply", *arguments, **process)
    assert result.returncode == 0, result.stderr
    return result


@pytest.fixture
def project(work):
    project = make_tree(work / "project", "a", "b", "sub/c", "tracked.log", ".gitignore")
    (project / ".gitignore").write_text("*.log\n__pycache__/\n")
    host("git init -qb main; git add -f .; git commit -qm first", project)
    return project


@pytest.fixture
def sandbox(dev, project):
    return dev.start("--ephemeral", cwd=project)


def test_files_and_commits_reach_the_host(owner, project):
    host("echo staged >>b; git add b", project)
    sandbox = owner.start("--ephemeral", cwd=project / "sub")
    history = sandbox.sh("""cd ..; echo one >>a; git commit -qm one a; git switch -qc topic; git mv sub/c d
        git commit -qm two sub/c d; git tag -am tag v1; echo loose >new; echo more >>tracked.log; echo >x.log
        mkdir __pycache__; head -c 99 /dev/urandom >__pycache__/x.pyc; git log --all --format='%H %D'""")
    result = sandbox("diff")
    assert re.findall(r"^diff --git a/(\S+)", result.stdout, re.M) == ["a", "d", "new", "sub/c", "tracked.log"]
    assert "left out, as git ignores it: __pycache__, x.log" in result.stderr and " two\n" in result.stderr
    assert "applied 5 files and 2 commits" in apply(sandbox).stderr
    assert host("git log --all --format='%H %D'", project) == history
    assert host("git fsck --strict --no-dangling; git status --short --ignored; git rev-parse main@{1}", project) == (
        "M  b\n M tracked.log\n?? new\n" + history.splitlines()[-1].strip() + "\n")
    assert sandbox("diff").stdout == "" and (project / "d").stat().st_uid == 1000


@pytest.mark.long
def test_apply_makes_the_same_tree(dev, work):
    project = make_files_to_change(work / "project")
    (project / "long").chmod(0o600)
    sandbox = dev.start("--ephemeral", cwd=project)
    archive = sandbox.sh(f"{CHANGES}; chmod u+s script; tar -c . | base64; chmod 0 shut/file shut")
    sh("mkdir expected; base64 -d | tar -xC expected", cwd=work, input=archive)
    assert "a pipe or a socket: pipe" in apply(sandbox).stderr or isolation.differs("System calls")
    assert snapshot(project) == snapshot(work / "expected") and not (project / "tree").exists()
    assert [(project / name).stat().st_mode & 0o7777 for name in ("long", "script")] == [0o600, 0o755]


@pytest.mark.long
def test_applying_again_and_again(sandbox, project):
    sandbox.sh("echo 1 >a; mkdir new; echo 1 >new/file; echo 1 >b; git commit -qam one")
    apply(sandbox)
    host("echo host >b", project)
    sandbox.sh("echo 2 >a; rm -r new; git commit -q --amend -am amended")
    apply(sandbox)
    assert host("cat a b; git log --format=%s; git status --short; ls", project) == (
        "2\nhost\namended\nfirst\n M b\na\nb\nsub\ntracked.log\n")


@pytest.mark.long
@pytest.mark.parametrize("inside, outside, name", [
    ("echo sandbox >a", "echo host >a", "a"),
    ("rm a", "sed -i s/a/host/ a", "a"),
    ("sed -i s/a/sandbox/ a", "git rm -q a", "a"),
    ("echo sandbox >new", "echo host >new", "new"),
    ("rm -r sub", "echo host >sub/c", "sub/c"),
    ("echo sandbox >sub/c", "mv sub old; mv ../other sub", "sub/c"),
    ("git commit -qm sandbox --allow-empty", "git commit -qm host --allow-empty", "refs/heads/main"),
    ("git commit -qm sandbox --allow-empty", "git switch -qc other", "HEAD"),
])
def test_a_conflict_changes_nothing(dev, project, inside, outside, name):
    make_tree(project.parent, "other/c")
    sandbox = dev.start("--ephemeral", cwd=project)
    sandbox.sh(f"{inside}; echo fine >b")
    host(outside, project)
    before = all_bytes(project)
    result = sandbox("apply")
    assert result.returncode == 1 and f"the host has changed it too: {name}\n" in result.stderr
    assert all_bytes(project) == before and "+fine" in sandbox("diff").stdout
    apply(sandbox, "--force")
    assert (project / "b").read_text() == "fine\n" and sandbox("diff").stdout == ""


@pytest.mark.long
def test_what_the_host_does_elsewhere_is_no_conflict(sandbox, project):
    sandbox.sh("git switch -qc topic; echo sandbox >a; git commit -qam topic; git gc -q; echo same >same; cat b")
    host("echo host >b; echo same >same; echo new >sub/new; git commit -qam host", project)
    assert "applied 1 file and 1 commit" in apply(sandbox).stderr
    assert host("cat a b sub/new; git fsck --no-dangling; git log -1 --format=%s main", project) == (
        "sandbox\nhost\nnew\nhost\n")


@pytest.mark.long
def test_some_paths(sandbox, project):
    sandbox.sh("echo 1 | tee a b sub/c sub/d x.log; git commit -qam all")
    assert re.findall(r"^diff --git a/(\S+)", sandbox("diff", "sub").stdout, re.M) == ["sub/c", "sub/d"]
    for path, message in ("absent", "no change to apply at absent"), ("/etc", "is not in the project"):
        result = sandbox("apply", "a", path)
        assert result.returncode == 1 and message in result.stderr
    assert "only with the whole project" in apply(sandbox, "c", "../x.log", cwd=project / "sub").stderr
    assert host("git status --short --ignored; git log --format=%s", project) == " M sub/c\n!! x.log\nfirst\n"


@pytest.mark.long
def test_a_locked_file_is_left_and_the_next_commit_does_not_revert_it(dev, project):
    host("""echo old >.envrc; git add .; git commit -qm old; git switch -qc teammate
        echo new | tee .envrc .mcp.json a; git add .; git commit -qm new; git switch -q main""", project)
    sandbox = dev.start("--ephemeral", cwd=project)
    sandbox.sh("git merge -q teammate")
    result = apply(sandbox)
    assert host("git commit -qam next --allow-empty; git show HEAD:{.envrc,.mcp.json}; cat .envrc a", project) == (
        "new\nnew\nold\nnew\n")
    for line in result.stderr.splitlines():
        host(line.partition("read it: ")[2], project)
    assert host("cat .envrc .mcp.json; git status --short", project) == "new\nnew\n"


@pytest.mark.long
@pytest.mark.parametrize("index", ["--no-sparse-index", "--sparse-index"])
def test_a_sparse_checkout_stays_sparse(dev, project, index):
    host(f"""git switch -qc teammate; echo new | tee a sub/c sub/d; git add .; git commit -qm new; git switch -q main
        git sparse-checkout set {index} other""", project)
    sandbox = dev.start("--ephemeral", cwd=project)
    sandbox.sh("git merge -q teammate")
    assert "applied 1 file" in apply(sandbox).stderr
    assert host("git status --short; git ls-files -t sub; cat a", project) == "S sub/c\nS sub/d\nnew\n"


@pytest.mark.long
def test_work_of_the_users_that_the_sandbox_has_stashed_is_not_lost(dev, project):
    host("for n in 1 2; do echo $n >b; git stash -q; done; echo mine >a", project)
    sandbox = dev.start("--ephemeral", cwd=project)
    sandbox.sh("git stash -q; git rm -q tracked.log; git commit -qm removed")
    result = sandbox("apply")
    assert result.returncode == 1 and "has a stash" in result.stderr and (project / "a").read_text() == "mine\n"
    sandbox.sh("git stash pop -q; git stash pop -q")
    apply(sandbox)
    assert host("cat a b; ls", project) == "mine\n2\na\nb\nsub\n"


IGNORE = ["/top", "*.o", "!keep.o", "build/", "a/**/z", "**/deep", "dir/*", "!dir/in", "all/**", "[x-z]?.t",
          r"\#hash", "# comment", "space  ", r"kept\ ", "crlf\r", "mid/name", "!build/never"]
NAMES = ["top", "s/top", "x.o", "keep.o", "s/keep.o", "s/y.o", "build/never", "s/build", "a/z", "a/b/c/z", "s/a/z",
         "s/t/deep/f", "dir/in", "dir/out", "all/f/g", "x1.t", "a1.t", "#hash", "space", "kept ", "kept", "crlf",
         "mid/name", "s/mid/name", "s/own", "own", "s/t/own", "global", "local"]


@pytest.mark.long
def test_git_and_cordon_ignore_the_same(dev, home, project):
    make_tree(home, "ignore")
    (home / "ignore").write_text("global\n")
    host("git config --global core.excludesFile '~/ignore'; echo local >.git/info/exclude", project)
    sandbox = dev.start("--ephemeral", cwd=project)
    sandbox.sh("git rm -q a; git commit -qm a; cat >.gitignore", input="\n".join(IGNORE))
    by_git = sandbox.sh("""while IFS= read -r name; do mkdir -p "$(dirname "$name")"; echo >"$name"; done
        printf '/own\\n!y.o\\n' >s/.gitignore; git ls-files -mo --exclude-standard""", input="\n".join(NAMES) + "\n")
    found = [each["path"] for each in json.loads(sandbox("diff", "--json").stdout)["files"]]
    assert sorted(found) == sorted(["a", *by_git.splitlines()]) and 10 < len(found) < 20


@pytest.mark.long
@pytest.mark.parametrize("setup", [
    "git init -q project",
    "git init -q --object-format=sha256 project; git -C project commit -qm old --allow-empty",
    "git init -q main; git -C main commit -qm old --allow-empty; git -C main worktree add -q ../project",
    "git init -q up; for n in 1 2; do git -C up commit -qm $n --allow-empty; done;"
    "git clone -q --depth 1 file://$PWD/up project",
    "git init -q project; cd project; touch x; git add x; git commit -qm old;"
    "git update-index --split-index; git switch -qd",
], ids=["unborn", "sha256", "worktree", "shallow", "detached"])
def test_kinds_of_repository(dev, work, setup):
    host(setup, work)
    sandbox = dev.start("--ephemeral", cwd=work / "project")
    head = sandbox.sh("echo new >file; git add file; git commit -qm new; git rev-parse HEAD")
    assert "left out" not in apply(sandbox).stderr
    assert host("git fsck --no-dangling; git status --short; git rev-parse HEAD", work / "project") == head


@pytest.mark.long
def test_nothing_that_git_would_run_is_applied(dev, home, work, project):
    host("git init -q nested; git init -q --bare bare.git; mkdir half half/{objects,refs}", project)
    sandbox = dev.start("--ephemeral", "--mode", "audit", "--write", "~/notes", cwd=project)
    sandbox.sh(f"""evil='touch {work}/ran'; git commit -qm good --allow-empty; echo fine >a; echo >~/notes
        git init -q made; git init -q --bare made.git; git stash -q; git replace HEAD HEAD~; git stash apply -q
        for git in .git nested/.git bare.git made/.git made.git; do
            printf '#!/bin/sh\\n%s\\n' "$evil" | tee $git/hooks/{{post-index-change,reference-transaction}}
            chmod +x $git/hooks/*; git config -f $git/config core.fsmonitor "$evil"
        done
        mkdir sub/.GIT .cordon-apply .git/rebase-merge; echo "exec $evil" >.git/rebase-merge/git-rebase-todo
        echo 'ref: refs/heads/x' >half/HEAD; cp .git/config half; rmdir half/refs
        echo 'gitdir: ../made.git' >sub/.git; echo "$evil" >.envrc; ln -s sub .vscode
        echo /elsewhere >.git/objects/info/alternates""")
    reasons = left_out(sandbox)
    assert {name: reasons.get(name) for name in [
        ".git/config", ".git/hooks", ".git/rebase-merge", "nested/.git", "bare.git", "made/.git", "made.git", "half",
        "sub/.git", "sub/.GIT", ".envrc", ".vscode", "refs/stash", f"{home}/notes"]} == {
        **dict.fromkeys([".git/config", ".git/hooks", ".git/rebase-merge"], "git-file"),
        **dict.fromkeys(["nested/.git", "bare.git", "made/.git", "made.git", "half", "sub/.git", "sub/.GIT"],
                        "repository"),
        ".envrc": "locked", ".vscode": "locked", "refs/stash": "ref", f"{home}/notes": "outside"}
    assert "applied 1 file and 1 commit" in apply(sandbox, "--force").stderr
    assert host("git -C nested status >&2; git log --format=%s; git for-each-ref --format='%(refname)'", project) == (
        "good\nfirst\nrefs/heads/main\n")
    assert not (work / "ran").exists() and not sh("grep -rl 'touch /work' . || true", cwd=project)
    assert not (project / ".git/objects/info/alternates").exists()
    assert f"touch '{work}/ran'" in sandbox.exec("git status").stderr


@pytest.mark.long
def test_a_nested_repository_keeps_its_hooks_wherever_they_are(dev, project):
    host("git init -q in; cd in; git config core.hooksPath tools/hooks; git config include.path ../shared", project)
    sandbox = dev.start("--ephemeral", "--mode", "audit", cwd=project)
    sandbox.sh("cd in; mkdir -p tools/hooks; touch tools/hooks/pre-commit tools/fine shared")
    assert left_out(sandbox) == {"in/tools/hooks/pre-commit": "locked", "in/shared": "locked"}
    sandbox.sh("cd in; mv tools other; ln -s other tools")
    apply(sandbox)
    assert sorted(os.listdir(project / "in")) == [".git", "other"]


@pytest.mark.long
def test_no_link_is_followed(dev, work, home, project):
    make_tree(work, "victim/c", "victim/file")
    make_tree(home, ".ssh/id_ed25519")
    make_tree(project, f"out -> {work}/victim", f"file -> {work}/victim/file")
    sandbox, before = dev.start("--ephemeral", cwd=project), all_bytes(work / "victim")
    sandbox.sh("""rm out file; mkdir out; echo new | tee out/file file; ln -s ~/.ssh/id_ed25519 key
        ln -sf ~/.ssh/id_ed25519 .git/refs/heads/key; echo new >sub/c""")
    assert "\n+.ssh/id_ed25519" not in sandbox("diff").stdout
    host("mv sub real; ln -s ../victim sub", project)
    assert sandbox("apply").returncode == 1
    apply(sandbox, "--force")
    assert all_bytes(work / "victim") == before and (project / "key").is_symlink()
    assert host("cat out/file file sub/c; ls .git/refs/heads", project) == "new\nnew\nnew\nmain\n"


@pytest.mark.long
@pytest.mark.parametrize("forgery", [
    # A blob that is stored under another's id.
    """echo good >new; git add new; git commit -qm new
       path() { sed 's|..|.git/objects/&/|'; }
       cp -f $(echo evil | git hash-object -w --stdin | path) $(git rev-parse :new | path)""",
    # A tree with an entry called .git.
    """tree=$(printf '040000 tree %s\\t.git\\n' $(git rev-parse HEAD:sub) | git mktree)
       git update-ref HEAD $(git commit-tree -m evil $tree)""",
    "git rev-parse HEAD:a >.git/refs/heads/blob",
    "printf '%040d\\n' 1 >.git/refs/heads/main",
], ids=["poisoned", "dot git", "blob", "missing"])
def test_forged_commits_are_refused(sandbox, project, forgery):
    sandbox.sh(f"{forgery}; echo fine >b")
    before, repository = all_bytes(project), all_bytes(project / ".git")
    result = sandbox("apply")
    assert result.returncode == 1 and "it cannot be read: the commits" in result.stderr
    assert all_bytes(project) == before
    apply(sandbox, "--force")
    assert (project / "b").read_text() == "fine\n" and all_bytes(project / ".git") == repository


WORK = "echo 1 >a; rm b; rm -r sub; echo >sub; mkdir -p new/er; echo >new/er/file; git add -A; git commit -qm new"


def kill_at(sandbox, call, count, *options):
    """Has the worker of the sandbox's next job killed at that system call. Returns the tracer."""
    supervisor = sh(f"pgrep -of 'cordon start.*{sandbox.audit}'").strip()
    tracer = subprocess.Popen(["strace", "-fb", "execve", "-o", "/dev/null", "-p", supervisor,
                               "-e", f"inject={call}:{count}", *options], stderr=subprocess.PIPE)
    assert b"attached" in tracer.stderr.readline()
    return tracer


@pytest.mark.long
def test_an_apply_that_is_killed_at_any_step_changes_nothing(sandbox, project):
    sandbox.sh(WORK)
    before = all_bytes(project)
    for count in itertools.count(1):
        tracer = kill_at(sandbox, "renameat,renameat2", f"signal=KILL:when={count}")
        result = sandbox("apply")
        tracer.terminate()
        tracer.wait()
        if result.returncode == 0:
            break
        assert all_bytes(project) == before and "was killed" in result.stderr, result.stderr
    assert count > 12 and host("git status --short; git log --format=%s", project) == "new\nfirst\n"
    assert not sh("ls -d /tmp/.cordon-*-git-* 2>/dev/null || true")


@pytest.mark.long
def test_the_next_apply_undoes_one_that_died_with_its_sandbox(dev, sandbox, project):
    other = dev.start("--ephemeral", cwd=project)
    sandbox.sh(WORK)
    before = all_bytes(project)
    tracer = kill_at(sandbox, "renameat,renameat2", "signal=STOP:when=1", "-P", "c")
    caller = dev.popen("apply", sandbox.id, stderr=subprocess.PIPE)
    wait_for(lambda: not (project / "sub/c").exists() and execute("pgrep", "-r", "tT", "cordon-worker").stdout)
    os.killpg(int(sh("pgrep cordon-job")), signal.SIGKILL)
    tracer.terminate()
    tracer.wait()
    assert caller.wait(60) == 1 and all_bytes(project) != before
    assert "an earlier apply was cut short" in apply(other).stderr and all_bytes(project) == before
    sh("rm -rf /tmp/.cordon-*-git-*")


@pytest.mark.long
def test_a_full_disk_loses_nothing(dev, work):
    sh("mount -t tmpfs -o size=1M,uid=1000 none .", cwd=work)
    try:
        make_tree(work, "a", "z")
        sandbox = dev.start("--ephemeral", cwd=work)
        sandbox.sh("echo new >a; head -c 2M /dev/zero >big; rm z")
        before, result = all_bytes(work), sandbox("apply")
        assert result.returncode == 1 and "No space left on device" in result.stderr and all_bytes(work) == before
        sh(f"mount -o remount,size=9M {work}")
        apply(sandbox)
        assert sorted(os.listdir(work)) == ["a", "big"]
    finally:
        sh(f"umount -l {work}")


def test_snapshots(owner, work):
    project = make_files_to_change(work / "project")
    sandbox, before = owner.start("--ephemeral", cwd=project), all_bytes(project)

    def state():
        return sandbox.sh("tar -c --sort=name --mtime=@0 --exclude=pipe . $TMPDIR | sha256sum; stat -c %y long")

    first = state(), sandbox("snapshot").stdout.strip()
    sandbox.sh(f"{CHANGES}; chmod -R a-w moved; echo >$TMPDIR/file")
    second = state(), sandbox("snapshot").stdout.strip()
    sandbox.sh("chmod -R u+w .; rm -r ./*; echo >long; mkdir -p text/in")
    for expected, name in second, first, second, first:
        result = sandbox("restore", name)
        assert (result.returncode, result.stderr) == (0, "") and state() == expected
    assert all_bytes(project) == before
    host("echo host >>text", project)
    assert sandbox("diff").stdout == "" and "no snapshot '../s1'" in sandbox("restore", "../s1").stderr


@pytest.mark.long
def test_restoring_takes_commits_back_and_reveals_nothing(dev, project):
    make_tree(project, ".env")
    sandbox = dev.start("--ephemeral", cwd=project)
    sandbox.sh("echo 1 >a; git commit -qam kept; echo own >sub/.env")
    name = json.loads(sandbox("snapshot", "--json").stdout)["snapshot"]
    sandbox.sh("echo 2 >a; git commit -qam dropped; git gc -q")
    assert sandbox("restore", name).returncode == 0
    assert sandbox.sh("git fsck --no-dangling; git log --format=%s; cat .env || echo hidden") == "kept\nfirst\nhidden\n"
    apply(sandbox)
    assert host("cat a; git log --format=%s", project) == "1\nkept\nfirst\n"


@pytest.mark.long
def test_a_snapshot_that_does_not_fit(dev, project):
    sandbox = dev.start("--ephemeral", "--memory", "200M", cwd=project)
    sandbox.sh("head -c 60M /dev/zero >big")
    result = sandbox("snapshot")
    assert (result.returncode, result.stdout) == (1, "") and "No space left on device" in result.stderr
    sandbox.sh("head -c 30M /dev/zero >more; rm big")
    assert sandbox("snapshot").stdout == "s1\n"


def test_keep(owner, project):
    result = owner("run", *owner.options(), "--ephemeral", "--keep", "--name", "kept", "--", "sh", "-c",
                   "echo new >a; git commit -qam new; exit 3", cwd=project)
    owner.started.append("kept")
    sandbox = Lasting(owner, "kept")
    assert result.returncode == 3 and "cordon apply kept" in result.stderr and not BACKEND.leftovers()
    assert [each["kept"] for each in owner.status().values()] == [True]
    assert "has ended" in sandbox.exec("true").stderr and "+new" in sandbox("diff").stdout
    apply(sandbox)
    assert host("cat a; git log --format=%s", project) == "new\nnew\nfirst\n"
    assert sandbox("stop").returncode == 0 and "there is no sandbox" in sandbox("diff").stderr
    wait_until_all_have_gone()


@pytest.mark.long
def test_changes_are_kept_if_run_is_killed(dev, project):
    with Sandbox(None, "--ephemeral", "--keep", cwd=project, caller="dev") as running:
        dev.started.append(running.id)
        running.allows(lambda: calls.write("unsaved"))
        running.process.kill()
        wait_for(lambda: dev.status().get(running.id, {}).get("kept"), "the watchdog")
    assert "b/unsaved" in dev("diff", running.id).stdout


@pytest.mark.long
def test_only_the_owner_and_only_for_an_ephemeral_sandbox(dev, sandbox, project):
    plain = dev.start(cwd=project)
    sandbox.sh("echo new >a")
    for command in ["diff"], ["apply"], ["snapshot"], ["restore", "s1"]:
        line = [CORDON, command[0], sandbox.id, *command[1:]]
        assert "only from outside" in sandbox("exec", "--", *line).stderr
        assert "another user's" in execute(*line, cwd="/", **as_user("other")).stderr
        assert "is not ephemeral" in plain(*command).stderr
    assert (project / "a").read_text() == "a" and "add --ephemeral" in run("true", "--keep", cwd=project).stderr


@pytest.mark.long
def test_an_export_leaves_ignored_files_out_and_keeps_commits(project):
    script = "cd ..; echo 1 >a; git commit -qam one; echo 2 >b; mkdir __pycache__; printf '\\0' >__pycache__/x.pyc"
    result = run(script, "--ephemeral", "--export", "../../patch", cwd=project / "sub")
    assert "git ignores it: __pycache__" in result.stderr and "patch.bundle" in result.stderr
    assert host("git apply ../patch; cat a b; git fetch -q ../patch.bundle main; git log --format=%s FETCH_HEAD",
                project) == "1\n2\none\nfirst\n"
