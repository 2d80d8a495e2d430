"""Ports that pass between the sandbox and the host, or that the two could share."""

import contextlib
import ctypes
import os
import random
import select
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from errno import EACCES, EADDRINUSE, ECONNREFUSED, EINPROGRESS, EISCONN, ETIMEDOUT
from socket import SOCK_DGRAM as UDP

import pytest

import calls
import internet
import remote
from harness import Sandbox, Unconfined, wait_for

ATTEMPTS = int(os.environ.get("TEST_ATTEMPTS", 5000))
IP_MINTTL, IP_BIND_ADDRESS_NO_PORT, TCP_SYN_SENT, TCP_CLOSE = 21, 24, 2, 7
LISTED = f"{internet.NEAR4}:{internet.ECHO}"


def serve_if_free(*address):
    try:
        return internet.listen(*address)
    except OSError as error:
        assert error.errno == EADDRINUSE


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
        while client.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 1)[0] != TCP_SYN_SENT:
            time.sleep(0.001)
        calls.kept.pop("server").close()
        calls.kept["result"] = lambda: waiting.join() or results[0]
        return address

    def outcome(process):
        address = process.call(connect_and_give_up_the_port, True)
        with wait_for(lambda: serve_if_free(*address)) as server:
            return process.call(lambda: calls.kept.pop("result")(), True), select.select([server], [], [], 0)[0] != []

    with Sandbox(cwd=work) as sandbox:
        assert outcome(sandbox) == (ECONNREFUSED, False)
    wait_for(lambda: outcome(Unconfined.named("dev")) == (0, True), "the control to win")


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


