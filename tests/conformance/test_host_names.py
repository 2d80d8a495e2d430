"""Egress by name with real clients and real servers, and no proxy variable set."""

import contextlib
import os
import pathlib
import socket
import subprocess
import zipfile
from errno import EACCES, ECONNRESET

import pytest

import calls
import internet
import isolation
import sites
from harness import (Sandbox, as_user, background, cordon, host_file, make_tree, matches, policy_file, refusals, run,
                     sh, wait_for)
from internet import ECHO, FAR4, GREETER, NEAR4, NEAR6

pytestmark = pytest.mark.usefixtures("servers")
RULES = {"include": ["default"],
         "network": {"allow": ["WEB.test.", "web.test:22", "*.wild.test", "six.test",
                               f"wiki.corp.test:{GREETER}", f"web.test:{GREETER}",
                               f"echo.test:{ECHO}", "gone.test", "pinned.test"],
                     "deny": ["no.wild.test"]}}
CURL = f"curl -sS --max-time 60 --cacert {sites.CERTIFICATE}"


@pytest.fixture(scope="module")
def sandbox():
    with Sandbox(RULES, cwd=make_tree(pathlib.Path("/work/names"))) as sandbox:
        yield sandbox


def look_up(name, family=0):
    return socket.getaddrinfo(name, 80, family)[0][4][0]


def does_not_resolve(sandbox, name, **event):
    assert sandbox.errno(lambda: look_up(name)) == socket.EAI_NONAME
    logged = sandbox.logs(verdict="deny", op="resolve", host=name, **event)
    sandbox.control(lambda: look_up(name))
    return logged


def test_curl_over_both_protocols_and_families(sandbox):
    for options, url, host, address in [("", "http://web.test/", "web.test", NEAR4),
                                        ("-4", "https://b.a.wild.test/", "b.a.wild.test", NEAR4),
                                        ("-6", "https://Web.Test./", "web.test", NEAR4),
                                        ("", "https://six.test/", "six.test", NEAR6)]:
        assert sandbox.call(lambda: calls.shell(f"{CURL} {options} {url}")) == host
        sandbox.logs(verdict="allow", op="connect", host=host, addr=address, comm="curl")


def test_other_names_fail_and_nothing_leaves(sandbox):
    names = ["evil.test", "wild.test", "no.wild.test"]
    with sites.Capture() as capture:
        for name in names:
            assert sandbox.errno(lambda: look_up(name)) == socket.EAI_NONAME
        assert sandbox.errno(lambda: calls.dial(NEAR4, 443)) == EACCES
        assert sandbox.errno(lambda: calls.dial(internet.NAME_SERVER, 853)) == EACCES
        sandbox.call(lambda: calls.shell(f"{CURL} http://a.wild.test/"))
    assert capture.lines and all("? a.wild.test." in line or f"> {NEAR4}.80:" in line
                                 for line in capture.lines), capture.lines
    events = [does_not_resolve(sandbox, name, comm="python3", uid=1000) for name in names]
    assert [event["rule"].rpartition(":")[2] for event in events] == ["unlisted", "unlisted", "1"]


def test_an_allowed_name_that_does_not_exist(sandbox):
    assert sandbox.errno(lambda: look_up("gone.test")) == socket.EAI_NONAME
    assert [event for event in refusals(sandbox.events()) if event["op"] != "unix"] == []


def test_another_port_is_refused_at_once(sandbox):
    for family in socket.AF_INET, socket.AF_INET6:
        sandbox.refuses(lambda: calls.dial(look_up("web.test", family), ECHO).close(), EACCES, op="connect",
                        host="web.test", port=ECHO)
    sandbox.call(lambda: calls.echo("echo.test", ECHO))
    if isolation.differs("Other hosts"):
        sandbox.call(lambda: calls.dial("echo.test", ECHO, socket.SOCK_DGRAM).send(b"x"))
        sandbox.logs(verdict="deny", host="echo.test", proto="udp")
    else:
        sandbox.refuses(lambda: calls.echo_datagram("echo.test", ECHO), EACCES, host="echo.test", proto="udp")


