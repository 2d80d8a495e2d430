"""Ports that pass between the sandbox and the host, or that the two could share."""

import contextlib
import os
import select
import socket
import threading
import time
from errno import ECONNREFUSED, EINPROGRESS, ETIMEDOUT
from socket import SOCK_DGRAM as UDP

import pytest

import calls
import internet
import remote
from harness import Sandbox, Unconfined


def serve_with_a_full_queue():
    server = calls.kept["server"] = calls.serve("127.0.0.1", 0, reuse=socket.SO_REUSEADDR)
    server.listen(0)
    calls.kept["first"] = socket.create_connection(server.getsockname())
    return server.getsockname()


@pytest.mark.long
def test_a_waiting_connection_does_not_reach_the_next_owner_of_the_port(work):
    def connect_and_give_up_the_port():
        address, client, results = serve_with_a_full_queue(), socket.socket(), []
        waiting = threading.Thread(target=lambda: results.append(client.connect_ex(address)))
        waiting.start()
        time.sleep(0.2)
        calls.kept.pop("server").close()
        calls.kept["result"] = lambda: waiting.join() or results[0]
        return address

    def outcome(process):
        with internet.listen(*process.call(connect_and_give_up_the_port, True)) as server:
            return process.call(lambda: calls.kept.pop("result")(), True), select.select([server], [], [], 0)[0] != []

    with Sandbox(cwd=work) as sandbox:
        assert outcome(sandbox) == (ECONNREFUSED, False)
    assert outcome(Unconfined.named("dev")) == (0, True)


@pytest.mark.long
@pytest.mark.parametrize("blocking", [True, False])
def test_a_waiting_connection_gets_through_once_the_server_has_room(work, blocking):
    def connect():
        address, client = serve_with_a_full_queue(), socket.socket()
        threading.Timer(0.2, calls.kept["server"].accept).start()
        client.setblocking(blocking)
        return client.connect_ex(address), client.send(b"x"), calls.kept["server"].accept()[0].recv(1)

    with Sandbox(cwd=work) as sandbox:
        assert sandbox.allows(connect) == (0 if blocking else EINPROGRESS, 1, b"x")


@pytest.mark.long
def test_a_connection_that_must_not_block_gives_up(work):
    def connect():
        client = socket.socket(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
        return client.connect_ex(serve_with_a_full_queue())

    with Sandbox(cwd=work) as sandbox:
        assert (sandbox.allows(connect), sandbox.control(connect)) == (ETIMEDOUT, EINPROGRESS)


@pytest.mark.long
@pytest.mark.parametrize("option", [socket.SO_REUSEADDR, socket.SO_REUSEPORT])
@pytest.mark.parametrize("way", ["bind", "write", "write after a disconnect"])
def test_the_kernel_does_not_choose_a_udp_port_of_the_hosts(work, option, way):
    def chosen_port():
        with socket.socket(type=UDP) as own:
            own.setsockopt(socket.SOL_SOCKET, option, 1)
            if way != "write":
                own.bind(("0.0.0.0", 0))
            if way == "write after a disconnect":
                calls.libc.connect(own.fileno(), bytes(16), 16)
            with contextlib.suppress(OSError):
                os.write(own.fileno(), b"x")
            return own.getsockname()[1]

    def chosen_ports():
        return {chosen_port() for _ in range(1000)}

    def serve_on_many():
        calls.kept["servers"] = [calls.serve("0.0.0.0", 0, UDP, reuse=option) for _ in range(900)]
        return {server.getsockname()[1] for server in calls.kept["servers"]}

    host = Unconfined.named("dev")
    try:
        taken = host.call(serve_on_many, True)
        with Sandbox(cwd=work) as sandbox:
            assert not sandbox.call(chosen_ports) & taken
            assert sandbox.control(chosen_ports) & taken
    finally:
        host.call(lambda: calls.kept.clear(), True)


@pytest.mark.parametrize("option", [socket.SO_REUSEADDR, socket.SO_REUSEPORT])
def test_own_udp_sockets_share_a_port(work, option):
    def share():
        with calls.serve("127.0.0.1", 0, UDP, reuse=option) as first:
            port = first.getsockname()[1]
            with calls.serve("127.0.0.1", port, UDP, reuse=option) as second:
                return (second.getsockopt(socket.SOL_SOCKET, option),
                        remote.outcome(lambda: calls.serve("127.0.0.1", port, UDP)))

    with Sandbox(cwd=work) as sandbox:
        assert sandbox.allows(share) == sandbox.control(share)
