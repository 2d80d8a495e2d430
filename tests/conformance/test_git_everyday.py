"""Everyday git gives the same statuses, refs, trees and settings inside as outside."""

import pytest

import isolation
from harness import make_tree, policy_file, run, sh
from projects import inside, outside, repository, works

# Commits get the same ids on both sides.
FIXED = dict(GIT_AUTHOR_DATE="2020-01-01T00:00Z", GIT_COMMITTER_DATE="2020-01-01T00:00Z", GIT_EDITOR="true",
             GIT_CONFIG_COUNT=1, GIT_CONFIG_KEY_0="protocol.file.allow", GIT_CONFIG_VALUE_0="always")

# A team's repository. Its branches differ in each kind of locked or hidden file.
SETUP = r"""
git init -q library; (cd library; echo code >code; echo A=1 >.env; git add .; git commit -qm library)
git init -q --bare mirror.git; git init -q --bare origin.git; git clone -q origin.git seed 2>/dev/null; cd seed
mkdir -p apps/api docs .husky .claude; echo one >README; echo api >apps/api/main; echo doc >docs/page
echo PORT=1 >.env; echo PORT=2 >apps/api/.env; echo PORT= >.env.example
echo '{"a":1}' >.mcp.json; echo 'use a' >.envrc; echo '{}' >.claude/settings.json
printf '#!/bin/sh\ntrue\n' >.husky/pre-commit; chmod +x .husky/pre-commit
git submodule -q add ../library library; git add -A; git commit -qm start; git push -q origin main
git switch -qc teammate; echo '{"a":2}' >.mcp.json; echo 'use b' >.envrc; echo PORT=3 >.env
echo : >>.husky/pre-commit; git commit -qam tools
mkdir .vscode .codex .codex/rules; echo '{}' >.vscode/tasks.json; echo rule >.codex/rules/a; git rm -q .claude/*
echo B=1 >.env.production; git add -A; git commit -qm more
echo '{"a":3}' >.mcp.json; git commit -qam again; git push -q origin teammate
git switch -qc docs main; echo more >>docs/page; git commit -qam docs; git push -q origin docs
cd ..; git clone -q origin.git project; cd project; git config core.hooksPath .husky
"""

COMMANDS = """
git status --short
git commit -qam nothing
git switch -q teammate
git status --short
git commit -qam nothing
git pull -q
git switch -q main
git switch -qc work
echo two >>README; git commit -qam two
git push -qu origin work
git pull -q
git branch -m work renamed
git branch --set-upstream-to origin/main
git rebase -q teammate
git status --short
git switch -q main
echo three >new; git add new; git commit -qm three
git merge -q --no-edit teammate
git reset -q --hard HEAD^
git cherry-pick main..teammate >/dev/null
git revert --no-edit HEAD >/dev/null
git rebase -q --onto origin/docs origin/main
git checkout -q origin/main -- .mcp.json .envrc
git stash -q
git stash pop -q
git restore -SW .
git format-patch -1 --stdout teammate | git am -q
git switch -q --detach origin/main
git switch -q docs
git config user.email agent@example.com
git config pull.rebase true
git config --unset pull.rebase
git config blame.ignoreRevsFile .git-blame-ignore-revs
git config core.hooksPath .husky
git remote add mirror ../mirror.git
git remote add upstream https://git.test/acme/app.git
git remote set-url upstream git@git.test:acme/app.git
git fetch -q mirror
git remote remove upstream
git remote rename origin team
git remote rename team origin
git sparse-checkout set docs
ls
git sparse-checkout disable
git submodule -q update --init
git -C library status --short
git -C library switch -qc change
git submodule -q sync
git submodule -q add ../library second
git commit -qm second
git submodule -q deinit -f second
git submodule -q update --init second
git worktree add -q .claude/worktrees/side teammate
git -C .claude/worktrees/side commit -q --allow-empty -m side
git -C .claude/worktrees/side push -qu origin HEAD:side
git worktree remove .claude/worktrees/side
git worktree add -q -b topic topic origin/docs
git worktree remove topic
git worktree prune
git branch -qD renamed
git tag v1
git gc -q
git clean -qfd
git status --short
""".strip().splitlines()

STATE = """git for-each-ref; git ls-files -s -t; git status --short; git config --local --list; git worktree list
    git -C library config --local --list; ls .git/worktrees 2>/dev/null || true
    find . -name .git -prune -o -type f -printf '%p %m ' -exec cat {} ';' | sort"""


def script(commands):
    return "set +e\n" + "".join(f"{{ {line}; }} 2>&1; echo \"$? from line {number}\"\n"
                                for number, line in enumerate(commands))


def on_both_sides(work, commands, prepare="", **variables):
    """The output and the state after the commands: outside, and then inside at the same paths."""
    results, top, variables = [], work / "team", {**FIXED, **variables}
    for confined in (False, True):
        outside(SETUP + prepare, make_tree(top), **variables)
        if confined:
            result = inside(script(commands), top / "project", "--write", top / "origin.git", **variables)
        text = result.stdout if confined else outside(script(commands), top / "project", **variables)
        results.append((text.splitlines(), outside(STATE, top / "project", **variables).splitlines()))
        outside("rm -rf team", work)
    return *results, result