def test_the_client_sees_the_address_that_it_dialled(sandbox):
    def dial(family):
        address = look_up("echo.test", family)
        calls.echo(address, ECHO)
        return address, calls.dial(address, ECHO).getpeername()[:2]

    for family in socket.AF_INET, socket.AF_INET6:
        address, peer = sandbox.call(lambda: dial(family))
        assert peer == (address, ECHO)


@pytest.mark.parametrize("client", ["greet-glibc", "greet-musl", "greet-c-ares", "greet-go"])
@pytest.mark.parametrize("resolv_conf", [
    f"nameserver {internet.NAME_SERVER}\nnameserver {FAR4}\nsearch wild.test corp.test\n",
    f"nameserver {internet.NAME_SERVER}\nsearch wild.test corp.test\noptions use-vc ndots:5\n"],
    ids=["udp", "tcp"])
def test_resolvers(work, client, resolv_conf):
    program = f"/src/build/tests/{client}"
    with host_file("/etc/resolv.conf", resolv_conf):
        result = run(f"{program} web.test.; {program} wiki; {program} evil.test.", policy=RULES, cwd=work)
        assert sh(f"{program} evil.test.") == "hello\n"
    assert result.stdout == "hello\n" * 2 and result.returncode == 1
    assert any(matches(event, dict(op="resolve", host="evil.test", comm=client)) for event in result.refusals)


@pytest.mark.parametrize("server", [NEAR4, NEAR6])
def test_answers_come_from_the_server_that_was_asked(sandbox, server):
    def ask():
        client = calls.make_socket(server, socket.SOCK_DGRAM)
        client.sendto(b"ab\1\0\0\1\0\0\0\0\0\0\x09localhost\0\0\1\0\1", (server, 53))
        return client.recvfrom(512)

    answer, source = sandbox.allows(ask)
    assert answer.endswith(socket.inet_aton("127.0.0.1")) and source[:2] == (server, 53)


def test_the_summary_reports_names(work):
    with host_file("/etc/resolv.conf", f"nameserver {internet.NAME_SERVER}\nsearch corp.test\noptions ndots:5"):
        result = run("exec 2>/dev/null; curl evil.test; curl web.test; curl -4 web.test:8080",
                     "--allow", "web.test", cwd=work)
    assert result.stdout == "web.test" and result.stderr == """cordon: refused:
  resolve evil.test
      allow with --allow evil.test
  connect web.test:8080
      allow with --allow web.test:8080
"""


def test_explain_reports_names():
    path = policy_file(RULES)
    assert [cordon("explain", "-p", path, "connect", target).returncode
            for target in ["web.test", "web.test:22", "web.test:23", "a.wild.test", "no.wild.test"]] \
        == [0, 0, 1, 0, 1]


def test_audit_mode_reports_names(work):
    result = run(f"{CURL} https://evil.test/", "--mode", "audit", cwd=work)
    assert result.stdout == "evil.test"
    assert {(event["verdict"], event["op"]) for event in result.refusals if event.get("host") == "evil.test"} \
        == {("would-deny", "resolve"), ("would-deny", "connect"), ("would-deny", "request")}


def test_names_from_etc_hosts(work):
    with host_file("/etc/hosts", f"127.0.0.1 localhost\n{NEAR4} pinned.test\n{FAR4} other.test\n"):
        with Sandbox(RULES, cwd=work) as sandbox:
            assert sandbox.call(lambda: calls.shell(f"{CURL} https://pinned.test/")) == "pinned.test"
            sandbox.logs(verdict="allow", host="pinned.test", addr=NEAR4, port=443)
            sandbox.refuses(lambda: calls.echo("other.test", 80), EACCES, host="other.test", addr=FAR4)
            sandbox.refuses(lambda: calls.echo("pinned.test", ECHO), EACCES, host="pinned.test")


