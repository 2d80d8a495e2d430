"""Behind a company's proxy, name servers and VPN."""

import base64
import contextlib
import http.server
import os
import pathlib
import re
import socket
import struct
import subprocess
import time

import pytest

import calls
import isolation
import raw_http
import sites
from cloud import cloud, serving
from forge import BEARER, HOST_ROOTS, ROOT, credential, with_token
from harness import Sandbox, background, proxy_of, run, sh, wait_for
from internet import ENTER, FAR4, GREETER, NAME_SERVER, NEAR4
from squid import PASSWORD, PORT, URL, squid

pytestmark = [pytest.mark.long, pytest.mark.usefixtures("servers")]

CURL = f"curl -sS --cacert {sites.CERTIFICATE}"
RESOLV_CONF = pathlib.Path("/etc/resolv.conf")
FIRST, SILENT, FAKE = "203.0.113.54", "203.0.113.55", "198.18.0.9"


@pytest.fixture(scope="module")
def proxy(servers):
    with squid() as requests:
        yield requests


def behind(**variables):
    return with_token(**{"https_proxy": URL, "http_proxy": URL, **variables})


def test_the_callers_proxy_is_the_upstream_and_stays_outside(proxy, work):
    allow = ["web.test", f"web.test:{GREETER}", "wiki.corp.test", "a.wild.test"]
    result = run(f"""env; {CURL} -w '\\n' https://web.test/ http://web.test/{{a,b}} -: -w '\\n' http://wiki.corp.test/ \
        http://a.wild.test/; head -1 </dev/tcp/web.test/{GREETER}; {CURL} http://evil.test/""", cwd=work,
                 policy={"network": {"allow": allow, "bypass": ["*.wild.test"]}},
                 env=behind(no_proxy="localhost, .corp.test,10.0.0.0/8"))
    assert result.stdout.endswith("web.test\n" * 3 + "wiki.corp.test\na.wild.test\nhello\n"), result.stderr
    assert "_proxy=" not in result.stdout.lower() and PASSWORD not in result.stderr + str(result.events)
    assert "network.upstream" not in result.stderr
    wait_for(lambda: {line for line in proxy() if ".test" in line} == {
        "CONNECT web.test:443 200", "GET http://web.test/a 200", "GET http://web.test/b 200",
        f"CONNECT web.test:{GREETER} 403"}, "just these in Squid's log", 10)


def test_every_request_on_port_80_is_checked(proxy, work):
    def ask(*requests):
        with socket.create_connection(("web.test", 80)) as connection:
            connection.sendall(raw_http.request("GET /", host="web.test") + b"".join(requests))
            stream = connection.makefile("rb")
            return [raw_http.read_response(stream) for _ in range(1 + len(requests))][1:]

    other, absolute = raw_http.request("GET /", host="evil.test"), raw_http.request("GET http://evil.test/",
                                                                                    host="web.test")
    with Sandbox({"network": {"allow": ["web.test"], "upstream": URL}}, cwd=work) as sandbox:
        assert sandbox.call(lambda: ask(other))[0][0] == 403
        sandbox.logs(verdict="deny", op="request", host="evil.test")
        for request, status in [(absolute, 400), (raw_http.request("GET /", host="web.test:7000"), 400),
                                (raw_http.request("CONNECT evil.test:443", host="web.test"), 400),
                                (raw_http.request("TRACE /", "Max-Forwards: 0", host="web.test"), 403)]:
            assert sandbox.call(lambda: ask(request))[0][0] == status
        upload = raw_http.request("POST /", "Content-Length: 2", host="web.test", body="hi")
        assert sandbox.call(lambda: ask(upload)) == [(200, "web.test")]
        assert sandbox.control(lambda: ask(other, absolute)) == [(200, "evil.test")] * 2
    assert not any("evil" in line for line in proxy())


