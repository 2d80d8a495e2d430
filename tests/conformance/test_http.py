"""HTTP/1.1 and HTTP/2 through a proxy that ends TLS."""

import hashlib
import json
import pathlib
import re
import subprocess

import pytest

import calls
import raw_http
from forge import BEARER, FAST_CIPHER, credential, with_token
from harness import Sandbox, make_tree, sh, wait_for
from web_api import BLOCK

OPEN = ["GET /**", "HEAD /**", "PUT /**", "POST /upload", "POST /too-large", "POST /Echo/One", "POST /Echo/Many"]
RULES = {"credentials": [credential(hosts=["api.test", "h2.test", "grpc.test", "expired.test"], requests=OPEN)]}
CHUNKED, CLOSE = "Transfer-Encoding: chunked", "Connection: close"


@pytest.fixture(scope="module")
def sandbox(forge):
    with Sandbox(RULES, cwd=make_tree(pathlib.Path("/work/http")), env=with_token()) as sandbox:
        yield sandbox


@pytest.fixture(autouse=True)
def fresh_log(forge):
    forge.forget()


def output(script):
    return subprocess.run(["bash", "-ec", script], check=True, text=True, stdout=subprocess.PIPE).stdout


def proxy_of(sandbox):
    return pathlib.Path("/proc", sh(f"pgrep -P {sandbox.process.pid} cordon-proxy").strip())


def peak_kib(sandbox):
    return int(re.search(r"VmHWM:\s+(\d+)", (proxy_of(sandbox) / "status").read_text())[1])


def test_every_request_of_a_connection_is_checked(sandbox, forge):
    hidden = raw_http.request("GET /hidden").decode()
    answers = sandbox.call(lambda: raw_http.in_turn("api.test", [
        raw_http.request("GET /first"), raw_http.request("DELETE /second"),
        raw_http.request("POST /upload", f"Content-Length: {len(hidden)}", body=hidden),
        raw_http.request("POST /upload", CHUNKED,
                         body="3;x=y\r\nabc\r\n02\r\nde\r\n0\r\nSum: 7\r\nAuthorization: x\r\n\r\n"),
        raw_http.request("GET https://api.test/absolute", "Connection: authorization, upgrade", "Upgrade: h2c")]))
    assert [status for status, _ in answers] == [200, 403, 200, 200, 200]
    assert json.loads(answers[3][1]) == dict(size=5, md5=hashlib.md5(b"abcde").hexdigest(), trailers={"sum": "7"})
    arrived = forge.requests()
    assert [each["target"] for each in arrived] == ["/first", "/upload", "/upload", "/absolute"]
    assert arrived[3]["headers"] == {"host": "api.test", "authorization": BEARER}


def test_ambiguous_requests_are_refused(sandbox, forge):
    cases = {
        raw_http.request("POST /upload", "Content-Length: 5", CHUNKED,
                         body="0\r\n\r\n"): "more than one Content-Length",
        raw_http.request("POST /upload", "Transfer-Encoding: gzip, chunked",
                         body="0\r\n\r\n"): "only Transfer-Encoding",
        raw_http.request("POST /upload", "Content-Length: +1", body="a"): "malformed Content-Length",
        raw_http.request("GET /", "A: b\nC: d"): "without CR",
        raw_http.request("GET /", "Host: api.test"): "one well-formed Host",
        raw_http.request("GET https://elsewhere.test/"): "target and Host differ",
        raw_http.request("CONNECT elsewhere.test:443"): "not a path",
    }
    for request, cause in cases.items():
        answer = sandbox.call(lambda: raw_http.until_closed(request + raw_http.request("GET /next")))
        assert re.findall(r"HTTP/1.1 (\d+)", answer) == ["400"] and cause in answer
        assert cause in sandbox.logs(verdict="deny", op="request", rule="builtin:proxy")["detail"]
    assert forge.requests() == []
    assert [sandbox.control(lambda: raw_http.in_turn("api.test", [request]))[0][0]
            for request in cases] == [200] * len(cases)

    answer = sandbox.call(lambda: raw_http.until_closed(raw_http.request("POST /upload", CHUNKED,
                                                                         body="1\r\nab\r\n0\r\n\r\n")))
    assert answer.startswith("HTTP/1.1 400") and "longer than it says" in answer