@pytest.mark.parametrize("service", ["nscd", "resolved"])
def test_the_hosts_caching_resolver_is_no_way_round(work, service):
    if service == "nscd":
        sh("mkdir -p /run/nscd; echo 'enable-cache hosts yes' >/etc/nscd.conf")
        line, path, hosts, server = ["nscd", "-F"], "/run/nscd/socket", "dns", internet.NAME_SERVER
    else:
        sh(f"""mkdir -p /etc/systemd /run/systemd; echo {'1' * 32} >/etc/machine-id
            printf '[Resolve]\nDNS={internet.NAME_SERVER}\nLLMNR=no\nMulticastDNS=no\n' >/etc/systemd/resolved.conf""")
        line, path = ["/usr/lib/systemd/systemd-resolved"], "/run/systemd/resolve/io.systemd.Resolve"
        hosts, server = "resolve [!UNAVAIL=return] dns", "127.0.0.53"
    with host_file("/etc/nsswitch.conf", f"passwd: files\ngroup: files\nhosts: files {hosts}\n"), \
            host_file("/etc/resolv.conf", f"nameserver {server}\n"), contextlib.ExitStack() as stack:
        if service == "resolved":  # it does not start without a bus
            sh("mkdir -p /run/dbus")
            bus = subprocess.Popen(["dbus-daemon", "--session", "--address=unix:path=/run/dbus/system_bus_socket"])
            stack.callback(bus.kill)
            wait_for(lambda: os.path.exists("/run/dbus/system_bus_socket"), "the bus")
        stack.callback(subprocess.Popen(line).kill)
        wait_for(lambda: os.path.exists(path), service)
        stack.callback(os.unlink, path)
        with sites.Capture() as capture:
            result = run("curl -s web.test; curl -s evil.test", policy=RULES, cwd=work)
        assert NEAR4 in sh("getent ahostsv4 evil.test")
    assert result.stdout == "web.test" and not [line for line in capture.lines if "evil" in line]
    assert any(event.get("path") == path for event in result.refusals) and path not in result.stderr


def test_git_over_ssh_and_https(sandbox):
    sh("""git init -q /home/dev/origin; cd /home/dev/origin; echo text >file; git add file
        git commit -qm first; git update-server-info""", **as_user("dev"))
    sh(f"cp -r /home/dev/origin/.git {sites.ROOT}/files/origin.git")
    sandbox.call(lambda: calls.shell(f"""
        export GIT_SSH_COMMAND='ssh -i {sites.ROOT}/user_key -o StrictHostKeyChecking=no \
            -o UserKnownHostsFile=/dev/null'
        git clone -q dev@web.test:origin by-ssh
        git -c http.sslCAInfo={sites.CERTIFICATE} clone -q https://web.test/files/origin.git by-https"""))
    sandbox.logs(verdict="allow", op="connect", host="web.test", port=22, comm="ssh")
    assert [(sandbox.cwd / name / "file").read_text() for name in ["by-ssh", "by-https"]] == ["text\n"] * 2


def test_nodes_fetch_and_pythons_urllib(sandbox):
    assert sandbox.call(lambda: calls.shell(f"""export NODE_EXTRA_CA_CERTS={sites.CERTIFICATE}
        node --no-warnings -e 'fetch("https://web.test/").then(r => r.text()).then(console.log)'
        SSL_CERT_FILE={sites.CERTIFICATE} python3 -Sc 'import urllib.request as r
print(r.urlopen("https://a.wild.test/").read())'""")) == "web.test\nb'a.wild.test'\n"


def test_the_server_name_and_host_must_be_allowed(sandbox):
    for url, port in [("https://evil.test/", 443), ("http://evil.test/", 80)]:
        command = f"{CURL} --connect-to ::web.test: {url}"
        log = (sites.ROOT / "access.log").read_text()
        assert "reset by peer" in sandbox.call(lambda: calls.shell(f"! {command}"))
        sandbox.logs(verdict="deny", op="request", host="evil.test", port=port, comm="curl")
        assert (sites.ROOT / "access.log").read_text() == log
        assert sandbox.control(lambda: calls.shell(command)) == "evil.test"
        wait_for(lambda: (sites.ROOT / "access.log").read_text() != log, "the server to log the control")
    assert sandbox.call(lambda: calls.shell(f"{CURL} --connect-to ::web.test: https://a.wild.test/")) == "a.wild.test"


