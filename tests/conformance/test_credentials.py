"""Where secrets come from, where they go, and that the sandbox never has them."""

import json
import os
import pathlib
import re
from errno import EACCES, ECONNRESET, ENOENT

import pytest

import calls
import raw_http
import sites
from forge import BASIC, BEARER, HOST_ROOTS, ROOT, SERVICE, TOKEN, USER, credential, holds_token, with_token
from harness import Sandbox, as_user, background, make_tree, matches, run, sh
from internet import FAR4

SCOPED = credential(env="API_KEY", requests=["GET /repos/acme/**", "POST /repos/acme/*/issues", "* /any/**"])


@pytest.fixture(autouse=True)
def fresh_log(forge):
    forge.requests()


def secret_file(path, text=f"{TOKEN}\n"):
    make_tree(path.parent, path.name)
    path.write_text(text)
    return path


def program(path, script):
    secret_file(path, f"#!/bin/sh\n{script}\n").chmod(0o755)
    return path


def requests_in(events):
    return [event for event in events if event["op"] == "request"]


def everything_in_reach():
    """Environment, files, /proc and memory, by name. They are searched outside."""
    found = {"environment": repr(os.environ).encode()}

    def take(path):
        try:
            if os.path.isfile(path):
                with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
                    found[path] = file.read(1 << 18) or b""
        except OSError:
            pass

    def take_memory(process):
        try:
            with open(f"{process}/mem", "rb", 0) as memory, open(f"{process}/maps") as maps:
                for start, end in re.findall(r"(?m)^(\w+)-(\w+) rw", maps.read()):
                    found[f"{process}/mem@{start}"] = os.pread(memory.fileno(), int(end, 16) - int(start, 16),
                                                               int(start, 16))
        except OSError:
            pass

    for process in [f"/proc/{name}" for name in os.listdir("/proc") if name.isdigit()]:
        for name in ["environ", "cmdline", *(f"fd/{fd}" for fd in range(3, 12))]:
            take(f"{process}/{name}")
        # runsc has cordon's name among its arguments, and maps more memory than the guest has.
        command = found.get(f"{process}/cmdline", b"")
        if process == f"/proc/{os.getpid()}" or (b"cordon" in command and b"runsc" not in command):
            take_memory(process)
    for top in [".", os.getenv("TMPDIR", "/tmp"), "/home", "/tmp", "/var", "/dev/shm", "/run/cordon", "/run/forge",
                "/etc/ssl"]:
        for directory, _, names in os.walk(top):
            for name in names:
                take(f"{directory}/{name}")
    return found