def test_a_credential_through_squid_and_a_wrong_password(proxy, forge, work):
    policy = {"credentials": [credential(hosts=["service.test"])]}
    with cloud(in_hosts_file=False) as service:
        assert run("curl -sS https://service.test/", policy=policy, cwd=work, env=behind()).stdout == "{}"
        result = run("curl -sS https://service.test/", policy=policy, cwd=work,
                     env=behind(https_proxy=f"worker:wrong@echo.test:{PORT}"))
    assert [request.headers["Authorization"] for request in service.requests] == [BEARER]
    assert "the upstream proxy answered 407" in result.stderr


@pytest.mark.parametrize("header", [("X-Squid-Error", "ERR_DNS_FAIL 0"), ("Proxy-Status", "corp; error=dns_error")])
def test_an_error_page_that_quotes_the_proxys_login_stays_outside(work, header):
    """Debian's Squid hides the login, so a server of the test's stands for one that does not."""
    login = base64.b64encode(f"worker:{PASSWORD}".encode()).decode()
    with serving(http.server.ThreadingHTTPServer, ("127.0.0.1", 0)) as upstream:
        upstream.answer = lambda request: (503, str(request.headers).encode(), header)
        url = f"http://worker:{PASSWORD}@127.0.0.1:{upstream.server_port}"
        assert login in sh(f"curl -s -x {url} http://web.test/")
        result = run("curl -si http://web.test/", "--allow", "web.test", cwd=work, env=behind(http_proxy=url))
    assert "the upstream proxy answered 503" in result.stdout
    assert login not in result.stdout + result.stderr + str(result.events)


def test_squids_own_errors_are_named_and_the_servers_pass(proxy, work):
    result = run("curl -s http://gone.test/ http://web.test/", "--allow", "*.test", cwd=work, env=behind())
    assert re.fullmatch(r"cordon: gone.test: the upstream proxy answered 50\d, ERR_[A-Z_]+\nweb.test", result.stdout)
    result = run("curl -s http://web.test/", "--allow", "*.test", cwd=work,
                 env=behind(http_proxy=f"worker:wrong@echo.test:{PORT}"))
    assert "the upstream proxy answered 407" in result.stdout and "the upstream proxy answered 407" in result.stderr


def test_an_intermediate_ca_is_enough(forge, work, home):
    sh(f"""make() {{ openssl req -config /dev/null -x509 -subj /CN=$1 -key {ROOT}/key.pem -out $1.pem "${{@:2}}"; }}
        make middle -CA {ROOT}/ca.pem -CAkey {ROOT}/ca-key.pem -addext basicConstraints=critical,CA:TRUE
        make leaf -CA middle.pem -CAkey {ROOT}/key.pem -addext subjectAltName=DNS:web.test""", cwd=home)
    line = ["openssl", "s_server", "-quiet", "-www", "-accept", f"{NEAR4}:8443", "-cert", "leaf.pem", "-key",
            ROOT / "key.pem"]
    with background([*ENTER, *line], cwd=home, stdin=subprocess.DEVNULL):
        wait_for(lambda: sites.is_up(NEAR4, 8443))
        without, given = [
            run("curl -s -o /dev/null -w %{http_code} https://web.test:8443/; cmp $CODEX_CA_CERTIFICATE $SSL_CERT_FILE",
                policy={"credentials": [credential(hosts=["web.test:8443"])]}, cwd=work,
                env=with_token(SSL_CERT_FILE=str(roots))) for roots in [HOST_ROOTS, home / "middle.pem"]]
    assert (without.stdout, given.stdout, given.returncode) == ("502", "200", 0)


@contextlib.contextmanager
def name_servers(*addresses, records=()):
    """FIRST knows `records`, and drops what it is asked about silent.test. SILENT never answers."""
    sh("".join(f"{' '.join(ENTER)} ip address replace {each}/32 dev uplink\n" for each in [FIRST, SILENT, FAKE]))
    before, log = RESOLV_CONF.read_text(), pathlib.Path("/run/first-name-server.log")
    log.unlink(missing_ok=True)
    lines = [["dnsmasq", "-k", "--no-resolv", "--no-hosts", "--local=/#/", "--user=root", "--bind-interfaces",
              f"--listen-address={FIRST}", "--log-queries", f"--log-facility={log}", "--pid-file=",
              f"--server=/silent.test/{SILENT}", "--dns-forward-max=9999", *records],
             ["socat", "-u", f"UDP-RECV:53,bind={SILENT}", "/dev/null"]]
    servers = [subprocess.Popen([*ENTER, *line]) for line in lines]
    try:
        wait_for(lambda: sites.is_up(FIRST, 53))
        RESOLV_CONF.write_text("search corp.test\n" + "".join(f"nameserver {each}\n" for each in addresses))
        yield log
    finally:
        RESOLV_CONF.write_text(before)
        for server in servers:
            server.kill()
            server.wait()


