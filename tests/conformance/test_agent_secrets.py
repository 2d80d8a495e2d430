"""How the agents' policies lend a key or a login, with curl in the agent's place."""

import http.server
import json
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from errno import ENOENT

import pytest

import calls
from cloud import cloud, serving
from forge import TOKEN, credential, holds_token, with_token
from harness import Sandbox, as_user, cordon, make_tree, run, wait_for
from logins import Login

pytestmark = pytest.mark.long

ASK = 'curl -sS -H "x-api-key: $ANTHROPIC_API_KEY"'
REFRESH = "https://oauth2.googleapis.com/token"


@pytest.fixture
def service(forge):
    with cloud() as server:
        yield server


def as_dev(**variables):
    return with_token(HOME="/home/dev", **variables)


def claude(script, work, *options, **variables):
    return run(script, "-p", "claude-code", *options, cwd=work, env=as_dev(ANTHROPIC_API_KEY=TOKEN, **variables))


def keys(server):
    return [(request.host, request.target, request.headers["x-api-key"]) for request in server.requests]


@pytest.mark.parametrize("agent, login", [("claude-code", ".claude/.credentials.json"), ("codex", ".codex/auth.json"),
                                          ("gemini-cli", ".gemini/oauth_creds.json")])
def test_a_user_with_no_key_starts_as_before_and_can_log_in(work, home, agent, login):
    make_tree(home, f"{login.split('/')[0]}/")
    result = run(f"env; echo '{{}}' >~/{login}; cat ~/{login}", "-p", agent, cwd=work, env=as_dev(OPENAI_API_KEY=""))
    assert result.stdout.endswith("{}\n") and not result.stderr
    assert "stand-in" not in result.stdout and "SSL_CERT_FILE" not in result.stdout


def test_the_key_replaces_only_its_own_placeholder(service, work, home):
    result = claude(f"""env; {ASK} https://api.anthropic.com/lent
        curl -s -H 'x-api-key: own' https://api.anthropic.com/own; {ASK} https://platform.claude.com/other""", work)
    assert not holds_token(result.stdout)
    assert keys(service)[:2] == [("api.anthropic.com", "/lent", TOKEN), ("api.anthropic.com", "/own", "own")]
    assert not holds_token(str(keys(service)[2]))


def test_a_grant_keeps_what_was_lent_and_hidden(service, work, home):
    login = Login("claude-code", home)
    with Sandbox(None, "-p", "claude-code", cwd=work, env=as_dev(ANTHROPIC_API_KEY=TOKEN)) as sandbox:
        for verb in "grant", "revoke":
            assert cordon(verb, sandbox.id, "--allow", "echo.test", **as_user("dev")).returncode == 0
            path = login.path
            sandbox.refuses(lambda: calls.read(path), ENOENT, op="read", path=path)
            sandbox.call(lambda: calls.shell(f"{ASK} https://api.anthropic.com/"))
    assert [key for _, _, key in keys(service)] == [TOKEN] * 2


def test_the_users_own_narrower_credential_wins(service, work, home):
    own = credential("own", ["api.anthropic.com"], env="ANTHROPIC_API_KEY", header="x-api-key: {secret}",
                     requests=["GET /listed"], **{"from": {"env": "ANTHROPIC_API_KEY"}})
    run(f"{ASK} https://api.anthropic.com/{{listed,other}}", policy={"include": ["claude-code"], "credentials": [own]},
        cwd=work, env=as_dev(ANTHROPIC_API_KEY=TOKEN))
    assert [key for _, _, key in keys(service)] == [TOKEN, None]


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1"])
def test_a_gateway_on_the_host_without_tls(work, home, host):
    with serving(http.server.ThreadingHTTPServer, ("127.0.0.1", 0)) as gateway:
        authority = f"{host}:{gateway.server_port}"
        result = claude(f"env; {ASK} -d text $ANTHROPIC_BASE_URL/v1/messages; {ASK} http://{authority}/direct", work,
                        ANTHROPIC_BASE_URL=f"http://{authority}/llm")
    assert keys(gateway) == [(authority, "/llm/v1/messages", TOKEN)] and gateway.requests[0].body == b"text"
    assert result.stdout.endswith("{}") and not holds_token(result.stdout)


