"""The proxy's loopback listeners, to which the BPF programs redirect a sandbox's connections."""

import os
import pathlib
import signal
import socket
from errno import EACCES, ECONNREFUSED, ECONNRESET

import pytest

import calls
import internet
from harness import Sandbox, Unconfined, make_tree, proxy_of, sh, wait_for
from internet import ECHO

pytestmark = pytest.mark.usefixtures("servers")

RULES = {"network": {"allow": ["web.test:*", "echo.test:*", "localhost:*"]}}
QUERY = b"id\1\0\0\1\0\0\0\0\0\0"


@pytest.fixture(scope="module")
def sandbox():
    with Sandbox(RULES, cwd=make_tree(pathlib.Path("/work/proxy"))) as sandbox:
        yield sandbox


def listeners_of(sandbox):
    """The proxy's ports on 127.0.0.1: TCP, UDP."""
    lines = [line.split() for line in sh("ss -Hlnptu4").splitlines() if f"pid={proxy_of(sandbox)}," in line]
    return [int(fields[4].rpartition(":")[2]) for fields in sorted(lines) if fields[4].startswith("127.")]


def ask(message, kind=socket.SOCK_DGRAM):
    client = calls.dial(internet.NAME_SERVER, 53, kind)
    client.send(message)
    return client.recv(512)


def test_a_proxy_serves_only_its_own_sandbox(sandbox, work):
    tcp, udp = listeners_of(sandbox)
    query = QUERY + b"\x09localhost\0\0\1\0\1"

    def try_listener(kind, options=b"", seconds=1):
        client = socket.socket(type=kind)
        client.settimeout(seconds)
        if options:
            client.setsockopt(socket.IPPROTO_IP, socket.IP_OPTIONS, options)
        client.connect(("127.0.0.1", tcp if kind == socket.SOCK_STREAM else udp))
        return kind == socket.SOCK_STREAM or (client.send(query), client.recv(512))

    sandbox.call(lambda: try_listener(socket.SOCK_DGRAM, seconds=60))
    with Sandbox(RULES, cwd=work) as neighbour:
        for kind in socket.SOCK_STREAM, socket.SOCK_DGRAM:
            assert [stranger.errno(lambda: try_listener(kind)) for stranger in (neighbour, Unconfined.named("dev"))] \
                == ["timed out"] * 2
            assert Unconfined.named("dev").errno(lambda: try_listener(kind, b"\1" * 4)) == "timed out"
    sandbox.call(lambda: try_listener(socket.SOCK_DGRAM, seconds=60))
    assert sandbox.errno(lambda: calls.echo("127.0.0.1", tcp)) == ECONNRESET
    sandbox.logs(verdict="deny", detail="no name has this address")


def test_nobody_takes_the_ports_of_a_dead_proxy(work):
    with Sandbox(RULES, cwd=work) as sandbox:
        address, (tcp, udp) = sandbox.call(lambda: socket.gethostbyname("echo.test")), listeners_of(sandbox)
        os.kill(proxy_of(sandbox), signal.SIGKILL)
        wait_for(lambda: sandbox.errno(lambda: calls.dial(address, ECHO)) == ECONNREFUSED, "the proxy to die")
        internet.serve_echo("127.0.0.1", tcp)
        internet.serve_echo("127.0.0.1", udp)
        assert sandbox.errno(lambda: calls.echo(address, ECHO)) == ECONNREFUSED
        assert sandbox.errno(lambda: ask(QUERY)) == ECONNREFUSED
        sandbox.refuses(lambda: calls.echo("127.0.0.1", tcp), EACCES, op="connect", rule="builtin:outside")
