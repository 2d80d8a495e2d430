"""A sandbox cannot make git, outside, run a program: not by the hooks in force, nor by an included file."""

import pytest

from harness import cordon, run, sh
from projects import as_dev, inside, outside, repository, works

HOOK = "#!/bin/sh\ntouch ~/ran\n"
SETTING = '[core]\nfsmonitor = "touch ~/ran #"\n'
# Like husky 9's: the stub runs the script of its own name in the directory above.
HUSKY = r"""mkdir -p .husky/_; echo '*' >.husky/_/.gitignore; git config core.hooksPath .husky/_
    printf '#!/bin/sh\n[ ! -f .husky/pre-commit ] || sh -e .husky/pre-commit\n' >.husky/_/pre-commit
    chmod +x .husky/_/pre-commit
"""
SUBMODULE = """git clone -q . ~/library; git -c protocol.file.allow=always submodule -q add ~/library library
    git -C library config core.hooksPath hooks; mkdir library/hooks"""

# The set-up, the file that the sandbox writes, its contents, and where the user then commits.
CASES = {
    "husky's stub": (HUSKY, ".husky/_/pre-commit", HOOK, "."),
    "husky's script": (HUSKY, ".husky/pre-commit", HOOK, "."),
    "the top": ("git config --global core.hooksPath .", "post-commit", HOOK, "."),
    "linked hook": ("ln -s ../../check .git/hooks/pre-commit", "check", HOOK, "."),
    "include": ("git config includeIf.onbranch:**.path ../a; git config -f a include.path b", "b", SETTING, "."),
    "global file": ("ln -s $PWD/dotfile ~/.gitconfig", "dotfile", SETTING, "."),
    "program": ("git config core.fsmonitor ./watch", "watch", HOOK, "."),
    "worktree": ("git worktree add -q in; mkdir in/h; git config core.hooksPath h", "in/h/pre-commit", HOOK, "in"),
    "submodule": (SUBMODULE, "library/hooks/pre-commit", HOOK, "library"),
}


@pytest.fixture
def project(unprivileged_runs, work, home):
    return repository(work, {"README": "x"})


def commit_runs_it(directory, home):
    outside("PATH=$PATH:.; git commit -qm outside --allow-empty", directory)
    return (home / "ran").exists()


@pytest.mark.parametrize("name", CASES)
def test_the_next_commit_runs_nothing_of_the_sandboxs(project, home, name):
    setup, file, text, where = CASES[name]
    outside(setup, project)
    write = f'printf %s "$TEXT" >{file}; chmod +x {file}'
    result = inside(write, project, TEXT=text)
    assert result.returncode == 1 and f"{file}: Permission denied" in result.stderr
    event, = [event for event in result.refusals if event["op"] != "unix"]
    assert event["path"] == str(project / file) and f"--except {project / file}" in result.stderr
    assert as_dev("explain", "write", file, cwd=project).stdout.startswith(f"deny\n{event['rule']}: files.")
    assert event["rule"].startswith("default.yaml:") and not commit_runs_it(project / where, home)

    works(write, project, "--except", file, TEXT=text)
    assert commit_runs_it(project / where, home)


@pytest.mark.parametrize("hooks, swap", [
    ("a/hooks", "mv a old; mv new a"), ("a/hooks", "rm -r a; ln -s new a"),
    ("a/../hooks", "rmdir a; ln -s new/hooks a")])
def test_a_directory_on_the_way_cannot_be_swapped(project, home, hooks, swap):
    outside(f"""git config core.hooksPath {hooks}; mkdir -p a new/hooks
        printf %s "$TEXT" >new/hooks/pre-commit; chmod +x new/hooks/pre-commit""", project, TEXT=HOOK)
    result = inside(swap, project)
    assert result.returncode == 1 and "Permission denied" in result.stderr and result.refusals
    assert not commit_runs_it(project, home)
    outside(f"rm -rf a old; mkdir a; {swap}", project)
    assert commit_runs_it(project, home)


def test_everyday_git_works_and_runs_the_hooks(project, home):
    outside(HUSKY + """echo 'echo checked >&2' >.husky/pre-commit; git config include.path ../shared
        git config -f shared alias.ci commit; git add -A; git commit -qm husky
        ln -s /dev/null ~/.gitconfig""", project)
    result = works("""git switch -qc work; echo y >README; git ci -qam change; echo z >README; git stash -q
        git switch -q -; git merge -q work; git stash pop -q; git reset -q --hard; git status -s
        : >/dev/null""", project)
    assert (result.stdout, result.stderr) == ("", "checked\n")


def test_husky_8_is_told_to_skip_its_install_only_while_locked(project):
    outside("git config core.hooksPath .husky", project)
    script = "echo $HUSKY,$husky_skip_init"
    assert works(script, project).stdout == "0,1\n"
    assert works(script, project, "--except", ".husky").stdout == ",\n"
    assert works(script, project, HUSKY=2).stdout == "2,\n"


@pytest.mark.needs("root_caller")
def test_root_reads_the_configuration_with_the_users_rights(work, home):
    project = repository(work, {"README": "x"})
    outside("git config core.hooksPath hooks; git config include.path $PWD/roots", project)
    sh("git config -f roots core.hooksPath secret; chmod 600 roots", cwd=project)
    result = run("mkdir secret; mkdir hooks", cwd=project)
    assert [event["path"] for event in result.refusals if event["op"] == "create"] == [str(project / "hooks")]
    sh("chmod 644 roots", cwd=project)
    assert cordon("explain", "--user", "dev", "write", "secret/x", cwd=project).returncode == 1


@pytest.mark.needs("root_caller")
def test_nothing_starts_if_an_earlier_run_hid_the_configuration(project):
    outside(SUBMODULE, project)
    hiding = inside("chmod 0 .git/modules", project)
    assert hiding.returncode == 0 and f"left a repository that git would enter at {project}/library" in hiding.stderr
    assert not (project / "library/.git").exists()
    for result in [inside("touch started", project), run("touch started", cwd=project)]:
        assert result.returncode == 125 and f"cannot list {project}/.git/modules: Permission denied" in result.stderr
    assert not (project / "started").exists()