def test_the_secret_arrives_where_it_may_and_is_found_nowhere_else(forge, work, home, capfd):
    source, store = secret_file(home / "token"), secret_file(home / "store/token")
    helper = program(home / "bin/helper", f"cat {store}; cat {store} >&2")
    policy = {"files": {"deny": [store.parent]}, "env": {"keep": ["FORGE_KEY"]}, "credentials": [
        credential("by-env", env="FORGE_KEY", requests=["GET /env/**"]),
        credential("by-file", requests=["GET /file"], header="X-Api-Key: {secret}", **{"from": {"file": "~/token"}}),
        credential("by-command", requests=["GET /command"], basic=USER, **{"from": {"command": [helper]}})]}
    paths = ["/env/a?query=private", "/file", "/command", "/other"]

    with background(["sleep", "999"], **{**as_user("dev"), "env": with_token()}) as neighbour:
        with Sandbox(policy, cwd=work, env=with_token(COPY=f"https://me:{TOKEN}@api.test")) as sandbox:
            answers = sandbox.call(lambda: raw_http.in_turn("api.test",
                                                            [raw_http.request(f"GET {path}") for path in paths]), True)
            sandbox.refuses(lambda: calls.read(source), ENOENT, op="read", path=source)
            assert sandbox.call(lambda: os.environ["FORGE_KEY"]) == "cordon-stand-in-by-env"
            inside, outside = sandbox.call(everything_in_reach), sandbox.control(everything_in_reach)

    assert [status for status, _ in answers] == [200, 200, 200, 403]
    assert [(each["target"], each["headers"].get("authorization"), each["headers"].get("x-api-key"))
            for each in forge.requests()] == [
        (paths[0], BEARER, None), ("/file", None, TOKEN), ("/command", BASIC, None)]

    assert [name for name, data in inside.items() if holds_token(data) or b"PRIVATE KEY-----\n" in data] == []
    assert any("/mem@" in name and b"cordon-stand-in-by-env" in data for name, data in inside.items())
    assert {str(source), str(store), f"/proc/{neighbour.pid}/environ"} <= {
        name for name, data in outside.items() if holds_token(data)}

    log = sandbox.audit.read_text()
    assert not holds_token(log + "".join(capfd.readouterr()) + sh("dmesg")) and "private" not in log
    assert [(event["verdict"], event["method"], event["host"], event["path"], event.get("credential"))
            for event in requests_in(map(json.loads, log.splitlines()))] == [
        ("allow", "GET", "api.test", "/env/a", "by-env"), ("allow", "GET", "api.test", "/file", "by-file"),
        ("allow", "GET", "api.test", "/command", "by-command"), ("deny", "GET", "api.test", "/other", None)]


WITHOUT = [
    ("GET /repos/other/app",), ("DELETE /repos/acme/app",), ("POST /repos/acme/app/hooks",), ("get /repos/acme/app",),
    ("TRACE /any/thing",), ("GET /repos/acme/../other",), ("GET /repos/acme/%2e%2E/other",),
    ("GET /repos/acme/..;/other",), ("GET /repos/acme/a%2Fb",), ("GET /repos/acme/a%5cb",),
    ("GET /repos/acme/%252e%252e/x",), ("GET /repos/acme/app", "X-HTTP-Method-Override: DELETE"),
]


def bare_requests():
    return [raw_http.request(*each, "Authorization: Bearer cordon-stand-in-api") for each in WITHOUT] + [
        raw_http.request("GET /repos/acme/app", host=host) for host in ["elsewhere.test", "api.test:8443"]]


def test_other_requests_get_a_403_that_names_the_rule(forge, work):
    requests = [*bare_requests(), raw_http.request("POST /repos/acme/app/issues", "Authorization: mine")]
    with Sandbox({"credentials": [SCOPED]}, cwd=work, env=with_token()) as sandbox:
        *refused, allowed = sandbox.call(lambda: raw_http.in_turn("api.test", requests))
        event = sandbox.logs(verdict="deny", op="request", method="DELETE", path="/repos/acme/app", host="api.test")
        assert allowed[0] == 200 and [each["headers"]["authorization"] for each in forge.requests()] == [BEARER]
        for status, text in refused:
            assert status == 403 and f"credential api, {event['rule']}" in text
        assert {status for status, _ in sandbox.control(lambda: raw_http.in_turn("api.test", requests))} == {200}

        sandbox.refuses(lambda: calls.dial("api.test", 80), EACCES, op="connect", host="api.test", port=80)

        def clear_text():
            connection = calls.dial("api.test", 443)
            connection.sendall(raw_http.request("GET /repos/acme/app"))
            connection.recv(1)

        sandbox.refuses(clear_text, ECONNRESET, lambda: calls.dial("api.test", 443), op="request", host="api.test")


@pytest.mark.parametrize("options, verdict", [(["--allow", "api.test", "--allow", "elsewhere.test"], "allow"),
                                              (["--mode", "audit"], "would-deny")])