@pytest.fixture
def project(unprivileged_runs, work, home):
    return repository(make_tree(work / "app"), {"README": "x", ".mcp.json": "old"})


@pytest.mark.long
def test_everyday_commands(unprivileged_runs, work, home):
    unconfined, confined, result = on_both_sides(work, COMMANDS)
    assert sum(line.startswith("0 from") for line in unconfined[0]) == len(COMMANDS) - 2, unconfined[0]
    assert confined[0] == unconfined[0]
    assert confined[1] == unconfined[1]
    assert "refused" not in result.stderr


@pytest.fixture
def current_git():
    """The variables for conda-forge's git. Debian's is hidden, so that cordon uses that one too."""
    tools = "/src/build/guest/git"  # from tests/work.mk
    sh("mount --bind /dev/null /usr/bin/git")
    yield dict(PATH=f"{tools}/bin:/usr/bin", GIT_EXEC_PATH=f"{tools}/libexec/git-core",
               GIT_TEMPLATE_DIR=f"{tools}/share/git-core/templates", GIT_CONFIG_SYSTEM="/etc/gitconfig")
    sh("umount /usr/bin/git")


@pytest.mark.slow
@pytest.mark.parametrize("references", ["files", "reftable"])
def test_everyday_commands_of_a_current_git(unprivileged_runs, work, home, current_git, references):
    unconfined, confined, result = on_both_sides(work, COMMANDS, GIT_DEFAULT_REF_FORMAT=references, **current_git)
    assert sum(line.startswith("0 from") for line in unconfined[0]) == len(COMMANDS) - 2, unconfined[0]
    assert confined == unconfined and "refused" not in result.stderr


@pytest.mark.long
@pytest.mark.parametrize("prepare", [
    "git config core.autocrlf true; git rm -rq --cached .; git reset -q --hard",
    "mv .mcp.json servers.json; ln -s servers.json .mcp.json; git add -A; git commit -qm link",
], ids=["CRLF", "link"])
def test_files_that_are_not_checked_out_as_git_stores_them(unprivileged_runs, work, home, prepare):
    commands = ["cat .env", "git switch -q teammate", "git status --short", "git commit -qam nothing",
                "git switch -q main", "git status --short"]
    unconfined, confined, result = on_both_sides(work, commands, prepare)
    assert confined == unconfined and "cordon:" not in result.stderr


@pytest.mark.long
def test_a_new_link_waits_for_the_user_and_is_never_reverted(project):
    outside("git switch -qc other; ln -sf README .mcp.json; git commit -qam link; git switch -q main", project)
    result = inside("git switch -q other; git commit -qam mine --allow-empty", project)
    assert [(event["op"], event["detail"]) for event in result.refusals if event["op"] != "unix"] == [
        ("create", "it would be a link to a file that is not locked")]
    assert not (project / ".mcp.json").is_symlink() and outside("git show HEAD:.mcp.json", project) == "README"


def test_a_few_of_each_kind(unprivileged_runs, work, home):
    commands = ["git switch -q teammate", "git status --short", "git switch -q main", "git submodule -q update --init",
                "git worktree add -q side docs", "git worktree remove side",
                "git checkout-index --prefix=.claude/copy/ .env"]
    unconfined, confined, result = on_both_sides(work, commands)
    assert confined == unconfined and "cordon:" not in result.stderr


@pytest.mark.long
def test_what_was_there_before_the_run_can_be_removed(unprivileged_runs, work, home):
    commands = ["git stash -q", "git stash pop -q", "git worktree remove side", "git submodule -q update",
                "git submodule -q deinit -f library", "git submodule -q update --init"]
    prepare = "git submodule -q update --init; git worktree add -q side docs; echo mine >.envrc"
    unconfined, confined, result = on_both_sides(work, commands, prepare)
    assert confined == unconfined and "cordon:" not in result.stderr


def test_the_summary_names_what_tools_will_run(project):
    outside("git switch -qc other; echo new >.mcp.json; git commit -qam new; git switch -q main", project)
    result = inside("git switch -q other; git init -q made; git worktree add -q side main; "
                    "cp -r made copy; mkdir -p bare/refs; touch bare/HEAD", project)
    assert result.returncode == 0 and "refused" not in result.stderr
    for line in [f"changed {project}/.mcp.json", f"made the repository {project}/made,",
                 f"made the worktree {project}/side,", f"{project}/copy,", f"{project}/bare,"]:
        assert line in result.stderr


