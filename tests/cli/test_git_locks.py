"""Which paths follow from git's configuration, as `explain` tells it. test_git_hooks.py enforces them."""

import os
import subprocess

import pytest
from product import CORDON, TOP

DEFAULT = (TOP / "policies/default.yaml").read_text()
HOOKS, CONFIG = (f"default.yaml:{DEFAULT.splitlines().index(line) + 1}"
                 for line in ['    - "{git}/hooks"', '    - "{git}/config"'])
SUBMODULE = """git init -q ../library; git -C ../library commit -qm start --allow-empty
    git -c protocol.file.allow=always submodule -q add ../library vendor/library; git commit -qm library
"""


class Project:
    """A repository and a home, which the sandbox may both write."""

    def __init__(self, top):
        self.top, self.root = top, top / "project"
        self.env = dict(PATH="/usr/bin:/bin", HOME=top / "home", GIT_AUTHOR_NAME="a", GIT_COMMITTER_NAME="a",
                        EMAIL="a@example.com")
        self.root.mkdir()
        self.sh("mkdir ~; git init -q -b main; git commit -qm start --allow-empty")

    def sh(self, script):
        subprocess.run(["bash", "-ec", script], cwd=self.root, env=self.env, check=True)

    def explain(self, path, *options, cwd="."):
        return subprocess.run([CORDON, "explain", "--write", self.top, *options, "write", path], cwd=self.root / cwd,
                              env=self.env, capture_output=True, text=True)

    def rule(self, path, *options, **where):
        """The rule that locks the path, or None if it is writable."""
        result = self.explain(path, *options, **where)
        assert result.returncode in (0, 1) and not result.stderr, result.stderr
        return result.stdout.splitlines()[1].partition(": files.")[0] if result.returncode else None


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


# The set-up, the rule, the paths that it locks, and those that stay writable.
CASES = {
    "relative": ("git config core.hooksPath tools/hooks", HOOKS, "tools/hooks/new .git/tools/hooks/update", "tools/x"),
    "absolute": ("git config core.hooksPath $PWD/../hooks/", HOOKS, "../hooks/pre-push", "../other"),
    "in the home": ("git config core.hooksPath '~/hooks'", HOOKS, "../home/hooks/pre-push", "../home/x"),
    "global": ("git config --global core.hooksPath hooks", HOOKS, "hooks/pre-push", "x"),
    "XDG": ("mkdir -p ~/.config/git; git config -f ~/.config/git/config core.hooksPath h", HOOKS, "h/x", "x"),
    "overridden": ("git config core.hooksPath a; git config --add core.hooksPath b", HOOKS, "a/x b/x", "c/x"),
    "wildcards": ("git config core.hooksPath '{a}*'", HOOKS, "{a}*/x", "{a}b/x"),
    "odd syntax": (r"printf '#\0\n[CoRe] HOOKSpath = \"a\"\\\nb ;c\n' >>.git/config".replace('\\"', '"'), HOOKS,
                   "ab/x", "a/x"),
    "the top": ("git config core.hooksPath .", HOOKS, "pre-commit post-checkout", "README src/pre-commit .git/index"),
    "above the top": ("git config core.hooksPath ..", HOOKS, "../pre-commit", "README ../x"),
    "turned off": ("git config core.hooksPath /dev/null", None, "", "pre-commit /dev/null"),
    "empty": ("git config core.hooksPath ''", None, "", "README"),
    "up from a link": ("mkdir -p a/b; ln -s a/b link; git config core.hooksPath link/../h", HOOKS, "a/h/x h/x", "a/x"),
    "husky": ("git config core.hooksPath .husky/_", HOOKS,
              ".husky/_/h .husky/pre-commit .husky/common.sh ../home/.config/husky/init.sh", "package.json"),
    "husky elsewhere": ("git config core.hooksPath .config/_", HOOKS, ".config/_/h .config/pre-push", ".config/x"),
    "linked hook": ("ln -s ../../tools/check .git/hooks/pre-commit", HOOKS, "tools/check", "tools/other"),
    "chain of links": ("mkdir -p h/pre-push.d; ln -s ../../a h/pre-push.d/1; ln -s b a; git config core.hooksPath h",
                       HOOKS, "a b", "c"),
    "link to the top": ("ln -s ../.. .git/hooks/top; ln -s loop .git/hooks/loop", None, "", "README"),
    "template": ("git config --global init.templateDir '~/t'", HOOKS, "../home/t/hooks/post-checkout", "t"),
    "global files": ("", CONFIG, "../home/.gitconfig ../home/.config/git/config", "../home/.config/git/ignore"),
    "linked global file": ("ln -s $PWD/dotfile ~/.gitconfig; git config -f dotfile include.path more", CONFIG,
                           "dotfile ../home/more", "more"),
    "absent include": ("git config include.path ../shared.cfg", CONFIG, "shared.cfg", "x"),
    "nested includes": ("mkdir d; git config includeIf.onbranch:other.path ../d/a; git config -f d/a include.path b\n"
                        "git config -f d/b include.path ../d/a; git config -f d/b core.fsmonitor ./watch", CONFIG,
                        "d/a d/b watch", "b d/watch"),
    "linked worktree": ("git worktree add -q in; git config core.hooksPath h", HOOKS, "h/x in/h/x", "in/x"),
    "worktree level": ("git worktree add -q in; git config extensions.worktreeConfig true\n"
                       "git -C in config --worktree core.hooksPath h", HOOKS, "in/h/x", "h/x"),
    "worktree at its top": ("git worktree add -q in; git config core.hooksPath .", HOOKS, "in/pre-push", "in/x"),
    "way to a worktree": ("git worktree add -q in; git config core.hooksPath h", CONFIG, ".git/worktrees/in/gitdir",
                          ".git/worktrees/in/HEAD"),
    "submodule": (SUBMODULE + "git -C vendor/library config core.hooksPath h", HOOKS, "vendor/library/h/x", "h/x"),
    "global in a submodule": (SUBMODULE + "git config --global core.hooksPath h", HOOKS, "vendor/library/h/x", "x"),
    "submodule's files": (SUBMODULE, CONFIG, ".git/modules/vendor/library/commondir "
                          ".git/modules/vendor/library/config.worktree", ".git/modules/vendor/library/index"),
    "script with no slash": (r"printf '[alias]x=!sh a\n' >~/.gitconfig; git config core.editor 'node b'", CONFIG,
                             "a b", "sh node"),
    "continued command": (r"printf '[core]\npager = s\\\nh a\n' >>.git/config", CONFIG, "a", "sh"),
    "program": ("git config gpg.ssh.program tools/sign", CONFIG, "tools/sign", "tools/x"),
}