@pytest.mark.long
@pytest.mark.parametrize("way", ["close", "shutdown", "IPv6 only", "abstract"])
def test_no_race_reaches_a_server_that_takes_the_address_over(work, way):
    """The sandbox keeps giving an address up while it connects to it, and the host keeps taking it."""
    family, address = (socket.AF_UNIX, "\0passed-on") if way == "abstract" else (socket.AF_INET, ("127.0.0.1", 7391))

    def make(family):
        server = socket.socket(family)
        server.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        return server

    def serve_for_a_while(server):
        server.listen(1000)
        time.sleep(random.uniform(0, 0.002))
        return select.select([server], [], [], 0)[0] != []

    def serve_and_close():
        with make(family) as server, contextlib.suppress(OSError):
            server.bind(address)
            return serve_for_a_while(server)

    def keep_serving():
        server = make(family)
        while True:
            with contextlib.suppress(OSError):
                if way == "IPv6 only":
                    server = socket.create_server(("::", address[1]), family=socket.AF_INET6)
                    signal.pause()
                elif way != "shutdown":
                    serve_and_close()
                elif not server.getsockname()[1]:
                    server.bind(address)
                else:
                    serve_for_a_while(server)
                    server.shutdown(socket.SHUT_RD)
            time.sleep(0.0002)

    def race(attempts):
        if not (child := os.fork()):
            keep_serving()
        for _ in range(attempts):
            with socket.socket(family) as client:
                client.connect_ex(address)
            time.sleep(0.0001)
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)

    def reaches_host(process, attempts):
        with ThreadPoolExecutor() as pool:
            client, reached = pool.submit(process.call, lambda: race(attempts), True), False
            while not client.done():
                reached = serve_and_close() or reached
                time.sleep(0.0002)
        client.result()
        return reached

    def is_refused():
        assert not reaches_host(sandbox, ATTEMPTS // 10)
        return {"connect", "unix"} & {event["op"] for event in sandbox.events() if event["verdict"] == "deny"}

    with Sandbox(cwd=work) as sandbox:
        wait_for(is_refused, "a refusal")
    wait_for(lambda: reaches_host(Unconfined.named("dev"), 5000), "the control to win")


@pytest.mark.parametrize("way", ["close", "share", "hold a datagram back"])
def test_a_udp_client_does_not_reach_the_next_owner_of_the_port(work, way):
    def aim():
        server = calls.serve("127.0.0.1", 0, UDP, reuse=socket.SO_REUSEADDR)
        client, address = socket.socket(type=UDP), server.getsockname()
        if way == "hold a datagram back":
            client.sendto(b"x", socket.MSG_MORE, address)
        else:
            client.connect(address)
        calls.kept["sockets"] = [client, server if way == "share" else server.close()]
        return address

    def send():
        return calls.kept["sockets"][0].send(b"x")

    with Sandbox(cwd=work) as sandbox:
        address = sandbox.call(aim, True)
        time.sleep(0.7)
        assert not serve_if_free(*address, UDP)
        sandbox.call(lambda: calls.kept.clear(), True)
        wait_for(lambda: serve_if_free(*address, UDP)).close()

    host = Unconfined.named("dev")
    with internet.listen(*host.call(aim, True), UDP) as server:
        host.call(send, True)
        assert server.recv(1) == b"x"
    host.call(lambda: calls.kept.clear(), True)


@pytest.mark.parametrize("host", ["127.0.0.1", "0.0.0.0", "::"])
@pytest.mark.parametrize("option", [None, socket.SO_REUSEADDR, socket.SO_REUSEPORT])
def test_a_udp_server_restarts_once_no_client_is_connected(work, host, option):
    def restart(connected):
        def exchange(server):
            client.sendto(b"ping", ("127.0.0.1", port))
            data, sender = server.recvfrom(9)
            server.sendto(data.upper(), sender)
            return client.recv(9), [server.getsockopt(socket.SOL_SOCKET, each) for each in options]

        def another(reuse):
            return remote.outcome(lambda: calls.serve(host, port, UDP, reuse=reuse).close())

        options = socket.SO_REUSEADDR, socket.SO_REUSEPORT
        with calls.serve(host, 0, UDP, reuse=option) as first:
            port = first.getsockname()[1]
            client = calls.dial("127.0.0.1", port, UDP) if connected else socket.socket(type=UDP)
            seen = [exchange(first), [another(reuse) for reuse in [None, *options]]]
        with calls.serve(host, port, UDP, reuse=option) as second:
            return [*seen, exchange(second)]

    with Sandbox(cwd=work) as sandbox:
        assert sandbox.allows(lambda: restart(False)) == sandbox.control(lambda: restart(False))
        assert sandbox.errno(lambda: restart(True)) == EADDRINUSE
        sandbox.control(lambda: restart(True))


@pytest.mark.parametrize("family", [socket.AF_INET, socket.AF_UNIX])
def test_a_server_that_has_moved_to_another_process_is_reached(work, family):
    def connect():
        with socket.socket(family) as server:
            server.bind(("127.0.0.1", 0) if family == socket.AF_INET else "\0moved")
            server.listen()
            address = server.getsockname()
            if not os.fork():
                server.accept()[0].send(b"x")
                os._exit(0)
        client = socket.socket(family)
        client.connect(address)
        return client.recv(1)

    with Sandbox(cwd=work) as sandbox:
        assert sandbox.allows(connect) == b"x"


@pytest.mark.long
def test_a_failed_connection_to_the_proxy_is_not_tried_again(work, servers):
    """The gate's port for it is free by then, and could go to a server of the host's."""
    def connect_and_hear_nothing():
        client = socket.socket(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
        client.setsockopt(socket.IPPROTO_IP, IP_MINTTL, 255)
        code = client.connect_ex(("web.test", 443))
        return code, client.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 1)[0]

    with Sandbox({"network": {"allow": ["web.test:443"]}}, cwd=work) as sandbox:
        assert sandbox.allows(connect_and_hear_nothing) == (ETIMEDOUT, TCP_CLOSE)


def test_the_host_cannot_join_a_lone_listener(work):
    def serve():
        calls.kept["server"] = calls.serve("127.0.0.1", reuse=socket.SO_REUSEPORT)
        return calls.kept["server"].getsockname()

    def restart():
        with calls.dial(*address) as client:
            calls.kept["server"].accept()[0].close()
            client.recv(1)
        calls.kept["server"].close()
        calls.serve(*address, reuse=socket.SO_REUSEPORT).close()

    def join():
        return remote.outcome(lambda: calls.serve(*address, reuse=socket.SO_REUSEPORT).close())[1]

    host = Unconfined.named("dev")
    with Sandbox(cwd=work) as sandbox:
        address = sandbox.call(serve, True)
        assert host.call(join, True) == EADDRINUSE
        sandbox.allows(restart)
    address = host.call(serve, True)
    assert host.call(join, True) is None
    host.call(lambda: calls.kept.clear(), True)


@pytest.mark.parametrize("host", ["127.0.0.1", "0.0.0.0", "::"])
@pytest.mark.parametrize("binds_first", [False, True])
def test_listeners_that_share_a_port_are_reached_only_if_it_is_listed(work, host, binds_first):
    """The host could join them at any moment, whatever they then do to the option."""
    def serve():
        calls.kept["servers"] = servers = [calls.make_socket(host, socket.SOCK_STREAM) for _ in range(3)]
        for server in servers:
            server.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
            server.bind((host, 7392))
            if not binds_first:
                server.listen()
        for server in servers:
            server.listen()
        for server in servers:
            server.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 0)

    def connect():
        calls.dial("127.0.0.1", 7392).close()

    with Sandbox(cwd=work) as sandbox:
        sandbox.call(serve, True)
        sandbox.refuses(connect, EACCES, op="connect", port=7392)
    with Sandbox(None, "--allow", "localhost:7392", cwd=work) as sandbox:
        sandbox.call(serve, True)
        sandbox.allows(connect)


def test_a_listener_without_the_option_shares_with_none(work):
    def join():
        with calls.serve("127.0.0.1") as first:
            calls.serve(*first.getsockname(), reuse=socket.SO_REUSEPORT)

    with Sandbox(cwd=work) as sandbox:
        assert sandbox.errno(join) == EADDRINUSE