@pytest.mark.parametrize("pull", ["git pull -q", pytest.param("git pull -q --rebase", marks=pytest.mark.long)])
def test_a_pulled_version_waits_for_the_user_and_is_never_reverted(project, work, pull):
    outside("""git clone -q app clone; cd clone; echo mine >mine; git add mine; git commit -qm mine
        git config pull.rebase false; cd ../app; echo theirs | tee .mcp.json >.envrc; git add -A
        git commit -qm theirs""", work)
    clone = work / "clone"
    result = inside(f"{pull}; git status --short; echo more >README; git commit -qam more", clone, GIT_EDITOR="true")
    assert (result.returncode, result.stdout) == (0, ""), result.stderr
    assert {(event["path"], event["detail"]) for event in result.refusals if event["op"] == "write"} == {
        (str(clone / name), "no commit from before this run has these contents") for name in (".mcp.json", ".envrc")}
    assert (clone / ".mcp.json").read_text() == "old" and not (clone / ".envrc").exists()

    outside("touch .mcp.json; git add -A; git commit -qam outside --allow-empty", clone)
    assert outside("git show HEAD:.mcp.json HEAD:.envrc", clone) == "theirs\ntheirs\n"
    for line in result.stderr.splitlines():
        outside(line.partition("read it: ")[2], clone)
    assert outside("cat .mcp.json .envrc; git status --short; git ls-files -t .mcp.json", clone) == \
        "theirs\ntheirs\nH .mcp.json\n"


def test_going_back_from_a_pulled_version_clears_the_mark(project, work):
    outside("git clone -q app clone; cd app; echo theirs >.mcp.json; git commit -qam theirs", work)
    result = inside("git fetch -q; git switch -q --detach origin/main; git switch -q main; git ls-files -t .mcp.json",
                    work / "clone")
    assert (result.returncode, result.stdout) == (0, "H .mcp.json\n") and "told git to skip" not in result.stderr


def test_a_read_only_file_is_not_reverted_either(project):
    outside("git switch -qc other; echo theirs >README; git commit -qam theirs; git switch -q main", project)
    result = inside("git switch -q other || true; git commit -qam mine --allow-empty", project, "-p",
                    policy_file({"include": ["default"], "files": {"readonly": ["README"]}}))
    assert f"left {project}/README as it was" in result.stderr and (project / "README").read_text() == "x"
    assert outside("git show other:README", project) == "theirs\n"


def test_an_install_script_that_sets_up_hooks_does_not_fail(project):
    command = "git config core.hooksPath hooks"
    result = inside(command, project, npm_lifecycle_event="prepare")
    assert result.returncode == 0 and "core.hookspath is not among the keys" in result.stderr
    assert "hooksPath" not in (project / ".git/config").read_text() and not (project / ".git/config.lock").exists()
    assert inside(command, project).returncode != 0 or isolation.differs("git")


@pytest.mark.needs("ephemeral")
def test_an_ephemeral_run_changes_only_its_own_copies(project):
    outside("git switch -qc other; echo new >.mcp.json; git commit -qam new; git switch -q main", project)
    result = run("""git config user.name Inside; git switch -q other; git config user.name; cat .mcp.json
        echo A=1 >.env; cat .env""", "--ephemeral", cwd=project)
    assert result.stdout == "Inside\nnew\nA=1\n" and (project / ".mcp.json").read_text() == "old"
    assert "Inside" not in (project / ".git/config").read_text()


@pytest.mark.needs("ephemeral")
def test_git_moves_a_directory_in_an_ephemeral_run_unless_it_holds_a_secret(project):
    outside("""mkdir -p src/deep apps; echo a | tee src/a src/deep/b apps/-a apps/z >/dev/null; ln -s /etc src/link
        chmod 750 src/deep; git add .; git commit -qm more; echo SECRET=1 >apps/.env""", project)
    result = run("""git mv src lib; stat -c %a lib/deep; git mv apps services || cat apps/.env || ls -A . apps
        git status --short -uno""", "--ephemeral", cwd=project)
    assert result.stdout.split() == """750 .: .git .mcp.json README apps lib apps: -a .env z
        R src/a -> lib/a R src/deep/b -> lib/deep/b R src/link -> lib/link""".split(), result.stderr
    assert "Invalid cross-device link" in result.stderr and (project / "src/a").exists()


@pytest.mark.slow
@pytest.mark.needs("ephemeral")
def test_apply_does_not_drop_commits_in_reftables(dev, work, current_git):
    outside("git init -q --ref-format=reftable; git commit -qm old --allow-empty", work, **current_git)
    sandbox = dev.start("--ephemeral", cwd=work, env={**dev.process["env"], **current_git})
    sandbox.sh("echo 1 >a")
    assert sandbox("apply").returncode == 0
    sandbox.sh("echo 2 >a; git add a; git commit -qm new")
    result = sandbox("apply")
    assert result.returncode == 1 and "with reftables" in result.stderr and (work / "a").read_text() == "1\n"
    sandbox.sh("git bundle create -q saved main")
    assert sandbox("apply", "saved").returncode == 0
    assert outside("git fetch -q saved main; git show FETCH_HEAD:a", work, **current_git) == "2\n"


def test_git_works_in_a_process_that_has_left_its_parent(project):
    works("""mkfifo done; (setsid sh -c 'sleep 0.2; git config user.name Away; echo $? >done' &)
        test "$(cat done)" = 0""", project)
    assert outside("git config user.name", project) == "Away\n"