def test_other_requests_go_on_bare_where_the_host_is_open(forge, work, options, verdict):
    requests = [*bare_requests(), raw_http.request("GET /mine", "Authorization: mine"),
                raw_http.request("GET /any/thing")]
    with Sandbox({"credentials": [SCOPED]}, *options, cwd=work, env=with_token()) as sandbox:
        assert {status for status, _ in sandbox.call(lambda: raw_http.in_turn("api.test", requests))} == {200}
        assert "credential" not in sandbox.logs(verdict=verdict, method="TRACE")
        sandbox.call(lambda: calls.shell("curl -sf http://api.test/any/thing >/dev/null"))
    assert [each["headers"].get("authorization") for each in forge.requests()] == [
        *[None] * len(bare_requests()), "mine", BEARER, None]


def test_an_allowed_name_is_no_way_to_a_credentials_host(forge, work):
    """The two share an address."""
    with Sandbox({"credentials": [SCOPED]}, "--allow", "elsewhere.test", cwd=work, env=with_token()) as sandbox:
        def fetch():
            return raw_http.in_turn("elsewhere.test", [raw_http.request("GET /other")], name="api.test")[0][0]

        def fetch_in_clear():
            connection = calls.dial("elsewhere.test", 80)
            connection.sendall(raw_http.request("GET /other"))
            connection.recv(1)

        assert sandbox.call(fetch) == 403 and forge.requests() == [] and sandbox.control(fetch) == 200
        sandbox.refuses(fetch_in_clear, ECONNRESET, op="request", host="api.test")


def test_redirects_ports_wildcards_and_denied_hosts(forge, work):
    hosts = pathlib.Path("/etc/hosts")
    usual = hosts.read_text()
    hosts.write_text(f"{usual}{SERVICE} pinned.wild.test no.wild.test\n")
    try:
        result = run("""curl -sf --location-trusted https://api.test/redirect https://api.test:8443/port \
                            https://pinned.wild.test/pinned >/dev/null || exit
                        curl -s https://no.wild.test/denied""", cwd=work, env=with_token(), policy={
            "network": {"allow": ["elsewhere.test"], "deny": ["no.wild.test"]},
            "credentials": [credential(hosts=["api.test", "api.test:8443", "*.wild.test"])]})
    finally:
        hosts.write_text(usual)
    assert forge.arrivals() == [("GET", "/redirect", True), ("GET", "/landed", False), ("GET", "/port", True),
                                ("GET", "/pinned", True)]
    assert result.returncode == 35 and any(event.get("host") == "no.wild.test" for event in result.refusals)


def test_through_a_company_proxy(forge, work):
    result = run("curl -sf https://api.test/far", cwd=work, env=with_token(), policy={
        "network": {"upstream": f"http://worker:s3cret@{FAR4}:{sites.UPSTREAM_PORT}"}, "credentials": [credential()]})
    assert result.returncode == 0 and forge.arrivals() == [("GET", "/far", True)]
    assert "CONNECT api.test:443" in (sites.ROOT / "tinyproxy.log").read_text()


def test_a_server_that_cannot_be_verified_gets_nothing(forge, work):
    causes = {"misnamed.test": "hostname mismatch", "selfsigned.test": "self-signed certificate",
              "expired.test": "certificate has expired", "api.test:444": "cannot connect"}
    urls = " ".join(f"https://{host}/" for host in causes)
    # What the sandbox is told to trust is nothing to the proxy.
    roots = secret_file(work / "roots.pem", (ROOT / "selfsigned.pem").read_text())
    result = run(f"curl -sk -w '%{{http_code}}\n' {urls}", cwd=work, env=with_token(), policy={
        "env": {"set": {"SSL_CERT_FILE": roots}}, "credentials": [credential(hosts=list(causes))]})
    lines = result.stdout.splitlines()
    assert lines[1::2] == ["502"] * 4 and forge.requests() == []
    for cause, line, event in zip(causes.values(), lines[::2], requests_in(result.events), strict=True):
        assert cause in line and cause in event["detail"] and event["verdict"] == "deny" and "credential" not in event
    sh("curl -sfk https://{misnamed,selfsigned,expired}.test/")
    assert len(forge.requests()) == 3