def test_responses_of_every_shape(sandbox):
    def fetch(*lines):
        return sandbox.call(lambda: raw_http.until_closed(b"".join(raw_http.request(line) for line in lines[:-1])
                                                          + raw_http.request(lines[-1], CLOSE)))

    without_bodies = fetch("HEAD /", "GET /unchanged", "GET /hints")
    assert re.findall(r"HTTP/1.1 (\d+)", without_bodies) == ["200", "304", "103", "200"]
    assert fetch("GET /trailers").endswith("\r\n\r\n2\r\nok\r\n0\r\nSum: 7\r\n\r\n")
    assert fetch("GET /until-close").endswith("\r\n\r\nall of it")
    assert fetch("GET /cut").endswith("some\r\nCUT")
    for path, cause in [("/ambiguous", "more than one"), ("/switch", "not asked for"), ("/silence", "no answer")]:
        assert re.match(f"(?s)HTTP/1.1 502.*{cause}", fetch(f"GET {path}"))
    # The client sees an idle connection close when the server closes it.
    assert sandbox.call(lambda: raw_http.until_closed(raw_http.request("GET /goodbye"))).endswith("}")


def test_expect(sandbox):
    def upload(line):
        connection = raw_http.connect("api.test")
        stream = connection.makefile("rb")
        connection.sendall(raw_http.request(line, "Expect: 100-continue", "Content-Length: 2"))
        statuses = [raw_http.read_response(stream)[0]]
        if statuses == [100]:
            connection.sendall(b"ok")
            statuses.append(raw_http.read_response(stream)[0])
        return statuses

    assert sandbox.call(lambda: [upload(f"POST {path}") for path in ["/upload", "/too-large", "/unlisted"]]) == [
        [100, 200], [413], [403]]


def test_an_upload_that_is_turned_down_early_gets_its_answer(sandbox):
    assert sandbox.call(lambda: output("""head -c 2M /dev/zero | curl -s --data-binary @- -HExpect: -w '%{http_code} ' \
        -o /dev/null https://api.test/unlisted -o /dev/null https://h2.test/unlisted \
        -o /dev/null https://api.test/too-large""")) == "403 403 413 "


@pytest.mark.parametrize("host", ["api.test", "h2.test"])
def test_events_are_delivered_as_they_come(sandbox, host):
    heard = sandbox.allows(lambda: output(f"""curl -sN https://{host}/events | {{
        read -r first; curl -so /dev/null https://{host}/release; echo $first; cat; }}"""))
    assert heard == "data: one\n\ndata: two\n\n"


def test_the_server_learns_that_the_client_has_left(sandbox, forge):
    def leave():
        with raw_http.connect("api.test") as connection:
            connection.sendall(raw_http.request("GET /wait"))

    sandbox.allows(leave)
    assert forge.arrivals(2) == [("GET", "/wait", True), ("LEFT", "/wait", False)]


def test_a_websocket(sandbox, forge):
    def converse():
        import asyncio
        import sys
        sys.path.append("/usr/lib/python3/dist-packages")
        import websockets

        async def main():
            async with websockets.connect("wss://api.test/socket", open_timeout=120) as socket:
                return [await socket.send(word) or await socket.recv() for word in ["one", "two"]]

        return asyncio.run(main())

    assert sandbox.call(converse) == ["ONE", "TWO"] and forge.arrivals() == [("GET", "/socket", True)]