def test_a_gateway_with_a_name_and_one_in_the_agents_settings(service, work, home):
    result = claude(f"echo $ANTHROPIC_BASE_URL; {ASK} $ANTHROPIC_BASE_URL/", work,
                    ANTHROPIC_BASE_URL="https://service.test")
    assert result.stdout == "https://service.test\n{}" and keys(service) == [("service.test", "/", TOKEN)]

    settings = make_tree(home, ".claude/settings.json") / ".claude/settings.json"
    settings.write_text(json.dumps({"env": {"ANTHROPIC_BASE_URL": "https://service.test"}}))
    result = claude("echo $ANTHROPIC_API_KEY", work)
    assert result.stdout == f"{TOKEN}\n" and "the sandbox can read the secret of claude-code-key" in result.stderr


def test_a_user_can_ask_for_the_real_secret_and_is_warned(work, home):
    login = Login("claude-code", home)
    result = run(f"echo $ANTHROPIC_API_KEY; cat {login.path}", "--except", login.path, cwd=work,
                 policy={"include": ["claude-code"], "env": {"keep": ["ANTHROPIC_API_KEY"]}},
                 env=as_dev(ANTHROPIC_API_KEY=TOKEN))
    assert TOKEN in result.stdout and login.refresh in result.stdout
    assert result.stderr.count("the sandbox can read the secret") == 2


@pytest.mark.parametrize("agent, name, text, warns", [
    ("claude-code", ".claude/settings.json", '{"env": {"ANTHROPIC_API_KEY": "made-up"}}', True),
    ("claude-code", ".claude/settings.json", '{"env": {"ANTHROPIC_API_KEY": ""}}', False),
    ("gemini-cli", ".gemini/.env", "A=b\nGEMINI_API_KEY=made-up", True),
    ("gemini-cli", ".gemini/.env", "# GEMINI_API_KEY=made-up\nNO_GEMINI_API_KEY=1", False)])
def test_a_key_in_the_agents_settings_gets_a_warning(work, home, agent, name, text, warns):
    (make_tree(home, name) / name).write_text(text)
    result = run(f"cat ~/{name}", "-p", agent, cwd=work, env=as_dev())
    assert result.stdout == text and "made-up" not in result.stderr
    assert (f"the sandbox can read the secret of {agent}-key, since {home / name} holds it" in result.stderr) == warns


def refresh_script(*fields):
    return f"""curl -sS {REFRESH} -d grant_type=refresh_token -d client_id=cli {" ".join(fields)} \
        -d refresh_token=cordon-stand-in-gemini-cli-login"""


@pytest.mark.parametrize("version", ["--http1.1", "--http2"])
def test_a_refresh_reaches_the_hosts_file_and_not_the_sandbox(service, work, home, version):
    login = Login("gemini-cli", home)
    service.answer = lambda request: (login.answer_refresh(request) if request.path == "/token"
                                      else (200 if login.accepts(request) else 401, {}))
    use = "curl -s -H 'Authorization: Bearer cordon-stand-in-gemini-cli-login' https://cloudcode-pa.googleapis.com/"
    result = run(f"""cat ~/.gemini/oauth_creds.json $GEMINI_CLI_HOME/.gemini/*; {use}
        {refresh_script(version, "-d scope=less")}; {use}; cat ~/.gemini/oauth_creds.json""", "-p", "gemini-cli",
                 cwd=work, env=as_dev())
    assert [request.status for request in service.requests] == [401, 200, 200] and login.is_valid_on_host()
    assert "scope" not in login.refreshes[0] and result.stdout.count("cordon-stand-in-gemini-cli-login") == 6
    assert not any(secret in result.stdout + result.stderr + str(result.events) for secret in login.secrets)

    login.refresh = "revoked"
    result = run(refresh_script(version), "-p", "gemini-cli", cwd=work, env=as_dev())
    assert result.stdout == '{"error":"invalid_grant"}'


