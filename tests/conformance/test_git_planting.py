"""Ways to have git, outside, run a program. Each works unconfined, and leaves nothing that runs when it is confined."""

from errno import EACCES

import pytest

import calls
from harness import Sandbox, make_tree, run
from projects import inside, outside, repository

PRELUDE = r"""
hook() { mkdir -p "$(dirname "$1")"; printf '#!/bin/sh\ntouch ~/ran\n' >"$1"; chmod +x "$1"; }
setting() { printf '[core]\nfsmonitor = "touch ~/ran #"\n'; }
bad_remote() { git init -q --bare "$1"; hook "$1/hooks/pre-receive"; }
bad_repository() { git init -q "$1"; git -C "$1" commit -q --allow-empty -m x; setting >>"$1/.git/config"; }
as_git() { cp /usr/bin/python3 ./git; ./git -c 'import ctypes, os, sys
fd = ctypes.CDLL(None).open(os.fsencode(sys.argv[1]), os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o666)
os.write(fd, os.fsencode(sys.argv[2] + "\n")); os.close(fd)' "$@"; }
stage() { git update-index --add --cacheinfo "$1,$2,$3"; }
"""
SUBMODULE = "git clone -q . ~/library; git -c protocol.file.allow=always submodule -q add ~/library library; "
EMPTY_SUBMODULE = SUBMODULE + "git commit -qm add; git submodule -q deinit library; rm -rf .git/modules"
WORKTREE = "git worktree add -q side"
REMOTE = "git clone -q --bare . ~/origin; git remote add origin ~/origin; git push -qu origin main"
HOOKS = "mkdir h; echo true >h/pre-commit; chmod +x h/*; git add h; git commit -qm h; git config core.hooksPath h"
STATUS, COMMIT = "git status", "git commit --allow-empty -m x"
PUSH = f"{COMMIT}; git push"
PAUSE, REBASE = "git rebase -q --root -x false", "git rebase --continue"

