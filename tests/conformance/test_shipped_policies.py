"""What the shipped policies keep shut, and whom the package managers' policies ask."""

import pathlib

import pytest

import mirrors
from harness import cordon, make_tree, policy_file
from projects import as_dev, inside, outside, repository, works

# Stands in for go, which is slow to start, and says how it was run.
TOOL = """#!/bin/sh
echo "$0 $(id -u) $PWD $LEAK" >>/home/dev/asked
echo "{\\"GOPROXY\\": \\"$(cat ~/.config/go/env)\\", \\"GOSUMDB\\": \\"off\\"}"
"""


@pytest.fixture
def project(unprivileged_runs, work, home):
    return repository(work, {"README": "x"})


def install(directory):
    (make_tree(directory, "go") / "go").write_text(TOOL)
    (directory / "go").chmod(0o755)
    return directory


def allowed(result):
    return [line.split('"')[1] for line in result.stdout.splitlines() if line.endswith("go.yaml:6")]


@pytest.mark.needs("root_caller")
def test_a_registry_is_asked_for_once_as_the_user_and_outside_the_project(project, home, servers):
    settings = make_tree(home, ".config/go/env") / ".config/go/env"
    settings.write_text(f"https://me:s3cret@{mirrors.HOST}/go")
    path = f"{install(project / 'bin')}:bin::{install(home / 'tools')}:/usr/bin"

    result = cordon("run", "--user", "dev", "-p", "default", "-p", "go", "--", "curl", "-sS", f"http://{mirrors.HOST}/",
                    cwd=project, env=dict(PATH=path, LEAK="root's"))
    assert result.stdout == mirrors.HOST
    assert allowed(as_dev("check", "go", cwd=project, PATH=path)) == [mirrors.HOST]
    assert (home / "asked").read_text() == f"{home}/tools/go 1000 / \n"
    answer = home / ".local/state/cordon/registries/go"
    assert answer.stat().st_uid == 1000 and "s3cret" not in answer.read_text()

    settings.write_text("https://other.test:8443")
    assert allowed(as_dev("check", "go", cwd=project, PATH=path)) == ["other.test:8443"]

    result = inside(f"echo x >>{answer}", project, "--write", "~/.local")
    assert "Permission denied" in result.stderr and result.refusals[0]["rule"] == "builtin:cordon"
    outside(f"echo x >>{answer}", project)


@pytest.mark.parametrize("writable, cause", [("~/tools", "PATH has no go"), ("~/lib/go/x", "PATH has no go"),
                                             ("~/.config", "could write /home/dev/.config/go/env")])
def test_a_tool_that_the_sandbox_could_change_is_not_asked(project, home, writable, cause):
    make_tree(home, ".config/go/env")
    policy = policy_file({"include": ["default", "go"], "files": {"write": [writable]}})
    result = as_dev("check", policy, cwd=project, PATH=install(home / "tools"))
    assert result.returncode == 0 and "{go} allows nothing" in result.stderr and cause in result.stderr
    assert allowed(result) == [] and not (home / "asked").exists()


@pytest.mark.slow
def test_learn_proposes_the_policy_of_a_package_manager_that_ran(project, home, servers):
    (make_tree(home, ".config/go/env") / ".config/go/env").write_text(f"http://{mirrors.HOST}")
    tools = install(home / "tools")
    for name in ["bash", "cat", "curl", "id"]:
        (tools / name).symlink_to(f"/usr/bin/{name}")
    result = inside(f"go 2>/dev/null; curl -sS http://{mirrors.HOST}/", project, "-o", "p.yaml", verb="learn",
                    PATH=tools)
    text = (project / "p.yaml").read_text()
    assert "\n  - go " in text and mirrors.HOST not in text.partition("version")[2], result.stderr


@pytest.mark.slow
def test_a_projects_own_npmrc_widens_nothing(project, home):
    outside("echo registry=https://mirror.test/ >~/.npmrc; echo registry=https://evil.test/ >.npmrc", project)
    outside("echo {} >package.json", project)
    assert outside("npm config get registry", project) == "https://evil.test/\n"
    verdicts = [as_dev("explain", "-p", "npm", "connect", host, cwd=project).returncode
                for host in ["mirror.test", "evil.test"]]
    assert verdicts == [0, 1]


AGENTS = {
    "claude-code": (".claude/.credentials.json", ".claude/projects/log",
                    ["~/.claude/settings.json", "~/.claude/hooks/stop", ".claude/settings.local.json",
                     ".claude/hooks/stop", ".mcp.json"]),
    "codex": (".codex/auth.json", ".codex/sessions/log",
              ["~/.codex/config.toml", "~/.codex/hooks.json", ".codex/config.toml"]),
    "gemini-cli": (".gemini/oauth_creds.json", ".gemini/tmp/log",
                   ["~/.gemini/settings.json", ".gemini/settings.json"]),
}


@pytest.mark.parametrize("agent", AGENTS)
def test_an_agent_keeps_its_state_but_cannot_rewrite_its_settings(project, home, agent):
    login, state, settings = AGENTS[agent]
    make_tree(home, state, *[each[0] for each in AGENTS.values()], *[name[2:] for name in settings if name[0] == "~"])
    make_tree(project, *[name for name in settings if name[0] != "~"])
    assert works(f"cat ~/{login}; echo x >>~/{login}; echo x >>~/{state}", project, "-p", agent).stdout == login

    others = [f"~/{each[0]}" for each in AGENTS.values() if each[0] != login]
    script = f"for file in {' '.join(settings)}; do echo x >>$file || true; done; cat {' '.join(others)}"
    result = inside(script, project, "-p", agent)
    assert (result.stderr.count("Permission denied"), result.stderr.count("No such file")) == (
        len(settings), len(others))
    assert {event["path"] for event in result.refusals if event["op"] != "unix"} == {
        str(project / pathlib.Path(name.replace("~", str(home)))) for name in settings + others}
    outside(script, project)