def test_name_servers_are_asked_in_order_and_long_answers_arrive(work):
    names = [f"host{number}.corp.test" for number in range(6)]
    many = [f"--host-record=many.corp.test,203.0.114.{number}" for number in range(200)]
    with name_servers(FIRST, NAME_SERVER, NAME_SERVER, records=[f"--host-record={','.join(names)},{NEAR4}", *many]) \
            as log, sites.Capture() as capture:
        result = run(f"getent ahostsv4 {' '.join(names)} many.corp.test gone.corp.test. | grep -c STREAM", cwd=work,
                     policy={"network": {"allow": ["*.corp.test"]}})
    assert result.stdout == "7\n" and "corp.test.corp.test" not in log.read_text()
    assert not any(NAME_SERVER in line for line in capture.lines)
    assert any("Flags [S]" in line for line in capture.lines)

    with name_servers(SILENT, NAME_SERVER):
        assert run(f"{CURL} http://web.test./", "--allow", "web.test", cwd=work).stdout == "web.test"


def test_a_short_name_of_the_proxy_gets_the_search_domain_and_no_other_does(proxy, work):
    with name_servers(FIRST, records=[f"--host-record=proxy.corp.test,wiki.corp.test,{FAR4}"]):
        result = run(f"{CURL} https://web.test./; getent hosts wiki.", "--allow", "web.test", "--allow", "wiki",
                     cwd=work, env=behind(https_proxy=URL.replace("echo.test", "proxy"), no_proxy="wiki"))
    assert result.stdout == "web.test", result.stderr


def test_srv_and_txt_as_mongodb_asks_for_them(work):
    members = [f"member-with-a-long-name-{number}.db.test" for number in range(20)]
    records = [*(f"--srv-host=_mongodb._tcp.cluster.db.test,{member},27017" for member in members),
               "--srv-host=_data._tcp.cluster.db.test,a.test,1", "--txt-record=cluster.db.test,replicaSet=one",
               "--txt-record=other.db.test,other"]
    script = """node -e 'const dns = require("dns").promises, show = asked => asked.then(String, error => error.code);
        Promise.all([dns.resolveSrv("_mongodb._tcp.cluster.db.test").then(all => all.map(it => it.name).sort()),
            dns.resolveTxt("cluster.db.test"), dns.resolveSrv("_data._tcp.cluster.db.test"),
            dns.resolveTxt("other.db.test"), dns.resolveTxt("_mongodb._tcp.cluster.db.test")].map(show))
        .then(all => console.log(all.join(" ")))'"""
    with name_servers(FIRST, records=records) as log:
        result = run(script, "--allow", "cluster.db.test:27017", cwd=work)
        asked = log.read_text()
        assert sh(script).split()[2:4] == ["[object", "Object]"]
    assert result.stdout.split() == [",".join(sorted(members)), "replicaSet=one", *["ENOTFOUND"] * 3]
    assert "query[TXT] cluster" in asked and "_data" not in asked and "other" not in asked


def flood(count, kind):
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        for number in range(count):
            sender.sendto(struct.pack(">6H", number, 256, 1, 0, 0, 0) + b"\5%05d\6silent\4test\0" % number
                          + struct.pack(">2H", kind, 1), (FIRST, 53))
            time.sleep(0.002 * (number % 20 == 0))