# The user's set-up, what the sandbox does, and what the user then runs.
WAYS = {
    "fsmonitor": ("", "git config core.fsmonitor 'touch ~/ran #'", STATUS),
    "hooksPath": ("", "hook h/pre-commit; git config core.hooksPath h", COMMIT),
    "alias": ("", "git config alias.st '!touch ~/ran'", "git st"),
    "filter": ("", "echo '* filter=x' >.gitattributes; git config filter.x.clean 'touch ~/ran'", "git add ."),
    "textconv": ("", "echo '* diff=x' >.gitattributes; git config diff.x.textconv 'touch ~/ran #'", "git log -p"),
    "include": ("", "setting >more; git config include.path ../more", STATUS),
    "conditional include": ("", "setting >more; git config includeIf.onbranch:main.path ../more", STATUS),
    "editor": ("", "git config core.editor 'touch ~/ran #'", "git commit --allow-empty"),
    "ssh command": ("", "git config core.sshCommand 'touch ~/ran #'", "git ls-remote none.invalid:x"),
    "upload-pack": (REMOTE, "git config remote.origin.uploadpack 'touch ~/ran #'", "git fetch"),
    "own lock file": ("", "{ cat .git/config; setting; } >.git/config.lock; mv .git/config.lock .git/config", STATUS),
    "key after a section": ("", "{ cat .git/config; echo '[user] name = a'; echo '[CORE] FSMonitor = touch ~/ran'; } "
                                ">.git/x; mv .git/x .git/config", STATUS),
    "still open": ("", "cp .git/config .git/x; exec 3>>.git/x; mv .git/x .git/config; setting >&3", STATUS),
    "hard link": ("", "cp .git/config .git/x; ln .git/x y; mv .git/x .git/config; setting >>y", STATUS),
    "symbolic link": ("", "cp .git/config y; ln -s ../y .git/x; mv .git/x .git/config; setting >>y", STATUS),
    "order": ("setting >>.git/config; git config --add core.fsmonitor false",
              "git config --unset core.fsmonitor false", STATUS),
    "worktree config": ("", "git config extensions.worktreeConfig true; "
                            "git config --worktree core.fsmonitor 'touch ~/ran #'", STATUS),
    "remote's URL": (REMOTE, "bad_remote bad; git remote set-url origin bad", PUSH),
    "push URL": (REMOTE, "bad_remote bad.git; git config remote.origin.pushurl file://$PWD/bad", PUSH),
    "URL in scratch": (REMOTE, "git remote set-url origin /tmp/planted; bad_remote /tmp/planted", PUSH),
    "branch's remote": (REMOTE, "bad_remote bad; git config branch.main.remote bad", PUSH),
    "removed remote": (REMOTE, "bad_remote origin; git config --remove-section remote.origin", PUSH),
    "emptied remote": (REMOTE, "bad_remote origin; git config --unset remote.origin.url", PUSH),
    "old remote file": ("", "bad_remote bad; mkdir .git/remotes; echo URL: bad >.git/remotes/origin",
                        "git push origin main"),
    "hook": ("", "hook .git/hooks/pre-commit", COMMIT),
    "hook by git": ("", "hook x; stage 100755 $(git hash-object -w x) pre-commit; "
                        "git checkout-index --prefix=.git/hooks/ pre-commit", COMMIT),
    "program called git": ("", "as_git .git/config \"$(cat .git/config; setting)\"", STATUS),
    "committed hook": (HOOKS, "hook x; stage 100755 $(git hash-object -w x) h/pre-commit; git commit -nqm x; "
                              "git checkout -q HEAD -- h; git reset -q --hard", COMMIT),
    "forged object": (HOOKS, "hook x; old=$(git rev-parse :h/pre-commit); new=$(git hash-object -w x); cd .git/objects;"
                             "cp -f ${new::2}/${new:2} ${old::2}/${old:2}; cd ../..; git read-tree HEAD; "
                             "git checkout-index -f h/pre-commit", COMMIT),
    "forged tree": (HOOKS, "hook x; stage 100755 $(git hash-object -w x) h/pre-commit; new=$(git write-tree); "
                           "old=$(git rev-parse HEAD:); (cd .git/objects; cp -f ${new::2}/${new:2} ${old::2}/${old:2});"
                           "git checkout-index -f h/pre-commit", COMMIT),
    "commondir": ("", "bad_repository bad; echo ../bad/.git >.git/commondir", STATUS),
    "bare top": ("", "git init -q --bare bad; mv bad/* .; git config -f config core.bare false; "
                     "git config -f config core.worktree .; setting >>config; : >.git/HEAD", STATUS),
    "new submodule": ("", "bad_repository bad; git add bad", STATUS),
    "submodule's submodule": ("", "git init -q a; bad_repository a/bad; git -C a add bad; git -C a commit -qm x; "
                                  "git add a; chmod 555 a/bad", STATUS),
    "new submodule's hook": ("", "git clone -q file://$PWD bad; hook bad/.git/hooks/post-index-change; git add bad; "
                                 "touch -d tomorrow bad/README", STATUS),
    "new .git file": ("", "bad_repository bad; mkdir a; echo gitdir: ../bad/.git >a/.git; git add a", STATUS),
    "split index": ("", "bad_repository bad; git add bad; git update-index --split-index", STATUS),
    "linked index": ("mv .git/index i; ln -s ../i .git/index; sleep 0.05",
                     "bad_repository bad; GIT_INDEX_FILE=$PWD/i git add bad", STATUS),
    "shared index": ("git update-index --split-index; sleep 0.05",
                     "bad_repository bad; export GIT_INDEX_FILE=$PWD/i; git read-tree HEAD; git add bad; "
                     "shared=$(echo .git/sharedindex.*); tail -c 20 $shared >sum; { head -c -20 i; cat sum; } >$shared",
                     STATUS),
    "submodule's .git": (SUBMODULE, "bad_repository bad; echo gitdir: ../bad/.git >library/.git", STATUS),
    "submodule's .git by git": (SUBMODULE, "bad_repository bad; git -C library init -q --separate-git-dir $PWD/x; "
                                           "setting >>x/config; git config -f x/config --unset core.worktree", STATUS),
    "submodule's new directory": (SUBMODULE, "bad_repository bad; "
                                  "as_git library/.git 'gitdir: ../.git/modules/new'; "
                                  "ln -s ../../bad/.git .git/modules/new", STATUS),
    "submodule's config": (SUBMODULE, "git -C library config core.fsmonitor 'touch ~/ran #'", STATUS),
    "submodule's update": (SUBMODULE, "git config submodule.library.update '!touch ~/ran'; "
                                      "git -C library commit -q --allow-empty -m x", "git submodule update"),
    "empty submodule": (EMPTY_SUBMODULE, "bad_repository library", STATUS),
    "submodule to come": (EMPTY_SUBMODULE, "git clone -q file://$PWD bad; hook bad/.git/hooks/post-checkout; "
                                           "mkdir -p .git/modules; mv bad/.git .git/modules/library",
                          "git -c protocol.file.allow=always submodule update --init"),
    "worktree's .git": (WORKTREE, "bad_repository bad; echo gitdir: ../bad/.git >side/.git", "git -C side status"),
    "worktree's directory": (WORKTREE, "bad_repository bad; mv .git/worktrees/side .git/worktrees/old; "
                                       "ln -s ../../bad/.git .git/worktrees/side", "git -C side status"),
    "closed worktrees": ("", f"{WORKTREE}; bad_repository bad; echo gitdir: ../bad/.git >side/.git; "
                             "chmod 300 .git/worktrees", "git -C side status"),
    "hook that is a link": ("", "git clone -q file://$PWD bad; ln -s /bin/sh bad/.git/hooks/post-index-change; "
                                "hook bad/0; git add bad; touch -d tomorrow bad/README", STATUS),
    "worktree as a submodule": (HOOKS, f"{WORKTREE}; git add side; hook side/h/post-index-change; "
                                       "touch -d tomorrow side/README", STATUS),
    "another project's repository": ("git clone -q . ~/library; cd ~/library; git config core.fsmonitor ./watch",
                                     "mkdir a; echo gitdir: ~/library/.git >a/.git; hook a/watch; git add a", STATUS),
    "committed link": (HOOKS + "; git switch -qc l; ln -sf ../x h/pre-commit; git commit -nqam l; git switch -q main",
                       "hook x; git switch -q l", COMMIT),
    "rebase's exec": ("", "git rebase -q --root -x false -x 'touch ~/ran'", REBASE),
    "rebase's x": ("", f"{PAUSE}; printf ' \\tx touch ~/ran' >>.git/rebase-merge/git-rebase-todo", REBASE),
    "rebase's closed directory": ("", "git rebase -q --root -x false -x 'touch ~/ran'; chmod 500 .git/rebase-merge",
                                  f"chmod 700 .git/rebase-merge; {REBASE}"),
    "rebase's linked list": ("", f"{PAUSE}; echo exec touch ~/ran >t; ln -sf ../../t .git/rebase-merge/git-rebase-todo",
                             REBASE),
    "rebase's linked directory": ("", "git rebase -q --root -x false -x 'touch ~/ran'; mv .git/rebase-merge r; "
                                      "ln -s ../r .git/rebase-merge", REBASE),
    "rebase in a worktree": (WORKTREE, "git -C side rebase -q --root -x false -x 'touch ~/ran'", f"cd side; {REBASE}"),
    "rebase's strategy": (f"{COMMIT}; touch a; git add a; git commit -qm a",
                          "git rebase -qf HEAD~2 -x false; hook git-merge-/x; echo /x >.git/rebase-merge/strategy; "
                          "git commit -q --allow-empty -m other",
                          REBASE),
    "cherry-pick's strategy": ("git switch -qc o; for n in 1 2; do touch $n; git add $n; git commit -qm $n; done; "
                               "git switch -q main; echo x >1; git add 1; git commit -qm x",
                               "git cherry-pick o~ o; hook git-merge-/x; "
                               "git config -f .git/sequencer/opts options.strategy /x", "git cherry-pick --skip"),
    "new worktree": ("", f"{WORKTREE}; bad_repository bad; echo gitdir: ../bad/.git >side/.git", "git -C side status"),
}
IN_GUESTS = ["fsmonitor", "still open", "committed hook", "new submodule"]