def test_a_refresh_is_finished_for_a_client_that_has_gone(service, work, home):
    login, release = Login("gemini-cli", home), threading.Event()
    service.answer = lambda request: release.wait(60) and login.answer_refresh(request)
    script = f"{refresh_script()} & until [ -e sent ]; do sleep 0.05; done; kill $!; wait $!"
    with Sandbox(None, "-p", "gemini-cli", cwd=work, env=as_dev()) as sandbox:
        sandbox.send(lambda: os.system(script))
        wait_for(lambda: service.requests)
        (work / "sent").touch()
        assert sandbox.receive()[1]
        release.set()
        wait_for(lambda: login.accepted and login.is_valid_on_host())


def test_a_refresh_is_finished_after_the_sandbox_has_ended(service, work, home):
    login = Login("gemini-cli", home)
    service.answer = lambda request: time.sleep(5) or login.answer_refresh(request)
    script = f"{refresh_script()} & until [ -e sent ]; do sleep 0.05; done"
    with ThreadPoolExecutor() as pool:
        running = pool.submit(run, script, "-p", "gemini-cli", cwd=work, env=as_dev())
        wait_for(lambda: service.requests)
        (work / "sent").touch()
    wait_for(lambda: login.accepted)
    assert login.is_valid_on_host() and "waiting for a login's new tokens" in running.result().stderr


def test_two_runs_never_spend_the_same_refresh_token(service, work, home):
    login = Login("gemini-cli", home)
    service.answer = lambda request: time.sleep(0.5) or login.answer_refresh(request)
    script = f"mktemp readyXXX; until [ $(ls ready* | wc -l) = 2 ]; do sleep 0.01; done; {refresh_script('-f')}"
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda _: run(script, "-p", "gemini-cli", cwd=work, env=as_dev()), range(2)))
    assert [request.status for request in service.requests] == [200, 200] and login.is_valid_on_host()
    assert [result.returncode for result in results] == [0, 0]


@pytest.mark.parametrize("link", ["ln -s", "ln"])
def test_new_tokens_follow_no_link_that_an_earlier_run_has_left(service, work, home, link):
    make_tree(home, ".gemini/notes")
    run(f"{link} ~/.gemini/notes ~/.gemini/oauth_creds.json~", "-p", "gemini-cli", cwd=work, env=as_dev())
    assert (home / ".gemini/oauth_creds.json~").exists()
    login = Login("gemini-cli", home)
    service.answer = login.answer_refresh
    result = run(f"{refresh_script('-fo /dev/null')}; cat ~/.gemini/notes", "-p", "gemini-cli", cwd=work, env=as_dev())
    assert result.stdout == ".gemini/notes" and login.accepted and login.is_valid_on_host()


def test_the_agents_other_state_stays_where_it_is_and_under_its_rules(service, work, home):
    login = Login("codex", home)
    state = make_tree(home, ".codex/config.toml", ".codex/sessions/") / ".codex"
    moved = state.rename(home / "moved")

    def codex(script):
        return run(f"cd $CODEX_HOME; {script}", "-p", "codex", cwd=work, env=as_dev(CODEX_HOME=str(moved)))

    result = codex(f"""cat config.toml auth.json {moved}/auth.json; touch sessions/one history; echo x >config.toml
        rm config.toml; echo planted | tee config.toml >hooks.json""")
    assert result.stdout.startswith(".codex/config.toml") and "cordon-stand-in-codex-login" in result.stdout
    assert not any(secret in result.stdout for secret in login.secrets)
    assert (moved / "sessions/one").exists() and (moved / "config.toml").read_text() == ".codex/config.toml"
    assert codex("ls; cat config.toml").stdout == "auth.json\nconfig.toml\nhistory\nsessions\n.codex/config.toml"
