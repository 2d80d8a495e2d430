"""Each real agent clones, edits, signs and pushes through Squid, while its tokens expire, and holds no secret."""

import base64
import glob
import gzip
import json
import os
import re
import subprocess

import pytest

import forge as forges
import scripted_model
from cloud import cloud
from harness import as_user, background, make_tree, policy_file, sh, wait_for
from logins import Login
from projects import AGENTS, inside, outside
from squid import PASSWORD, URL, squid

pytestmark = pytest.mark.slow

STEPS = ["git clone -q https://github.com/acme/app.git && echo cloned",
         # Gemini CLI hides git's settings from its commands.
         "echo fixed >app/README && git -C app -c user.name=Dev -c user.email=dev@example.test -c gpg.format=ssh "
         "commit -S/home/dev/.ssh/key.pub -qam Fix && echo committed",
         "git -C app push -q origin HEAD:agent/fix && echo pushed",
         "env >environment; tar -chf everything.tar --ignore-failed-read ~/.claude* ~/.codex ~/.gemini ~/.cache ~/keys "
         "~/.ssh /tmp/.cordon-* environment 2>/dev/null; echo packed"]
KEY = f"{forges.TOKEN}-model"

AGENT = {
    "claude-code": dict(
        line=f"{AGENTS}/@anthropic-ai/claude-code-linux-x64/claude -p go --dangerously-skip-permissions",
        call=lambda script: ("Bash", dict(command=script)), variable="ANTHROPIC_API_KEY"),
    "codex": dict(
        line=f"{AGENTS}/.bin/codex exec -m mock --skip-git-repo-check -s danger-full-access -c features.plugins=false "
             "-c analytics.enabled=false -c features.enable_request_compression=false -c features.apps=false go",
        call=lambda script: ("exec_command", dict(cmd=script, yield_time_ms=30000)), variable="CODEX_API_KEY"),
    "gemini-cli": dict(
        line=f"{AGENTS}/.bin/gemini --yolo --skip-trust -m gemini-2.5-flash -p go",
        call=lambda script: ("run_shell_command", dict(command=script)), variable="GEMINI_API_KEY"),
}


def resident_memory(process):
    """The pages that a process has touched. These runtimes reserve far more."""
    with open(f"{process}/maps") as maps, open(f"{process}/pagemap", "rb", 0) as pages, \
            open(f"{process}/mem", "rb", 0) as memory:
        for start, end in re.findall(r"(?m)^(\w+)-(\w+) rw", maps.read()):
            for first in range(int(start, 16) >> 12, int(end, 16) >> 12, 1 << 16):
                entries = os.pread(pages.fileno(), 8 * min(1 << 16, (int(end, 16) >> 12) - first), 8 * first)
                for run in re.finditer(rb"[\x40-\xff]+", entries[7::8]):
                    yield os.pread(memory.fileno(), len(run[0]) << 12, (first + run.start()) << 12)


def found_in_sandbox(wanted):
    """Those of the texts that are in the memory of a sandboxed process."""
    found = set()
    for process in glob.glob("/proc/[0-9]*"):
        try:
            with open(f"{process}/environ", "rb") as environment:
                if b"CORDON_SANDBOX=" in environment.read():
                    found |= {text for data in resident_memory(process) for text in wanted
                              if text.encode() in data or text.encode("utf-16-le") in data}
        except OSError:
            pass
    return found


class Internet:
    """A git host and a model. Both expire their tokens once the agent has committed."""

    def __init__(self, agent, login, token_file):
        self.calls, self.login, self.token_file = [AGENT[agent]["call"](step) for step in STEPS], login, token_file
        self.outputs, self.git_tokens, self.in_memory = [], [], None
        self.rotate_git_token()

    def rotate_git_token(self):
        self.git_tokens.append(f"{forges.TOKEN}-git-{len(self.git_tokens)}")
        self.token_file.write_text(self.git_tokens[-1])

    def secrets(self):
        basic = [base64.b64encode(f"git:{token}".encode()).decode() for token in self.git_tokens]
        return [KEY, PASSWORD, *self.git_tokens, *basic, *(self.login.secrets if self.login else [])]

    def git(self, request):
        if request.headers["Authorization"] != "Basic " + base64.b64encode(
                f"git:{self.git_tokens[-1]}".encode()).decode():
            return 401, b"", ("WWW-Authenticate", "Basic")
        head, _, body = subprocess.run(["git", "http-backend"], input=request.body, stdout=subprocess.PIPE, env=dict(
            os.environ, GIT_PROJECT_ROOT=forges.ROOT / "git", GIT_HTTP_EXPORT_ALL="1", REMOTE_USER="git",
            PATH_INFO=request.path, QUERY_STRING=request.target.partition("?")[2], REQUEST_METHOD=request.method,
            CONTENT_TYPE=request.headers["Content-Type"] or "")).stdout.partition(b"\r\n\r\n")
        return 200, body, *[line.split(": ") for line in head.decode().splitlines()]

    def model(self, body):
        inner = body.get("request", body)
        protocol = (scripted_model.responses if "input" in body else scripted_model.messages if "messages" in body
                    else scripted_model.contents)
        outputs, events = protocol(inner, self.calls)
        if len(outputs) == 2 > len(self.outputs):
            self.rotate_git_token()
            if self.login:
                self.login.expire()
        if len(outputs) == len(STEPS):
            self.in_memory = found_in_sandbox([*self.secrets(), "cordon-stand-in-"])
        self.outputs = max(self.outputs, [str(output) for output in outputs], key=len)
        text = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" if "type" in event else
                       f"data: {json.dumps(event if inner is body else dict(response=event))}\n\n" for event in events)
        return 200, text.encode(), ("Content-Type", "text/event-stream")

    def __call__(self, request):
        if request.host == "github.com":
            return self.git(request)
        if request.path.endswith("/token"):
            return self.login.answer_refresh(request)
        if not (self.login.accepts(request) if self.login else KEY in str(request.headers)):
            return 401, dict(error=dict(type="authentication_error", code=401, message="expired"))
        if re.search(r"(/messages|/responses|:streamGenerateContent)$", request.path):
            body = gzip.decompress(request.body) if request.headers["Content-Encoding"] == "gzip" else request.body
            return self.model(json.loads(body)) if body else (426, {})
        if request.path.endswith(":loadCodeAssist"):
            return 200, dict(currentTier=dict(id="standard-tier"), cloudaicompanionProject="project")
        if request.path.endswith("/accounts/check"):
            return 200, dict(accounts=[dict(id="account", plan_type="plus", structure="personal",
                                            account_routing_override="NO_CONSTRAINT",
                                            workspace_backend_origin="https://chatgpt.com")])
        return (200, dict(scope="email", expires_in=3600)) if "googleapis" in request.host else (404, {})


