"""git's smart HTTP, against `git http-backend` behind nginx."""

import gzip
import os
import pathlib
import subprocess

import pytest

import raw_http
from forge import BASIC, TOKEN, USER, credential, holds_token, with_token
from harness import Sandbox, make_tree, serial, sh

URL = "https://git.test/acme/app.git"
RULES = {"files": {"write": ["."]}, "credentials": [
    credential("git", ["git.test"], basic=USER, git={"repos": ["acme/app"], "push": ["agent/*"]})]}
NOTHING = "0" * 40


@pytest.fixture(scope="module")
def sandbox(forge):
    with Sandbox(RULES, cwd=make_tree(pathlib.Path(f"/work/{next(serial)}")), env=with_token()) as sandbox:
        yield sandbox


@pytest.fixture(scope="module")
def bare(forge, sandbox):
    made = forge.repository("acme/app")
    sh("git branch agent/old", cwd=made)
    assert shell(sandbox, f"git clone -q {URL} app", ".")[0] == 0
    return made


@pytest.fixture(autouse=True)
def fresh_log(forge, bare):
    forge.forget()


def shell(sandbox, script, directory="app"):
    def work():
        result = subprocess.run(["bash", "-ec", script], text=True, cwd=directory, stdin=subprocess.DEVNULL,
                                stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        return result.returncode, result.stdout

    return sandbox.call(work)


def state_of(bare):
    return {path: path.read_bytes() for path in bare.rglob("*") if path.is_file()}


def tip(bare, ref):
    return sh(f"git rev-parse {ref}", cwd=bare)


@pytest.mark.parametrize("protocol, http", [(0, "HTTP/1.1"), (2, "HTTP/2")])
def test_clone_push_and_fetch(sandbox, forge, bare, protocol, http):
    git = f"git -c protocol.version={protocol} -c http.version={http}"
    status, text = shell(sandbox, f"""{git} clone -q --depth 1 {URL.removesuffix('.git' * (not protocol))} {protocol}
        cd {protocol}; git commit -qm Work --allow-empty; {git} push -q origin HEAD:agent/v{protocol}
        cd ../app; {git} fetch -q; git rev-parse origin/agent/v{protocol}""", ".")
    assert (status, text) == (0, tip(bare, f"agent/v{protocol}"))
    arrived = forge.requests(6)
    assert {(each["protocol"][:len(http)], each["headers"]["authorization"]) for each in arrived} == {(http, BASIC)}
    assert arrived[0]["headers"]["git-protocol"] == ("version=2" if protocol else "")
    sandbox.logs(verdict="allow", method="POST", host="git.test", credential="git",
                 detail=f"refs/heads/agent/v{protocol}")
    assert not any(holds_token(path.read_bytes()) for path in sandbox.cwd.glob("*/.git/config"))


def test_another_repository_is_not_reached(sandbox, forge):
    forge.repository("acme/app-secrets")
    status, text = shell(sandbox, "git ls-remote https://git.test/acme/app-secrets.git")
    assert status == 128 and "git.repos does not list this repository (credential git, " in text and "403" in text
    sandbox.logs(verdict="deny", op="request", path="/acme/app-secrets.git/info/refs")
    answers = sandbox.call(lambda: raw_http.in_turn("git.test", [raw_http.request(line, host="git.test") for line in [
        "GET /acme/app.git/HEAD", "GET /acme/app.git/../app-secrets.git/info/refs?service=git-upload-pack",
        "POST /acme/app.git/git-receive-pac%6b", "POST /acme/app.git/git-receive-pack?/git-upload-pack"]]))
    assert [status for status, _ in answers] == [403] * 4 and forge.requests() == []
    assert "refs/heads/main" in sh(f"git ls-remote https://{USER}:{TOKEN}@git.test/acme/app-secrets.git")


@pytest.mark.parametrize("http, refs, ref, why", [
    ("HTTP/2", "HEAD:agent/fine HEAD:main", "refs/heads/main", "git.push does not list this branch"),
    ("HTTP/1.1", ":agent/old", "refs/heads/agent/old", "nothing may be deleted"),
    ("HTTP/1.1", "--atomic HEAD:refs/tags/agent/v1", "refs/tags/agent/v1", "tags may not be pushed"),
])
def test_a_refused_push_changes_nothing_and_git_says_why(sandbox, forge, bare, http, refs, ref, why):
    before = state_of(bare)
    status, text = shell(sandbox, f"git commit -qm More --allow-empty; git -c http.version={http} push origin {refs}")
    assert status == 1 and f"{ref.split('/', 2)[2]} (cordon: {why} (credential git, " in text, text
    assert ("agent/fine (cordon: another ref of this push is refused)" in text) == ("agent/fine" in refs)
    sandbox.logs(verdict="deny", op="request", path="/acme/app.git/git-receive-pack", detail=f"{ref}: {why}")
    assert [method for method, _, _ in forge.arrivals(1)] == ["GET"] and state_of(bare) == before

    sh(f"git -c safe.directory='*' push -q https://{USER}:{TOKEN}@git.test/acme/app.git {refs}",
       cwd=sandbox.cwd / "app",
       env={**os.environ, "SUDO_UID": "1000"})
    assert state_of(bare) != before


def test_a_gzipped_push(sandbox, forge, bare):
    """git itself gzips only fetches, but other clients do this."""
    commit, pack = tip(bare, "main").strip(), subprocess.check_output(["git", "pack-objects", "--stdout"], cwd=bare,
                                                                      stdin=subprocess.DEVNULL)

    def push(branch, encoding="gzip"):
        command = f"{NOTHING} {commit} refs/heads/{branch}\0 report-status".encode()
        body = gzip.compress(b"%04x%s0000%s" % (len(command) + 4, command, pack))
        request = raw_http.request("POST /acme/app.git/git-receive-pack", f"Content-Encoding: {encoding}",
                                   "Content-Type: application/x-git-receive-pack-request",
                                   f"Content-Length: {len(body)}",
                                   "Connection: close", host="git.test") + body
        return sandbox.call(lambda: raw_http.until_closed(request, "git.test"))

    before = state_of(bare)
    assert "ng refs/heads/zipped cordon: git.push does not list" in push("zipped")
    assert "400 Bad Request" in push("zipped", "identity") and "400 Bad Request" in push("agent/zipped", "br")
    assert forge.requests() == [] and state_of(bare) == before
    assert "ok refs/heads/agent/zipped" in push("agent/zipped") and tip(bare, "agent/zipped").strip() == commit


def test_a_gzipped_fetch(sandbox, forge, bare):
    sh("for i in $(seq 30); do echo create refs/heads/many/$i main; done | git update-ref --stdin", cwd=bare)
    assert shell(sandbox, f"git clone -q --bare {URL} many", ".") == (0, "")
    assert "gzip" in [each["headers"]["content-encoding"] for each in forge.requests(3)]


@pytest.mark.parametrize("http", ["HTTP/1.1", "HTTP/2"])
@pytest.mark.parametrize("size", ["1200K", pytest.param("200M", marks=pytest.mark.slow)])
def test_a_push_too_large_for_gits_buffer(sandbox, forge, bare, http, size):
    name = f"large-{size}-{http[5]}"
    git = f"git -c http.version={http} -c core.compression=0"
    sh("git config receive.unpackLimit 1", cwd=bare)
    status, text = shell(sandbox, f"""git clone -q {URL} {name}; cd {name}; head -c {size} /dev/urandom >big
        {git} add big; git commit -qm Big; rm big; ! {git} push -q origin HEAD:{name}""", ".")
    assert status == 0 and "git.push does not list this branch" in text, text
    assert not (bare / "refs/heads" / name).exists()
    forge.forget()

    status, text = shell(sandbox, f"{git} push -q origin HEAD:agent/{name}; git rev-parse HEAD; rm -rf ../{name}", name)
    assert (status, text) == (0, tip(bare, f"agent/{name}"))
    # git first sends an empty push, to see whether it needs a password.
    arrived = forge.requests(3)
    assert [each["method"] for each in arrived][-3:] == ["GET", "POST", "POST"]
    assert arrived[-1]["headers"]["transfer-encoding"] == ("chunked" if http == "HTTP/1.1" else "")
    sh(f"git update-ref -d refs/heads/agent/{name}", cwd=bare)