def test_the_hosts_own_roots_count_for_the_proxy_unless_the_sandbox_can_write_them(forge, work, home):
    roots = secret_file(home / "company.pem", (ROOT / "selfsigned.pem").read_text() + (ROOT / "key.pem").read_text())
    options = dict(cwd=work, env=with_token(SSL_CERT_FILE=str(roots)),
                   policy={"credentials": [credential(hosts=["selfsigned.test", "api.test"])]})
    result = run("curl -sf https://{selfsigned,api}.test/ && ! grep KEY $SSL_CERT_FILE", **options)
    assert result.returncode == 0 and forge.arrivals() == [("GET", "/", True)] * 2
    result = run("true", "--write", home, **options)
    assert result.returncode == 125 and "SSL_CERT_FILE says which servers get secrets" in result.stderr


def test_clients_trust_the_run_and_all_that_they_did_before(forge, work):
    """api.test shows the run's CA, elsewhere.test the host's, and web.test a company's."""
    urls = ["https://api.test/", "https://elsewhere.test/", "https://web.test/"]
    result = run(f"""set -e
        curl -sSf {' '.join(urls)} >/dev/null
        python3 -Sc 'import sys, urllib.request; [urllib.request.urlopen(url) for url in sys.argv[1:]]' {' '.join(urls)}
        node -e 'for (const url of {json.dumps(urls)}) https.get(url, answer => answer.resume())'
        openssl s_client -connect api.test:443 -x509_strict -verify_return_error -verify_hostname api.test \
            -purpose sslserver </dev/null 2>&1 | grep -E '^(issuer|Verification)'
        cp $SSL_CERT_FILE bundle""", "--write", work, cwd=work, env=with_token(CURL_CA_BUNDLE=str(sites.CERTIFICATE)),
                 policy={"network": {"allow": ["elsewhere.test", "web.test"]}, "credentials": [credential()]})
    assert result.returncode == 0, result.stderr
    assert re.fullmatch(r"issuer=CN ?= ?cordon CA \w+\nVerification: OK\n", result.stdout)
    assert sorted((each["host"], holds_token(str(each))) for each in forge.requests()) == (
        [("api.test", True)] * 3 + [("elsewhere.test", False)] * 3)

    again = run("curl -s --cacert bundle https://api.test/", cwd=work, env=with_token(),
                policy={"credentials": [credential()]})
    assert again.returncode in (35, 60) and "TLS with the client failed" in again.stderr


@pytest.mark.slow
def test_requests_npm_and_cargo(forge, work):
    package = make_tree(ROOT / "registry/@acme/tiny", "package/")
    (package / "package/package.json").write_text('{"name": "@acme/tiny", "version": "1.0.0"}')
    (package / "index.json").write_text(json.dumps({
        "name": "@acme/tiny", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": {
            "name": "@acme/tiny", "version": "1.0.0",
            "dist": {"tarball": "https://registry.test/@acme/tiny/tiny.tgz"}}}}))
    sh("tar czf tiny.tgz package", cwd=package)
    manifest = r'mkdir src; touch src/lib.rs; printf "[package]\nname = \"%s\"\nversion = \"1.0.0\"\n" >Cargo.toml'
    forge.repository("acme/crate", manifest % "tiny")
    result = run(f"""set -e
        python3 -c 'import requests; requests.get("https://api.test/").raise_for_status()'
        echo cafile={HOST_ROOTS} >.npmrc
        npm install --cache $TMPDIR --no-audit --no-update-notifier --@acme:registry=https://registry.test @acme/tiny
        {manifest % "app"}; printf '[dependencies]\ntiny.git = "https://git.test/acme/crate.git"' >>Cargo.toml
        CARGO_HOME=$TMPDIR/cargo cargo fetch""", "--write", work, cwd=work, env=with_token(), policy={"credentials": [
        credential(), credential("npm", ["registry.test"], requests=["GET /@acme%2f*", "GET /@acme/**"]),
        credential("git", ["git.test"], basic=USER, git={"repos": ["acme/*"]})]})
    assert result.returncode == 0, result.stderr
    assert (work / "node_modules/@acme/tiny/package.json").exists() and "git+https" in (work / "Cargo.lock").read_text()
    assert ("GET", "/@acme/tiny", True) in forge.arrivals()