def test_every_stream_of_http2_is_checked(sandbox, forge):
    """nginx sends GOAWAY after 50, which the client has to hear of."""
    lines = sandbox.call(lambda: output("""format='%{http_version} %{http_code} %{num_connects}\n'
        curl -s --no-progress-meter -Z -w "$format" -o /dev/null 'https://h2.test/[1-10]' \
            -: -w "$format" -o /dev/null -X DELETE https://h2.test/no \
            -: -w "$format" -o /dev/null -H 'Host: api.test' https://h2.test/no \
            -: -w "$format" -o /dev/null -I https://h2.test/head
        curl -s -w "$format" -o /dev/null 'https://h2.test/[1-60]'""")).splitlines()
    assert sorted(line[:5] for line in lines) == ["2 200"] * 71 + ["2 403"] * 2
    assert sum(int(line[6:]) for line in lines) == 3
    sandbox.logs(verdict="deny", op="request", method="DELETE", path="/no", host="h2.test")
    assert {(each["protocol"], each["headers"]["authorization"], each["target"] == "/no")
            for each in forge.requests(71)} == {("HTTP/2.0", BEARER, False)}
    assert sandbox.control(lambda: output("curl -so /dev/null -w '%{http_code}' -X DELETE https://h2.test/no")) == "200"


@pytest.mark.slow
def test_grpc(sandbox, forge):
    def call():
        import queue
        import sys
        sys.path.append("/usr/lib/python3/dist-packages")
        import grpc

        def failure(channel, method):
            error = channel.unary_unary(method).future(b"fail").exception()
            return error.code().name, error.details()

        channel, broken = (grpc.secure_channel(host, grpc.ssl_channel_credentials())
                           for host in ["grpc.test", "expired.test"])
        answer, details = channel.unary_unary("/Echo/One").with_call(b"a" * 1_500_000)
        words = queue.Queue()
        answers = channel.stream_stream("/Echo/Many")(iter(words.get, None))
        heard = [words.put(word) or next(answers) for word in [b"one", b"two"]]
        words.put(None)
        return (answer == b"A" * 1_500_000, dict(details.trailing_metadata()), heard + list(answers),
                failure(channel, "/Echo/One"), failure(channel, "/Echo/Other")[0], failure(broken, "/Echo/One")[0])

    forge.start_grpc()
    assert sandbox.call(call) == (True, {"sum": "7"}, [b"ONE", b"TWO"], ("NOT_FOUND", "no such thing"),
                                  "PERMISSION_DENIED", "UNAVAILABLE")
    assert [each["headers"]["authorization"] for each in forge.requests()] == [BEARER] * 4


@pytest.mark.parametrize("host, mebibytes", [
    ("api.test", 5), ("h2.test", 5),
    pytest.param("api.test", 1024, marks=pytest.mark.slow), pytest.param("h2.test", 64, marks=pytest.mark.slow)])
def test_large_bodies_cost_no_memory(sandbox, host, mebibytes):
    blocks, digest = (mebibytes << 20) // len(BLOCK), hashlib.md5()
    for _ in range(blocks):
        digest.update(BLOCK)
    sandbox.call(lambda: calls.shell(f"curl -sfo /dev/null https://{host}/"))
    before, curl = peak_kib(sandbox), f"curl -sSf --tls13-ciphers {FAST_CIPHER}"
    # The pause lets every buffer on the way fill.
    answer = sandbox.allows(lambda: output(
        f"{curl} https://{host}/blocks?{blocks} | {{ sleep 1; {curl} -T - https://{host}/sink; }}"))
    assert json.loads(answer) == dict(size=mebibytes << 20, md5=digest.hexdigest(), trailers={})
    assert peak_kib(sandbox) - before < 4096


def test_no_connection_is_left_behind(sandbox):
    def sockets():
        return sh("ss -Htnp").count(f"pid={proxy_of(sandbox).name},")

    sandbox.call(lambda: setattr(calls, "held", raw_http.connect("api.test")), True)
    wait_for(lambda: sockets() == 2, "only the two sockets in use")
    sandbox.call(lambda: calls.held.close(), True)
    wait_for(lambda: sockets() == 0, "the proxy to close its sockets")
