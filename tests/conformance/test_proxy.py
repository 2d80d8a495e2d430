"""The proxy itself: streams of every shape, bad input, and who can get at it."""

import os
import pathlib
import resource
import socket
import ssl
import struct
import time
from errno import ECONNRESET, EPERM

import pytest

import calls
import internet
import isolation
from harness import Sandbox, Unconfined, make_tree, proxy_of, run, sh, wait_for
from internet import BULK_SENDER, COUNTER, ECHO, GREETER

pytestmark = pytest.mark.usefixtures("servers")
RULES = {"network": {"allow": ["web.test:*", "echo.test:*", "localhost:*"]}}
QUERY = b"id\1\0\0\1\0\0\0\0\0\0"


@pytest.fixture(scope="module")
def sandbox():
    with Sandbox(RULES, cwd=make_tree(pathlib.Path("/work/proxy"))) as sandbox:
        yield sandbox


def test_a_server_that_speaks_first_and_half_close(sandbox):
    def count(size):
        connection = calls.dial("web.test", COUNTER)
        connection.sendall(bytes(size))
        connection.shutdown(socket.SHUT_WR)
        return int(calls.read_all(connection))

    assert sandbox.allows(lambda: calls.dial("web.test", GREETER).recv(9)) == b"hello\n"
    assert sandbox.allows(lambda: (count(0), count(3_000_000))) == (0, 3_000_000)


def test_data_sent_just_before_exit_arrives(work):
    with calls.serve("127.0.0.1", 7200) as server:
        result = run("echo goodbye >/dev/tcp/loop.test/7200", "--allow", "loop.test:7200", "--allow",
                     "localhost:7200", cwd=work)
        assert result.returncode == 0 and calls.read_all(server.accept()[0]) == b"goodbye\n"


def test_stalled_readers_cost_no_memory_and_block_nobody(sandbox):
    """More streams stall than there are pipes, so that both ways of relaying are used."""
    blocks = 100

    def stall():
        calls.kept["stalled"] = [calls.dial("web.test", BULK_SENDER) for _ in range(12)]
        for connection in calls.kept["stalled"]:
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 16)
            connection.send(b"%d" % blocks)
        time.sleep(3)

    def drain():
        expected = b"".join(bytes([number]) * (1 << 16) for number in range(blocks))
        return [calls.read_all(connection) == expected for connection in calls.kept.pop("stalled")[::-1]]

    sandbox.call(stall, keep=True)
    sandbox.allows(lambda: calls.echo("echo.test", ECHO))
    assert int(sh(f"awk '/RssAnon/ {{print $2}}' /proc/{proxy_of(sandbox)}/status")) < 4096
    assert sandbox.call(drain, keep=True) == [True] * 12


def client_hello(name):
    incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    with pytest.raises(ssl.SSLWantReadError):
        context.wrap_bio(incoming, outgoing, server_hostname=name).do_handshake()
    return outgoing.read()


def in_records(hello, size):
    pieces = [hello[at:at + size] for at in range(5, len(hello), size)]
    return b"".join(hello[:3] + struct.pack(">H", len(piece)) + piece for piece in pieces)


def echoes(port, data, piece=1 << 20):
    connection = calls.dial("echo.test", port)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    for at in range(0, len(data), piece):
        connection.sendall(data[at:at + piece])
        time.sleep(0.005)
    assert connection.recv(len(data), socket.MSG_WAITALL) == data


def test_heads_in_many_pieces(sandbox):
    hello = in_records(client_hello("web.test"), 3)
    sandbox.allows(lambda: (echoes(443, hello, 37), echoes(443, b"SSH-2.0-client\r\n"),
                            echoes(80, b"POST / HTTP/1.1\r\nhOsT:  web.test:80 \r\n\r\nbody", 1)))
    evil = in_records(client_hello("evil.test"), 3)
    sandbox.refuses(lambda: echoes(443, evil, 37), ECONNRESET, op="request", host="evil.test")


def test_bad_heads_end_their_connection_alone(sandbox):
    hello, start = client_hello("web.test"), b"GET / HTTP/1.1\r\n"
    sandbox.call(lambda: calls.kept.update(bystander=calls.dial("echo.test", ECHO)), keep=True)
    for port, data, reason in [
        (443, hello.replace(b"web.test", b"w\0b.test"), "the TLS server name is not a host name"),
        (443, client_hello(None), "no TLS server name"),
        (443, b"\x16\3\1\xff\xff", "malformed TLS record"),
        (443, b"\0\1\2", "neither TLS nor HTTP"),
        (80, start + b"Host: web.test\r\nHost: evil.test\r\n\r\n", "two Host headers"),
        (80, start + b"Host: evil.test\0.web.test\r\n\r\n", "control character in HTTP head"),
        (80, b"GET http://evil.test/ HTTP/1.1\r\nHost: web.test\r\n\r\n", "the request's target and Host differ"),
        (80, start + b"X: " + b"x" * 33000, "the head is too long"),
    ]:
        sandbox.refuses(lambda: echoes(port, data), ECONNRESET, op="request", host="echo.test", detail=reason)
    assert sandbox.call(lambda: (calls.kept["bystander"].send(b"x"), calls.kept["bystander"].recv(1))) == (1, b"x")