def test_names_that_resolve_to_local_addresses(work):
    port = internet.serve_echo("::")
    leads = {"loop.test": (port, "127.0.0.1"), "self.test": (port, internet.HOST4),
             "zero.test": (port, "0.0.0.0"), "mapped.test": (port, "127.0.0.1"),
             "link.test": (ECHO, internet.LINK_LOCAL), "private.wild.test": (ECHO, internet.PRIVATE)}

    def talk(name, port):
        connection = socket.create_connection((name, port), 20)
        connection.send(b"ping")
        assert connection.recv(4) == b"ping"

    allow = [f"{name}:*" for name in leads if "wild" not in name] + ["*.wild.test:*", "intranet.test:*"]
    with Sandbox({"network": {"allow": allow + ["echo.test:*"], "deny": [FAR4]}}, cwd=work) as sandbox:
        for name, (at, address) in leads.items():
            sandbox.refuses(lambda: talk(name, at), ECONNRESET, host=name, addr=address, rule="builtin:address")
        sandbox.refuses(lambda: talk("echo.test", ECHO), ECONNRESET, host="echo.test", addr=FAR4)
        sandbox.call(lambda: talk("intranet.test", ECHO))
    with Sandbox({"network": {"allow": allow + [f"localhost:{port}", "10.9.0.0/16:*"]}}, cwd=work) as sandbox:
        sandbox.call(lambda: (talk("loop.test", port), talk("private.wild.test", ECHO)))


def test_a_company_proxy(work):
    def rules(password):
        return {"network": {"allow": ["web.test", f"web.test:{GREETER}"],
                            "upstream": f"http://worker:{password}@echo.test:{sites.UPSTREAM_PORT}"}}

    with sites.Capture() as capture:
        result = run(f"""{CURL} https://web.test/; {CURL} http://web.test/; {CURL} https://evil.test/
            head -1 </dev/tcp/web.test/{GREETER}""", policy=rules("s3%63ret"), cwd=work)
    assert result.stdout == "web.testweb.testhello\n"
    assert all("? echo.test." in line or f"> {FAR4}.{sites.UPSTREAM_PORT}:" in line for line in capture.lines)
    assert "CONNECT web.test:443" in (sites.ROOT / "tinyproxy.log").read_text()

    result = run(f"{CURL} https://web.test/", policy=rules("wrong"), cwd=work)
    assert result.stdout == "" and "the upstream proxy answered 40" in result.stderr
    assert "wrong" not in result.stderr + str(result.events) + cordon("check", policy_file(rules("wrong"))).stdout


@pytest.mark.no_ipv6
def test_a_host_without_ipv6(sandbox):
    assert not internet.HAS_IPV6
    assert sandbox.call(lambda: calls.shell(f"{CURL} https://web.test/")) == "web.test"
    does_not_resolve(sandbox, "evil.test")
    sandbox.refuses(lambda: calls.echo(NEAR4, ECHO), EACCES, addr=NEAR4)


def test_a_range_that_holds_the_name_server(work):
    with Sandbox({"network": {"allow": ["203.0.113.0/24:*"]}}, cwd=work) as sandbox:
        does_not_resolve(sandbox, "evil.test")
    with Sandbox({"network": {"allow": [f"{internet.NAME_SERVER}:53"]}}, cwd=work) as sandbox:
        assert sandbox.call(lambda: look_up("evil.test")) == NEAR4


@pytest.mark.slow
def test_npm_and_pip(sandbox):
    files, url = sites.ROOT / "files", "https://web.test/files"
    make_tree(files, "package/")
    (files / "package/package.json").write_text('{"name": "tiny", "version": "1.0.0"}')
    sh("tar czf tiny.tgz package", cwd=files)
    with zipfile.ZipFile(files / "tiny-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n")
        wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
    sandbox.call(lambda: calls.shell(f"""
        npm install --cache $TMPDIR --cafile {sites.CERTIFICATE} --no-audit --no-update-notifier {url}/tiny.tgz
        python3 -m pip download -q --no-index --cert {sites.CERTIFICATE} {url}/tiny-1-py3-none-any.whl"""))
    assert (sandbox.cwd / "node_modules/tiny/package.json").exists()
    assert (sandbox.cwd / "tiny-1-py3-none-any.whl").exists()


def test_a_database_client(work):
    with background([*internet.ENTER, "redis-server", "--bind", NEAR4, "--protected-mode", "no", "--save", ""],
                    stdout=subprocess.DEVNULL):
        wait_for(lambda: sites.is_up(NEAR4, 6379), "redis")
        result = run("redis-cli -h web.test incr visits", "--allow", "web.test:6379", cwd=work)
    assert result.stdout == "1\n"