def refusal_to_start(source, work, *options, **environment):
    result = run("echo started", *options, cwd=work, env=with_token(**environment),
                 policy={"credentials": [credential(**{"from": source})]})
    assert (result.returncode, result.stdout) == (125, "") and "credential api: " in result.stderr
    assert not holds_token(result.stderr + json.dumps(result.events))
    return result.stderr


def test_a_bad_secret_stops_the_start(work):
    assert "ABSENT is not set" in refusal_to_start({"env": "ABSENT"}, work)
    assert "is empty" in refusal_to_start({"env": "KEY"}, work, KEY="")
    assert "line break inside" in refusal_to_start({"file": secret_file(work / "two", f"{TOKEN}\nmore\n")}, work)
    assert "No such file" in refusal_to_start({"file": "absent"}, work)
    assert "status 3" in refusal_to_start({"command": ["sh", "-c", "echo $FORGE_KEY | tee /dev/stderr; exit 3"]}, work)
    assert "more than 16 KiB" in refusal_to_start({"command": ["yes"]}, work)


@pytest.mark.needs("root_caller")
def test_a_file_is_read_as_the_user_and_only_where_the_policy_hides_it(work):
    roots_own = secret_file(work / "root-only")
    os.chown(roots_own, 0, 0)
    roots_own.chmod(0o640)
    assert "as dev: Permission denied" in refusal_to_start({"file": roots_own}, work)
    secret_file(work / "token")
    assert "except entry" in refusal_to_start({"file": "token"}, work, "--except", "token")
    assert "symbolic link" in refusal_to_start({"file": make_tree(work, "link -> token") / "link"}, work, "--write",
                                               work)


def test_a_command_that_the_sandbox_could_change_is_not_run(work, home):
    planted = program(work / "bin/helper", f"touch {work}/ran; echo planted")
    indirect = secret_file(home / "indirect", f"#!{planted}\n")
    indirect.chmod(0o755)
    make_tree(work, "link -> /usr/bin/id")
    make_tree(home, "shortcut -> indirect")
    for command in [["helper"], ["sh", "-c", f"true; {planted}"], ["~/shortcut"], ["./link"]]:
        assert f"the sandbox can change {work}" in refusal_to_start({"command": command}, work, "--write", work,
                                                                    PATH=f"{planted.parent}:{os.environ['PATH']}")
    assert not (work / "ran").exists()
    result = run("true", cwd=work, policy={"credentials": [credential(**{"from": {"command": [planted]}})]})
    assert result.returncode == 0 and (work / "ran").exists()


def test_a_command_is_handed_nothing_of_the_sandboxs(forge, work, home):
    program(work / "bin/id", "echo planted")
    program(home / "helper", 'sleep 30 & echo "$(id -un):$PWD:$HOME:${BASH_ENV-dropped}:$PLAIN"')
    result = run("curl -sf https://api.test/", "--write", work, cwd=work,
                 env=with_token(PATH=f"{work}/bin:.:{os.environ['PATH']}", BASH_ENV=f"{work}/rc", PLAIN="kept"),
                 policy={"credentials": [credential(**{"from": {"command": ["~/helper"]}})]})
    assert [each["headers"]["authorization"] for each in forge.requests()] == ["Bearer dev:/:/home/dev:dropped:kept"]
    assert any(matches(event, dict(op="request", credential="api", comm="curl")) for event in result.events)
