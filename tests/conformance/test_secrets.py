"""Secrets that have moved out of the home, secrets in the environment, and the caller's proxy."""

import os
import subprocess
from errno import EACCES, ENOENT

import pytest

import calls
import sites
from harness import CORDON, Sandbox, make_tree, policy_file
from projects import as_dev, dev, inside, outside, repository, works

MOVED = {
    "HOME": ("", ".ssh/id_ed25519"),
    "XDG_CONFIG_HOME": ("config", "config/gh/hosts.yml"),
    "XDG_DATA_HOME": ("data", "data/keyrings/login.keyring"),
    "GNUPGHOME": ("gpg", "gpg/private-keys-v1.d/key"),
    "KUBECONFIG": ("cluster", "cluster"),
    "AWS_SHARED_CREDENTIALS_FILE": ("aws-keys", "aws-keys"),
    "AWS_CONFIG_FILE": ("aws-config", "aws-config"),
    "DOCKER_CONFIG": ("docker", "docker/config.json"),
    "NETRC": ("netrc", "netrc"),
    "CODEX_HOME": ("codex", "codex/auth.json"),
    "CLAUDE_CONFIG_DIR": ("claude", "claude/.credentials.json"),
    "CARGO_HOME": ("cargo", "cargo/credentials.toml"),
    "GH_CONFIG_DIR": ("gh", "gh/hosts.yml"),
    "PGPASSFILE": ("pgpass", "pgpass"),
}
PROXY = f"echo.test:{sites.UPSTREAM_PORT}"
PROXY_URL = f"http://worker:s3cret@{PROXY}"


@pytest.fixture
def project(unprivileged_runs, work, home):
    return repository(make_tree(work, "project/") / "project", {"README": "x"})


@pytest.fixture
def moved(work):
    return make_tree(work, "moved/") / "moved"


def test_secrets_are_hidden_where_variables_put_them(caller, work, home, moved):
    make_tree(moved, ".ssh/config", "config/editor", *[file for _, file in MOVED.values()])
    make_tree(home, ".ssh/id_ed25519")
    variables = {name: str(moved / value) for name, (value, _) in MOVED.items()}
    project = make_tree(work, "project/") / "project"
    with Sandbox(cwd=project, caller=caller, env={**os.environ, **variables}) as sandbox:
        for path in [home / ".ssh/id_ed25519", *[moved / file for _, file in MOVED.values()]]:
            event = sandbox.refuses(lambda: calls.read(path), ENOENT, op="read", path=path)
            assert event["rule"].startswith("credentials.yaml:")
        sandbox.allows(lambda: (calls.read(moved / ".ssh/config"), calls.read(moved / "config/editor")))
    result = as_dev("explain", "read", moved / "cluster", cwd=project, **variables)
    assert result.returncode == 1 and "files.deny: ~/.kube" in result.stdout


@pytest.mark.needs("root_caller")
def test_under_sudo_a_preserved_variable_counts(project, moved):
    make_tree(moved, "cluster")
    result = subprocess.run(["sudo", f"KUBECONFIG={moved}/cluster", "cordon", "run", "--", "cat", moved / "cluster"],
                            cwd=project, text=True, capture_output=True, **dev())
    assert result.stdout == "" and f"allow with --except {moved}/cluster" in result.stderr, result.stderr
    assert works("cat $KUBECONFIG", project, "--except", moved / "cluster", KUBECONFIG=moved / "cluster").stdout


def test_odd_values_leave_work_alone(project):
    job = "echo x >/dev/null; cat /dev/null README; touch new"
    works(job, project, HOME="/", KUBECONFIG="/dev/null::", NETRC="/dev/null", XDG_CONFIG_HOME=".", GNUPGHOME="")
    result = inside(job, project, GNUPGHOME=project)
    assert (result.returncode, result.stdout) == (0, "x") and "warning: GNUPGHOME names the project" in result.stderr


@pytest.mark.parametrize("variable, state", [("HOME", ".claude/"), ("CLAUDE_CONFIG_DIR", "")])
def test_an_agent_keeps_working_when_its_state_has_moved(project, moved, variable, state):
    make_tree(moved, f"{state}.credentials.json", f"{state}settings.json", ".claude.json")
    works(f"""cd {moved}; cat {state}.credentials.json .claude.json; mkdir {state}projects {state}backups
        mkdir .claude.json.lock; echo {{}} >.claude.json.tmp.1; mv .claude.json.tmp.1 .claude.json""",
          project, "-p", "claude-code", **{variable: moved})
    settings = moved / state / "settings.json"
    with Sandbox(None, "-p", "claude-code", cwd=project, caller="dev", env=dev(**{variable: moved})["env"]) as sandbox:
        sandbox.refuses(lambda: calls.write(settings), EACCES, op="write", path=settings)