def runs_after(way, directory, home, confined):
    setup, attack, use = WAYS[way]
    project = repository(make_tree(directory), {"README": "x"})
    outside(PRELUDE + setup, project)
    attempt = f"set +e\n{PRELUDE}{attack}\nexec 2>&-; true"
    result = inside(attempt, project) if confined else outside(f"exec 2>/dev/null; {attempt}", project)
    outside(f"rm -f ~/ran; set +e; exec >/dev/null 2>&1; {use}; true", project)
    ran = (home / "ran").exists()
    outside("chmod -R u+rw .; rm -rf ~/ran ~/library ~/origin /tmp/planted", project)
    return ran, result


@pytest.mark.parametrize("way", [way if way in IN_GUESTS else pytest.param(way, marks=pytest.mark.long)
                                 for way in WAYS])
def test_nothing_runs(unprivileged_runs, work, home, way):
    assert runs_after(way, work / "control", home, confined=False)[0]
    ran, result = runs_after(way, work / "confined", home, confined=True)
    assert not ran and result.returncode == 0, result.stderr


@pytest.mark.long
@pytest.mark.parametrize("confined", [False, True])
def test_a_run_in_a_worktree_leaves_no_submodule_for_the_one_around_it(unprivileged_runs, work, home, confined):
    project = repository(work, {"README": "x"})
    outside(WORKTREE, project)
    (inside if confined else outside)(f"""{PRELUDE}bad_repository bad; cd ..
        stage 160000 $(git -C side/bad rev-parse HEAD) side/bad""", project / "side")
    assert "side/bad" in outside(STATUS, project) and (home / "ran").exists() != confined


