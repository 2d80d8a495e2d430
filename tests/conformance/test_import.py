"""Claude Code's settings, imported, and then run with the command that import prints."""

import errno
import json
import os
import shlex

import pytest

from harness import make_tree, temporary_path
from projects import as_dev, inside, outside, repository, works

WORDS = "token secret password credential private apikey wallet keystore cookie vault backup payroll invoice".split()


@pytest.fixture
def project(unprivileged_runs, work, home):
    make_tree(home, ".ssh/id_ed25519", ".ssh/config", ".ssh/known_hosts", ".okta/okta.yaml", ".kube/config", ".cache/",
              ".claude/.credentials.json", ".claude.json", ".local/bin/claude", "notes", "shared/a")
    return repository(work, {"README": "x", "src/secrets/a": "x", "src/my_token.txt": "x", "ci/run": "x", "kept": "x"})


def imported(settings, project):
    """The options of the command that import suggests."""
    source, policy = temporary_path(".json"), temporary_path(".yaml")
    source.write_text(json.dumps(settings))
    result = as_dev("import", "claude", source, cwd=project)
    assert result.returncode == 0, result.stderr
    policy.write_text(result.stdout)
    words = shlex.split(result.stderr.splitlines()[-1].partition("cordon run ")[2])
    assert words[-2:] == ["--", "claude"]
    return [policy if word == "FILE" else word for word in words[:-2]]


def check_refused(script, path, error, project, options):
    result = inside(script, project, *options)
    assert result.returncode and os.strerror(error) in result.stderr, result.stderr
    assert any(event["path"] == str(path) for event in result.refusals), result.refusals
    outside(script, project)


AGENT_WORK = """cat ~/.claude/.credentials.json ~/.local/bin/claude; touch ~/.claude/state
echo {} >~/.claude.json.tmp.1; mv ~/.claude.json.tmp.1 ~/.claude.json
mkdir -p $XDG_CACHE_HOME/a; echo y >>README; git commit -qm more README"""


def test_imported_denials_and_grants_hold_beside_the_agents_policy(project, home):
    options = imported({
        "sandbox": {"filesystem": {"allowRead": ["kept"], "allow": ["~/.kube"],
                                   "deny": ["~/notes", {"path": "ci", "access": "write"}]}},
        "permissions": {"deny": ["Read(./kept)", "Read(secrets/**)", "Bash(rm:*)",
                                 *(f"Read(**/*{word}*)" for word in WORDS if word != "secret")]}}, project)
    result = inside(f"{AGENT_WORK}; cat ci/run ~/.ssh/known_hosts; touch ~/.kube/config; mkdir d; mv d e", project,
                    *options)
    assert result.returncode == 0, result.stderr
    for path in [project / "kept", project / "src/secrets/a", project / "src/my_token.txt", home / "notes",
                 home / ".okta/okta.yaml", home / ".ssh/config"]:
        check_refused(f"cat {path}", path, errno.ENOENT, project, options)
    check_refused("echo y >>ci/run", project / "ci/run", errno.EACCES, project, options)


@pytest.mark.parametrize("settings", [
    {"permissions": {"blockReadsOutsideWorkingDirectories": True, "additionalDirectories": ["~/shared"]}},
    {"sandbox": {"filesystem": {"denyRead": ["~"], "allowWrite": ["~/shared"], "allowRead": ["~/.gitconfig"]}}},
], ids=["blocked", "denied"])
def test_the_agent_works_with_an_imported_policy_that_closes_the_home(project, home, settings):
    options = imported(settings, project)
    works(f"{AGENT_WORK}; touch ~/shared/a", project, "-q", *options)
    check_refused("cat ~/notes", home / "notes", errno.ENOENT, project, options)