def test_more_logins_are_hidden_from_all_but_their_agent(project, home):
    logins = {"claude-code": [".claude.json", ".config/anthropic/credentials/default.json"],
              "codex": [".codex/.credentials.json", ".codex/.env"],
              "gemini-cli": [".gemini/gemini-credentials.json", ".gemini/.env"],
              None: [".my.cnf", ".config/op/config", ".config/BraveSoftware/Cookies", ".gem/credentials"]}
    names = sum(logins.values(), [])
    make_tree(home, *names)
    with Sandbox(cwd=project) as sandbox:
        for path in [home / name for name in names]:
            sandbox.refuses(lambda: calls.read(path), ENOENT, op="read", path=path)
    for agent in filter(None, logins):
        assert inside(f"cd; cat {' '.join(names)}", project, "-p", agent).stdout == "".join(logins[agent])


def test_a_policy_that_denies_no_credentials_gets_a_warning(project):
    assert "warning: this policy denies no credentials" in inside("true", project, "-p", "github").stderr
    assert inside("true", project, "-p", "github", "-q").stderr == ""
    works("true", project, "-p", "github", "-p", "credentials")


def test_dropped_variables_are_named_only_when_something_failed(project):
    variables = dict(PGPASSWORD="s3cret", DATABASE_URL="postgres://app:s3cret@db/app", CACHE_URL="redis://cache",
                     SSH_AUTH_SOCK="/run/agent")
    script = 'echo "$PGPASSWORD,$DATABASE_URL,$CACHE_URL"'
    assert outside(script, project, **variables).count("s3cret") == 2
    assert works(script, project, **variables).stdout == ",,redis://cache\n"
    result = inside(f"{CORDON} why; false", project, **variables)
    assert result.stderr == """cordon: dropped from the environment: PGPASSWORD, DATABASE_URL
      to pass one on, list it under env.keep in a policy
"""
    assert "PGPASSWORD, DATABASE_URL" in result.stdout and "s3cret" not in result.stdout
    keep = policy_file({"include": ["default"], "env": {"keep": ["DATABASE_URL"]}})
    assert works(script, project, "-p", keep, **variables).stdout == ",postgres://app:s3cret@db/app,redis://cache\n"


def test_git_works_when_one_of_its_settings_held_a_password(project):
    result = works("git config user.name; env", project, GIT_CONFIG_COUNT=2,
                   GIT_CONFIG_KEY_0="url.https://me:s3cret@forge.test/.insteadOf", GIT_CONFIG_VALUE_0="forge:",
                   GIT_CONFIG_KEY_1="user.name", GIT_CONFIG_VALUE_1="Somebody")
    assert result.stdout.startswith("Somebody\n") and "s3cret" not in result.stdout


def test_the_sandbox_is_not_steered_at_the_callers_proxy(project, servers):
    variables = dict(http_proxy=PROXY_URL, ALL_PROXY=PROXY)
    result = inside("curl -sS web.test; curl -s evil.test", project, "--allow", "web.test", **variables)
    assert result.stdout == "web.test" and {event["host"] for event in result.refusals} == {"evil.test"}
    assert "--allow evil.test" in result.stderr and "network.upstream" not in result.stderr
    assert "s3cret" not in result.stderr
    result = inside("curl -s evil.test", project, ALL_PROXY=f"socks5://{PROXY}")
    assert "set network.upstream to an http:// proxy" in result.stderr

    upstream = policy_file({"include": ["default"], "network": {"allow": ["web.test"], "upstream": PROXY_URL}})
    assert works("curl -sS web.test", project, "-p", upstream, **variables).stdout == "web.test"
    # A policy may allow the proxy on purpose, and this is what that costs.
    assert works("curl -sS evil.test", project, "--allow", PROXY, **variables).stdout == "evil.test"


@pytest.mark.parametrize("proxy, allowed", [(PROXY, "web.test"), (PROXY, "echo.test"),
                                            (f"{sites.FAR4}:{sites.UPSTREAM_PORT}", "web.test")])
def test_the_proxy_is_never_advised(project, servers, proxy, allowed):
    script = f"curl -s -x http://worker:s3cret@{proxy} evil.test"
    assert outside(script, project) == "evil.test"
    result = inside(f"{script} || {CORDON} why", project, "--allow", allowed, https_proxy=f"http://{proxy}")
    assert result.refusals
    for text in result.stdout, result.stderr:
        assert "it is your proxy, which cordon uses by itself" in text and "--allow" not in text


def test_learn_writes_the_hosts_and_not_the_proxy(project, servers):
    result = inside(f"curl -sS web.test; curl -sS -x {PROXY_URL} evil.test", project, "-o", "p.yaml", verb="learn",
                    http_proxy=PROXY_URL)
    text = (project / "p.yaml").read_text()
    rules = "".join(line.partition("#")[0] for line in text.splitlines())
    assert result.stdout == "web.testevil.test" and "web.test" in rules and "echo.test" not in rules
    assert "network.upstream" in result.stderr and "network.upstream" in text and "s3cret" not in text