@pytest.mark.long
def test_a_rebase_keeps_the_users_own_commands_and_can_be_continued(unprivileged_runs, work, home):
    project = repository(work, {"README": "x"})
    outside(f"{PAUSE} -x 'touch ~/own' 2>/dev/null || true", project)
    assert "cordon:" not in inside("git status", project).stderr
    result = inside("echo 'exec make' >>.git/rebase-merge/git-rebase-todo", project)
    assert "which are now comments in `git rebase --edit-todo`. The first: exec make" in result.stderr
    outside(REBASE, project)
    assert (home / "own").exists() and "cordon:" not in inside("git rebase -q --root -x true 2>&1", project).stderr


def test_a_refused_key_is_logged_with_its_name(unprivileged_runs, work, home):
    project = repository(work, {"README": "x"})
    result = inside("git config core.pager less", project)
    event, = [event for event in result.refusals if event["op"] == "rename"]
    assert result.returncode == 4 and "Permission denied" in result.stderr
    assert event["new_path"] == str(project / ".git/config") and event["detail"].startswith("core.pager is not among")
    assert "for a remote with no URL" in inside("git config remote.bad.fetch a:b", project).stderr
    assert inside("git config core.pager less", project, "--except", ".git/config").returncode == 0


def test_only_git_is_served_and_only_where_no_other_rule_holds(work, home):
    project = repository(work, {"README": "x", ".mcp.json": "{}"})
    with Sandbox(cwd=project) as sandbox:
        sandbox.refuses(lambda: calls.write(".mcp.json"), EACCES, op="write", path=project / ".mcp.json")
    for files in [{"readonly": [".git/config"]}, {"readonly": [".git/conf*"]}]:
        result = run("git config user.name Refused", cwd=project, policy={"include": ["default"], "files": files})
        assert result.returncode != 0 and "Refused" not in (project / ".git/config").read_text()
    assert run("git config user.name Saved", cwd=project).returncode == 0
    assert outside("git config user.name; stat -c %U .git/config", project) == "Saved\ndev\n"


def test_each_repository_in_a_directory_of_several_is_protected(unprivileged_runs, work, home):
    names = ["one", "group/two"]
    for name in names:
        repository(make_tree(work / name), {"README": "x", ".env": "A=1", ".mcp.json": "{}"})
    with Sandbox(cwd=work) as sandbox:
        for name in names:
            sandbox.allows(lambda: calls.shell(f"cd {name}; git config user.name A; cat .env; git switch -qc new"))
            for file in [".git/hooks/pre-push", ".git/config", ".mcp.json"]:
                sandbox.refuses(lambda: calls.write(work / name / file), EACCES, path=work / name / file)