@pytest.mark.parametrize("name", CASES)
def test_what_is_in_force_is_locked(project, name):
    setup, rule, locked, writable = CASES[name]
    project.sh(setup)
    wanted = {**dict.fromkeys(locked.split(), rule), **dict.fromkeys(writable.split())}
    assert {path: project.rule(path) for path in wanted} == wanted


@pytest.mark.parametrize("key, value, locked, writable", [
    ("core.fsmonitor", "true", [], ["true"]),
    ("filter.a.b.clean", "LANG=C/x './my tools/f' data/%f >out/log", ["my tools/f"],
     ["data/%f", "out/log", "LANG=C/x"]),
    ("diff.x.textconv", "env python3 -u show.py in.txt | sed -f t.sed s/a/b/", ["show.py", "t.sed"],
     ["in.txt", "s/a/b"]),
    ("merge.x.driver", '"$(git rev-parse --show-toplevel)"/m %A && $HOME/n', ["m", "../home/n"], ["%A"]),
    ("alias.x", "!sh -ec 'a/b; bash c' d", ["a/b", "c"], ["d"]),
    ("alias.x", "!python3 -m pytest tests/x.py; sh src", [], ["pytest", "tests/x.py", "src/x"]),
    ("alias.x", "src/main.c", [], ["src/main.c"]),
    ("credential.https://a.example.helper", "!bin/login get", ["bin/login"], ["get"]),
    ("core.editor", "./" + "x" * 300 + " '\\", [], ["README"]),
])
def test_programs_in_a_line_of_shell(project, key, value, locked, writable):
    project.env.update(KEY=key, VALUE=value)
    project.sh('mkdir src; git config "$KEY" "$VALUE"')
    assert [path for path in locked + writable if project.rule(path)] == locked