def test_a_udp_server_answers_a_client_outside_but_cannot_connect_to_it(work):
    """The client could close, and the socket would go on sending to whoever gets its port."""
    def serve():
        calls.kept["server"] = calls.serve("127.0.0.1", 0, UDP)
        return calls.kept["server"].getsockname()

    with Sandbox(cwd=work) as sandbox, calls.dial(*sandbox.call(serve, True), UDP) as client:
        address = client.getsockname()
        sandbox.call(lambda: calls.kept["server"].sendto(b"x", address), True)
        assert client.recv(1) == b"x"
        for way in [lambda server: server.connect(address),
                    lambda server: server.sendto(b"x", socket.MSG_MORE, address)]:
            sandbox.refuses(lambda: way(calls.kept.get("server") or socket.socket(type=UDP)), EACCES,
                            op="connect", port=address[1])


@pytest.mark.long
def test_many_udp_clients_at_once(work):
    """Each answer goes to a new port, so the gate keeps ending reservations to make room."""
    def talk():
        def answer():
            while True:
                server.sendto(*server.recvfrom(9))

        def ask(number):
            with socket.socket(type=UDP) as client:
                client.settimeout(30)
                client.sendto(b"%d" % number, server.getsockname())
                return int(client.recv(9))

        server = calls.serve("127.0.0.1", 0, UDP)
        for _ in range(3):
            threading.Thread(target=answer, daemon=True).start()
        with ThreadPoolExecutor(12) as pool:
            return list(pool.map(ask, range(ATTEMPTS // 25)))

    with Sandbox(cwd=work) as sandbox:
        assert sandbox.allows(talk) == list(range(ATTEMPTS // 25))


def test_a_udp_socket_gets_no_second_peer_address(work, network):
    """A write() during the change could go to the old address and the new port."""
    def reconnect(second, flags=0):
        with calls.serve("127.0.0.1", 0, UDP) as first, calls.serve(second, 0, UDP) as other:
            client = socket.socket(type=UDP)
            client.sendto(b"x", flags, first.getsockname()) if flags else client.connect(first.getsockname())
            calls.libc.connect(client.fileno(), bytes(16), 16)
            client.connect(other.getsockname())

    def disconnect():
        with calls.dial(internet.NEAR4, internet.ECHO, UDP) as client:
            return calls.libc.connect(client.fileno(), bytes(16), 16) and ctypes.get_errno()

    with Sandbox(None, "--allow", LISTED, cwd=work) as sandbox:
        sandbox.allows(lambda: reconnect("127.0.0.1"))
        for flags in 0, socket.MSG_MORE:
            assert sandbox.errno(lambda: reconnect("127.0.0.2", flags)) == EISCONN
            sandbox.control(lambda: reconnect("127.0.0.2", flags))
        assert (sandbox.allows(disconnect), sandbox.control(disconnect)) == (EISCONN, 0)


def test_a_fixed_udp_port_talks_to_another_host_once_it_is_connected(work, network):
    def ask(connected):
        with calls.serve("0.0.0.0", 7393, UDP) as client:
            if connected:
                client.connect((internet.NEAR4, internet.ECHO))
            client.sendto(b"x", (internet.NEAR4, internet.ECHO))
            assert client.recv(1) == b"x"

    with Sandbox(None, "--allow", LISTED, cwd=work) as sandbox:
        sandbox.refuses(lambda: ask(False), EACCES, op="listen", port=7393)
        sandbox.allows(lambda: ask(True))
    with Sandbox({"network": {"allow": [LISTED], "listen": "any"}}, cwd=work) as sandbox:
        sandbox.allows(lambda: ask(False))


@pytest.mark.long
def test_a_write_during_a_connect_does_not_reach_the_host(work):
    """An IPv6 socket that connects to an IPv4 address has the peer :: for a moment."""
    def race():
        def keep_writing():
            while True:
                with contextlib.suppress(OSError):
                    os.write(target, b"x")

        target = socket.socket(socket.AF_INET6, UDP).detach()
        with calls.serve("127.0.0.1", 7394, UDP):
            threading.Thread(target=keep_writing, daemon=True).start()
            for _ in range(ATTEMPTS // 10):
                with socket.socket(socket.AF_INET6, UDP) as client:
                    os.dup2(client.fileno(), target)
                    client.connect(("::ffff:127.0.0.1", 7394))

    with calls.serve("::1", 7394, UDP) as server:
        with Sandbox(cwd=work) as sandbox:
            sandbox.call(race)
            assert not select.select([server], [], [], 0)[0]
            sandbox.refuses(lambda: calls.dial("::1", 7394, UDP).send(b"x"), EACCES, op="connect", port=7394)
        assert server.recv(1) == b"x"


def test_a_udp_socket_that_has_sent_has_a_port(work, network):
    """Without one, it could be bound to the loopback device while its datagram is under way."""
    def send():
        with socket.socket(type=UDP) as client:
            client.setsockopt(socket.IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1)
            with contextlib.suppress(OSError):
                client.sendto(bytes(1 << 16), (internet.NEAR4, internet.ECHO))
            return client.getsockopt(socket.IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT), client.getsockname()[1] > 0

    with Sandbox(None, "--allow", LISTED, cwd=work) as sandbox:
        assert sandbox.allows(send) == (0, True)