def test_a_slow_head_ends_and_an_idle_stream_does_not(sandbox):
    def wait_out():
        idle, silent, slow = (calls.dial("echo.test", port) for port in (ECHO, 443, 80))
        slow.send(b"GET / HT")
        try:
            slow.recv(1)
        finally:
            for connection in idle, silent:
                connection.send(b"SSH-2.0-x\n")
                assert connection.recv(100) == b"SSH-2.0-x\n"

    assert sandbox.errno(wait_out) == ECONNRESET
    sandbox.logs(verdict="deny", op="request", detail="the head took too long")


def ask(message, kind=socket.SOCK_DGRAM):
    client = calls.dial(internet.NAME_SERVER, 53, kind)
    client.send(message)
    return client.recv(512)


def test_bad_queries(sandbox):
    for question, code, event in [
        (b"\x09evil.test\3web\4test\0\0\1\0\1", 3, dict(host="evil\\046test.web.test", detail="not a host name")),
        (b"\x05e\0\n\x1bl\4test\0\0\1\0\1", 3, dict(host="e\\000\\010\\027l.test")),
        (b"\xc0\x0c\0\1\0\1", 1, dict(detail="malformed DNS name")),
        (b"\3web\4test", 1, dict(detail="truncated DNS question")),
    ]:
        assert sandbox.call(lambda: ask(QUERY + question))[3] & 15 == code
        sandbox.logs(verdict="deny", op="resolve", **event)
    assert sandbox.call(lambda: ask(b"\xff\xffendless", socket.SOCK_STREAM)) == b""
    sandbox.logs(verdict="deny", op="resolve", detail="DNS query too long")

    query = QUERY + b"\3web\4test\0\0\1\0\1"
    assert sandbox.allows(lambda: ask(struct.pack(">H", len(query)) + query, socket.SOCK_STREAM))[-4:-2] \
        in (bytes([198, 18]), bytes([198, 19]))


def test_running_out_of_descriptors(work):
    def exhaust():
        held, failed = [], 0
        for _ in range(30):
            try:
                held.append(calls.dial(address, ECHO))
                held[-1].send(b"x")
                assert held[-1].recv(1) == b"x"
            except ConnectionError:
                failed += 1
        held[0].send(b"y")
        return failed > 0, held[0].recv(1)

    with Sandbox(RULES, cwd=work) as sandbox:
        address, proxy = sandbox.call(lambda: socket.gethostbyname("echo.test")), proxy_of(sandbox)
        Unconfined.named("dev").call(lambda: resource.prlimit(proxy, resource.RLIMIT_NOFILE, (40, 40)))
        assert sandbox.call(exhaust) == (True, b"y")
        sandbox.logs(verdict="deny", op="connect", detail="out of descriptors")
        wait_for(lambda: len(os.listdir(f"/proc/{proxy}/fd")) < 20, "the connections to close")
        sandbox.call(lambda: calls.echo(address, ECHO))


@pytest.mark.parametrize("user, uid",
                         [("dev", 1000), pytest.param("root", 65534, marks=pytest.mark.needs("root_caller"))])
def test_the_proxy_has_no_privilege_and_is_out_of_reach(work, user, uid):
    with Sandbox(RULES, user=user, cwd=work) as sandbox:
        proxy = proxy_of(sandbox)
        status = calls.read(f"/proc/{proxy}/status")
        assert f"Uid:\t{uid}\t{uid}\t{uid}\t{uid}\n" in status and f"CapPrm:\t{0:016}" in status
        assert "bpf" not in sh(f"ls -l /proc/{proxy}/fd")
        if isolation.differs("Processes"):
            assert "cordon-proxy" not in sandbox.call(lambda: calls.shell("ps -e -o comm"))
            return
        assert sandbox.errno(lambda: calls.syscall("ptrace", 0x4206, proxy, 0, 0)) == EPERM
        if user == "dev":
            sandbox.refuses(lambda: os.kill(proxy, 0), EPERM, op="signal", target_pid=proxy)


def test_a_client_port_that_is_used_again(sandbox):
    """The proxy closes first here, so its side of the first connection lingers in TIME_WAIT."""
    def fetch_twice():
        for _ in range(2):
            with calls.make_socket("web.test") as client:
                client.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                client.bind(("127.0.0.1", 7300))
                client.connect(("web.test", 80))
                client.send(b"GET / HTTP/1.0\r\nHost: web.test\r\n\r\n")
                assert calls.read_all(client).endswith(b"web.test")
            time.sleep(0.2)

    sandbox.allows(fetch_twice)


def test_urgent_data_does_not_stall_a_stream(sandbox):
    def interrupt():
        connection = calls.dial("web.test", COUNTER)
        for data, flags in [(b"abc", 0), (b"!", socket.MSG_OOB), (b"defg", 0)]:
            connection.send(data, flags)
        connection.shutdown(socket.SHUT_WR)
        return calls.read_all(connection)

    assert sandbox.allows(interrupt) == b"7"