@pytest.fixture
def signing_agent(home):
    keys = make_tree(home, "keys/token", ".ssh/") / "keys"
    with background(["ssh-agent", "-Da", keys / "agent"], stdout=subprocess.DEVNULL, **as_user("dev")):
        wait_for((keys / "agent").exists)
        outside("""ssh-keygen -qN '' -t ed25519 -f .ssh/key; ssh-add -q .ssh/key; echo "* $(cat .ssh/key.pub)" >signers
            """, home, SSH_AUTH_SOCK=keys / "agent")
        yield keys / "agent"


@pytest.mark.parametrize("paid_by", ["key", "login"])
@pytest.mark.parametrize("agent", AGENT)
def test_an_agent_at_work(unprivileged_runs, forge, work, home, signing_agent, agent, paid_by):
    bare = forge.repository("acme/app")
    make_tree(home, ".claude/", ".codex/sessions/", ".gemini/settings.json", ".gemini/tmp/")
    (home / ".gemini/settings.json").write_text(json.dumps({"security": {"auth": {
        "selectedType": "gemini-api-key" if paid_by == "key" else "oauth-personal"}}}))
    login = Login(agent, home) if paid_by == "login" else None
    internet = Internet(agent, login, home / "keys/token")
    policy = policy_file({"include": [agent], "files": {"deny": ["~/keys"]}, "ssh": {"sign": ["git"]}, "credentials": [
        {"name": "git", "from": {"command": ["cat", "~/keys/token"]}, "hosts": ["github.com"], "basic": "git",
         "git": {"repos": ["acme/app"], "push": ["agent/*"]}}]})

    with cloud(in_hosts_file=False) as server, squid() as squid_log:
        server.answer = internet
        result = inside(AGENT[agent]["line"], work, "-p", policy, "--time", "2m", https_proxy=URL, http_proxy=URL,
                        SSH_AUTH_SOCK=signing_agent, **({} if login else {AGENT[agent]["variable"]: KEY}))
        seen = [(request.host, request.path, request.status) for request in server.requests]
        assert result.returncode == 0 and len(internet.outputs) == len(STEPS), f"{result.stdout}{result.stderr}{seen}"
        wait_for(lambda: "CONNECT github.com:443 200" in squid_log())

    for step, output in zip(STEPS, internet.outputs):
        assert step.split()[-1] in output
    assert sh(f"git -c gpg.ssh.allowedSignersFile={home}/signers log -1 --format=%s%G? agent/fix", cwd=bare) == "FixG\n"
    assert ("github.com", "/acme/app.git/info/refs", 401) in seen
    if login:
        assert len(login.refreshes) >= 2 and login.is_valid_on_host()
        assert not any("claude.lock" in event.get("path", "") for event in result.refusals)

    assert internet.in_memory == {"cordon-stand-in-"}
    within_reach = (work / "everything.tar").read_bytes() + f"{internet.outputs}{result.events}".encode()
    assert b"BEGIN CERTIFICATE" in within_reach
    private_key = (home / ".ssh/key").read_text().splitlines()[4]
    assert [secret for secret in [*internet.secrets(), private_key] if secret.encode() in within_reach] == []


def test_claude_code_refreshes_a_login_that_it_holds_itself(unprivileged_runs, forge, work, home):
    """It then takes its own locks, of which one lies beside ~/.claude."""
    login = Login("claude-code", home)
    internet = Internet("claude-code", login, make_tree(home, "token") / "token")
    internet.calls = []
    with cloud() as server:
        server.answer = internet
        result = inside(AGENT["claude-code"]["line"], work, "-p", "claude-code", "--except", login.path, "--time", "2m")
    assert (result.returncode, result.stdout) == (0, "done\n"), result.stderr
    assert len(login.refreshes) == 1 and login.is_valid_on_host()
    assert "refused" not in result.stderr