@pytest.mark.parametrize("kind, script", [
    (1, f"{CURL} http://web.test./"),
    (16, """node -e 'dns.promises.resolveTxt("web.test").then(all => process.stdout.write(all[0][0]))'""")],
    ids=["A", "TXT"])
def test_unanswered_lookups_starve_no_other(work, kind, script):
    with name_servers(FIRST, records=[f"--host-record=web.test,{NEAR4}", "--txt-record=web.test,web.test"]), \
            Sandbox({"network": {"allow": ["*.silent.test", "web.test"]}}, cwd=work) as sandbox:
        sandbox.call(lambda: flood(1500, kind))
        assert sandbox.call(lambda: calls.shell(script)) == "web.test"


def without_microvm_repeats(refused):
    """A microVM's refused connection can be logged more than once."""
    return list(dict.fromkeys(refused)) if isolation.differs("Other hosts") else refused


def test_a_vpn_that_answers_from_the_benchmark_range(work):
    policy = {"network": {"allow": ["*.vpn.test:7005"]}}
    line = [*ENTER, "socat", f"TCP-LISTEN:7005,bind={FAKE},fork,reuseaddr", "EXEC:echo hi"]
    with name_servers(FIRST, records=[f"--address=/vpn.test/{FAKE}"]), background(line):
        wait_for(lambda: sites.is_up(FAKE, 7005))
        refused = run("cat </dev/tcp/a.vpn.test/7005", policy=policy, cwd=work)
        policy["network"]["private"] = ["198.18.0.0/15"]
        allowed = run(f"cat </dev/tcp/a.vpn.test/7005; cat </dev/tcp/{FAKE}/7005", policy=policy, cwd=work)
    assert not refused.stdout and "network.private: [198.18.0.0/15]" in refused.stderr
    assert allowed.stdout == "hi\n"
    assert without_microvm_repeats([(event["addr"], event["port"]) for event in allowed.refusals]) == [(FAKE, 7005)]


@pytest.mark.parametrize("mode", ["enforce", "audit"])
def test_names_can_have_addresses_that_look_public(work, mode):
    result = run(f"""getent ahosts web.test | cut -d. -f1 | uniq; {CURL} https://web.test/
        head -1 </dev/tcp/web.test/{GREETER}""", "--mode", mode, cwd=work,
                 policy={"network": {"allow": ["web.test"], "synthetic": "11.0.0.0/15"}})
    assert result.stdout == "11\nweb.test" + "hello\n" * (mode == "audit")
    refused = [(event["host"], event["port"]) for event in result.refusals if event["op"] == "connect"]
    assert without_microvm_repeats(refused) == [("web.test", GREETER)]


def test_idle_connections_are_probed_within_a_minute(work):
    with Sandbox({"network": {"allow": [f"web.test:{GREETER}"]}}, cwd=work) as sandbox:
        sandbox.call(lambda: setattr(time, "held", calls.dial("web.test", GREETER)) or time.held.recv(9), True)
        assert re.search(r"timer:\(keepalive,\d\d?(sec|\.)", sh(f"ss -Htno dst {NEAR4}:{GREETER}"))


@pytest.mark.slow
def test_a_client_that_has_gone_is_not_held_for_a_silent_server(work):
    def leave():
        for _ in range(50):
            with calls.dial("web.test", 7006) as connection:
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_LINGER2, 1)  # in place of a minute
        time.waiting = calls.dial("web.test", 7006)
        time.waiting.shutdown(socket.SHUT_WR)

    def sockets():
        return len(os.listdir(f"/proc/{proxy_of(sandbox)}/fd"))

    script = f"import calls, time; server = calls.serve('{NEAR4}', 7006); server.listen(99); time.sleep(999)"
    with background([*ENTER, "python3", "-c", script]), \
            Sandbox({"network": {"allow": ["web.test:7006"]}}, cwd=work) as sandbox:
        wait_for(lambda: sites.is_up(NEAR4, 7006))
        sandbox.call(leave, True)
        wait_for(lambda: sockets() > 100)
        wait_for(lambda: sockets() < 30)
        assert sh(f"ss -Htnp dst {NEAR4}:7006").count("cordon-proxy") == 1