@pytest.mark.parametrize("variables, file", [
    (dict(GIT_CONFIG_GLOBAL="{root}/git/config"), CONFIG),
    (dict(GIT_CONFIG_SYSTEM="{root}/git/config"), CONFIG),
    (dict(XDG_CONFIG_HOME="{root}"), CONFIG),
    (dict(GIT_CONFIG_COUNT="1", GIT_CONFIG_KEY_0="core.hooksPath", GIT_CONFIG_VALUE_0="h"), None),
    (dict(GIT_CONFIG_PARAMETERS="'include.path'='{root}/git/config'"), CONFIG),
])
def test_variables(project, variables, file):
    project.sh("mkdir git; git config -f git/config core.hooksPath h")
    assert project.rule("h/x") is None
    project.env.update({name: value.format(root=project.root) for name, value in variables.items()})
    assert (project.rule("h/x"), project.rule("git/config")) == (HOOKS, file)


def test_from_a_subdirectory_a_linked_worktree_and_no_repository(project):
    project.sh("git config core.hooksPath h; mkdir src; git worktree add -q ../linked")
    assert (project.rule("../h/x", cwd="src"), project.rule("h/x", cwd="src")) == (HOOKS, None)
    assert project.rule("h/x", cwd="../linked") == project.rule("../project/h/x", cwd="../linked") == HOOKS
    assert project.rule(".gitconfig", cwd="../home") == CONFIG


@pytest.mark.parametrize("files, rule", [
    ('readonly: ["{git}/hooks"]', "p.yaml:3"), ('readonly: ["{git}/config"]', "p.yaml:3"),
    ("deny: [.git/hooks/]", "p.yaml:3"), ('readonly: ["{git}/info"]', None),
    ('readonly: ["{git}/hooks"]\n  except: ["{root}/.husky"]', None)])
def test_a_policy_of_ones_own(project, files, rule):
    project.sh("git config core.hooksPath .husky/_")
    (project.root / "p.yaml").write_text(f"version: 1\nfiles:\n  {files}\n")
    assert project.rule(".husky/_/h", "-p", "p.yaml") == rule


def test_except_lifts_what_it_names(project):
    project.sh("git config core.hooksPath .husky/_")
    for lifted in [".husky", ".husky/_", ".husky/_/h"]:
        assert project.rule(".husky/_/h", "--except", lifted) is None
    assert project.rule(".husky/pre-commit", "--except", ".husky/_") == HOOKS


def test_check_prints_only_what_was_written(project):
    def check():
        result = subprocess.run([CORDON, "check", "default"], cwd=project.root, env=project.env, capture_output=True)
        return result.returncode, result.stdout, result.stderr

    before = check()
    project.sh("git config core.hooksPath .husky")
    assert check() == before and before[0] == 0


@pytest.mark.parametrize("setup, cause", [
    ("printf '[core]\\nhooksPath = \"h' >extra", "git cannot parse {}"),
    ("mkfifo extra", "{} is not a regular file"),
    ("truncate -s 17M extra", "cannot read {}: File too large"),
])
def test_a_configuration_that_cannot_be_read_is_an_error(project, setup, cause):
    project.sh(f"git config include.path $PWD/extra; {setup}")
    result = project.explain("README")
    assert (result.returncode, result.stdout) == (2, "") and cause.format(project.root / "extra") in result.stderr


def test_nothing_of_the_projects_is_run(project):
    project.sh("""mkdir bin; printf '#!/bin/sh\\ntouch %s/ran\\n' $PWD >bin/git; chmod +x bin/git
        git config core.fsmonitor bin/git; git config core.pager bin/git""")
    project.env.update(PATH=f"{project.root}/bin:/usr/bin", GIT_TRACE=project.root / "ran")
    assert project.rule("bin/git") == CONFIG and not (project.root / "ran").exists()


def test_a_git_that_the_sandbox_could_change_is_not_run(project):
    """Whatever the policy grants, only root can change the system's git."""
    project.sh("git config core.hooksPath h")
    result = project.explain("h/x", "--write", "/")
    assert result.returncode == (2 if os.geteuid() == 0 else 1)
    assert ("a git that the sandbox cannot change" in result.stderr) == (os.geteuid() == 0)


def test_git_is_not_started_for_settings_that_name_no_file(project):
    """git would reject the last line."""
    project.sh(r"printf '[core]\neditor = vim\n[alias]\nst = status\nup = !git pull\n[' >~/.gitconfig")
    assert project.rule("README") is None
    project.sh("sed -i s,vim,./vim, ~/.gitconfig")
    assert "git cannot parse" in project.explain("README").stderr
