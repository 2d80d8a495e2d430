"""What could go wrong only because the gate makes the calls on sockets and processes, and sees no packet."""

import contextlib
import ctypes
import fcntl
import json
import os
import pathlib
import select
import signal
import socket
import struct
import subprocess
import sys
import threading
import time
from errno import EACCES, EADDRNOTAVAIL, EINTR, EINVAL, ENOPROTOOPT, EPERM, EPIPE
from socket import SOCK_DGRAM as UDP

import pytest

import calls
import internet
import remote
from harness import Sandbox, Unconfined, background, make_tree, matches, run
from internet import ECHO, HOST4, NEAR4

pytestmark = pytest.mark.usefixtures("network")
TCP_FASTOPEN_CONNECT, TCP_FASTOPEN_NO_COOKIE, SO_ZEROCOPY = 30, 34, 60
F_SETOWN_EX, F_OWNER_PGRP = 15, 2
IP_PKTINFO = 8
AT_FDCWD, RENAME_EXCHANGE = -100, 2


@pytest.fixture(scope="module")
def sandbox():
    with Sandbox({"files": {"write": ["/work"]}}) as sandbox:
        yield sandbox


def with_a_second_thread(function):
    """Only then does the gate itself send on a stream socket."""
    def threaded():
        threading.Thread(target=time.sleep, args=[60], daemon=True).start()
        return function()

    return threaded


def is_readable(receiver, seconds=1):
    return bool(select.select([receiver], [], [], seconds)[0])


def test_fast_open_cannot_put_off_a_connection_until_the_host_has_the_port(sandbox):
    def connect_to_own_server():
        with calls.serve("127.0.0.1", 0, reuse=socket.SO_REUSEADDR) as server:
            client = calls.kept["client"] = calls.make_socket("127.0.0.1")
            for option in TCP_FASTOPEN_NO_COOKIE, TCP_FASTOPEN_CONNECT:
                client.setsockopt(socket.IPPROTO_TCP, option, 1)
            client.connect(server.getsockname())
            return server.getsockname()[1]

    def reaches_the_host(process):
        with internet.listen("127.0.0.1", process.call(connect_to_own_server, True)) as server:
            process.call(lambda: remote.outcome(lambda: calls.kept.pop("client").send(b"x")), True)
            return is_readable(server)

    assert not reaches_the_host(sandbox)
    assert reaches_the_host(Unconfined.named("dev"))


@pytest.mark.parametrize("connected", [False, True])
def test_disconnecting_does_not_open_a_udp_server_to_other_hosts(work, connected):
    def serve():
        server = calls.kept["server"] = calls.serve("0.0.0.0", 7110, UDP)
        if connected:
            server.connect(("127.0.0.1", 7110))
        assert calls.libc.connect(server.fileno(), bytes(16), 16) == 0

    def hears(process, *sender):
        process.call(serve, True)
        subprocess.run([*sender, "bash", "-c", f"echo >/dev/udp/{HOST4 if sender else '127.0.0.1'}/7110"], check=True)
        return process.call(lambda: is_readable(calls.kept.pop("server")), True)

    with Sandbox(cwd=work) as sandbox:
        assert not hears(sandbox, *internet.ENTER)
        assert hears(sandbox)
    assert hears(Unconfined.named("dev"), *internet.ENTER)


@pytest.mark.parametrize("host, peer", [("0.0.0.0", "127.0.0.1"), ("::", "::1"), ("::", "::ffff:127.0.0.1")])
def test_a_socket_stays_the_sandboxs_own_as_its_address_changes(sandbox, host, peer):
    def talk():
        server, client = calls.serve(host, 7112, UDP), calls.make_socket(peer, UDP)
        for _ in range(2):
            client.sendto(b"ping", (peer, 7112))
            caller = server.recvfrom(9)[1]
            server.connect(caller)
            server.sendto(b"pong", caller)
            assert client.recv(9) == b"pong"
            assert calls.libc.connect(server.fileno(), bytes(16), 16) == 0
        unbound = calls.make_socket(host)
        unbound.listen()
        calls.dial(peer, unbound.getsockname()[1])

    sandbox.allows(talk)


def bind_to_a_device():
    """The kernel binds the socket to the scope's device even if it does not have the address."""
    sender = calls.make_socket("::", UDP)
    error = remote.outcome(lambda: sender.bind(("fe80::dead", 0, 0, socket.if_nametoindex("uplink"))))[1]
    return error, sender.getsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, 16)


@pytest.mark.parametrize("listen", ["loopback", "any"])
def test_a_scope_does_not_bind_a_socket_to_a_device(work, listen):
    with Sandbox({"network": {"listen": listen}}, cwd=work) as sandbox:
        assert sandbox.call(bind_to_a_device) == (EACCES, b"")
        sandbox.logs(verdict="deny", rule="builtin:socket")
        assert sandbox.control(bind_to_a_device) == (EADDRNOTAVAIL, b"uplink\0")


def test_a_loopback_address_does_not_leave_by_the_device_of_a_listed_scope(work):
    def send():
        with calls.serve("127.0.0.1", 0, UDP) as server, calls.make_socket("::", UDP) as sender:
            remote.outcome(lambda: sender.connect(("fe80::dead", 7000, 0, socket.if_nametoindex("uplink"))))
            sender.sendto(b"x", ("::ffff:127.0.0.1", server.getsockname()[1]))

    with Sandbox(None, "--allow", "[fe80::dead]:7000", cwd=work) as sandbox:
        sandbox.refuses(send, EPERM, op="connect", rule="builtin:socket")


def test_the_daemon_is_out_of_reach_even_if_listed(work):
    """It would take the gate, which connects, for a process outside every sandbox."""
    path = pathlib.Path("/run/cordon/control")
    with contextlib.ExitStack() as stack:
        if not path.parent.exists():
            path.parent.mkdir()
            stack.callback(path.parent.rmdir)
        server = stack.enter_context(calls.unix())
        server.bind(str(path))
        stack.callback(path.unlink)
        path.chmod(0o666)
        server.listen()
        for mode in "enforce", "audit":
            with Sandbox({"mode": mode, "network": {"sockets": [path]}}, cwd=work) as sandbox:
                sandbox.refuses(lambda: calls.unix().connect(str(path)), EACCES, rule="builtin:outside")


def test_a_second_sandbox_cannot_grant_through_the_connection_of_the_first(work):
    make_tree(work, "wanted/")
    policy = {"files": {"write": [work / "meet"]}, "network": {"sockets": [work / "meet"]}}
    request = json.dumps({"write": [str(work / "wanted")]}).encode()

    def connect(name):
        connection = calls.unix(socket.SOCK_SEQPACKET)
        connection.connect(f"\0cordon/{name}")
        return connection

    def grant(connection):
        socket.send_fds(connection, [request], [os.pidfd_open(os.getpid())])
        return -struct.unpack_from("4xi", connection.recv(1 << 16))[0]

    def wait_for_a_connection():
        calls.kept["meet"] = calls.unix(UDP)
        calls.kept["meet"].bind("meet")

    def hand_over():
        with calls.unix(UDP) as carrier, connect(os.environ["CORDON_SANDBOX"]) as connection:
            carrier.connect("meet")
            socket.send_fds(carrier, [b"?"], [connection.fileno()])

    with Sandbox(policy, cwd=work) as first, Sandbox(policy, cwd=work) as second:
        second.call(wait_for_a_connection, True)
        second.send(lambda: grant(socket.socket(fileno=socket.recv_fds(calls.kept["meet"], 1, 1)[1][0])))
        first.call(hand_over)
        assert second.receive() == ("value", EPERM)
        assert first.errno(lambda: calls.write("wanted/file")) == EACCES
        name = first.id
        assert first.control(lambda: grant(connect(name))) == 0
        first.allows(lambda: calls.write("wanted/file"))


def test_a_process_that_is_being_reaped_is_not_taken_for_one_outside(sandbox):
    def signal_dying_children():
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        for _ in range(200):
            child = os.posix_spawn("/bin/true", ["true"], {})
            with contextlib.suppress(ProcessLookupError):
                while True:
                    os.kill(child, 0)

    sandbox.allows(signal_dying_children)


@pytest.mark.parametrize("route", ["F_SETOWN_EX", "SIOCSPGRP"])
def test_sigio_does_not_reach_the_gate(work, route):
    ends_the_gate = signal.SIGRTMAX - 2

    def signal_own_group():
        signal.signal(ends_the_gate, signal.SIG_IGN)
        receiver, sender = socket.socketpair()
        if route == "SIOCSPGRP":
            fcntl.ioctl(receiver, 0x8902, struct.pack("i", -os.getpgrp()))
        else:
            fcntl.fcntl(receiver, F_SETOWN_EX, struct.pack("ii", F_OWNER_PGRP, os.getpgrp()))
        fcntl.fcntl(receiver, fcntl.F_SETSIG, ends_the_gate)
        fcntl.fcntl(receiver, fcntl.F_SETFL, os.O_ASYNC)
        sender.send(b"x")
        time.sleep(0.5)

    with Sandbox(cwd=work, start_new_session=True) as sandbox:
        sandbox.call(signal_own_group, True)
        sandbox.allows(lambda: calls.write("file"))


def test_sendmmsg_stops_at_a_message_that_is_sent_in_part(sandbox):
    """The second message is empty, so it would succeed, as one with data would once there is room."""
    def send():
        sender, receiver = socket.socketpair()
        data = ctypes.create_string_buffer(4 << 20)
        buffer = ctypes.create_string_buffer(struct.pack("PN", ctypes.addressof(data), len(data)))
        messages = ctypes.create_string_buffer(struct.pack("16xPN32x64x", ctypes.addressof(buffer), 1))
        return calls.libc.sendmmsg(sender.fileno(), messages, 2, socket.MSG_DONTWAIT)

    assert sandbox.allows(with_a_second_thread(send)) == sandbox.control(send) == 1


def test_a_blocking_send_is_whole_however_long(sandbox):
    def send():
        sender, receiver = socket.socketpair()
        parts, received = [os.urandom(7 << 20), b"", os.urandom(11 << 20)], []
        reader = threading.Thread(target=lambda: received.append(calls.read_all(receiver)))
        reader.start()
        sent = sender.sendmsg(parts)
        sender.close()
        reader.join()
        return sent, received == [b"".join(parts)]

    assert sandbox.allows(send) == sandbox.control(send) == (18 << 20, True)


def test_a_message_that_the_gate_sends_keeps_its_descriptors_and_its_sigpipe(sandbox):
    def send():
        sender, receiver = socket.socketpair()
        reader, writer = os.pipe()
        credentials = struct.pack("iII", os.getpid(), os.getuid(), os.getgid())
        sender.sendmsg([b"x"], [(socket.SOL_SOCKET, socket.SCM_CREDENTIALS, credentials),
                                (socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack("i", writer))])
        os.write(socket.recv_fds(receiver, 1, 1)[1][0], b"passed")
        receiver.close()
        signals = []
        signal.signal(signal.SIGPIPE, lambda number, frame: signals.append(number))
        errors = [remote.outcome(lambda: sender.sendmsg([b"x"], [], flags))[1] for flags in [socket.MSG_NOSIGNAL, 0]]
        return os.read(reader, 9), errors, signals

    assert sandbox.allows(with_a_second_thread(send)) == sandbox.control(send) == (
        b"passed", [EPIPE, EPIPE], [signal.SIGPIPE])


def test_signals_do_not_make_the_gate_send_anything_twice(sandbox):
    def send():
        sender, receiver = socket.socketpair()
        data, received, sent = memoryview(os.urandom(3 << 20)), [], 0
        reader = threading.Timer(0.5, lambda: received.append(calls.read_all(receiver)))
        reader.start()
        signal.signal(signal.SIGALRM, lambda number, frame: None)
        signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
        while sent < len(data):
            sent += sender.sendmsg([data[sent:]])
        signal.setitimer(signal.ITIMER_REAL, 0)
        sender.close()
        reader.join()
        return received == [data]

    assert sandbox.allows(send)


def test_zero_copy_is_absent_since_its_notices_would_never_come(sandbox):
    def enable():
        socket.socket().setsockopt(socket.SOL_SOCKET, SO_ZEROCOPY, 1)

    assert sandbox.errno(enable) == ENOPROTOOPT
    sandbox.control(enable)


def test_a_removed_semaphore_or_queue_is_absent_and_not_refused(sandbox):
    def use_after_removal():
        semaphores, queue = calls.syscall("semget", 0, 1, 0o600), calls.syscall("msgget", 0, 0o600)
        calls.syscall("semctl", semaphores, 0, 0)
        calls.syscall("msgctl", queue, 0, 0)
        return (remote.outcome(lambda: calls.syscall("semop", semaphores, struct.pack("Hhh", 0, 1, 0), 1))[1],
                remote.outcome(lambda: calls.syscall("msgctl", queue, 0, 0))[1])

    assert sandbox.allows(use_after_removal) == sandbox.control(use_after_removal) == (EINVAL, EINVAL)


def test_memory_counts_after_the_first_thread_has_ended(work):
    (work / "hog.py").write_text("""import ctypes, os, threading, time
def hog():
    time.sleep(0.5)
    held = b"x" * (96 << 20)
    time.sleep(8)
    os._exit(0)
threading.Thread(target=hog).start()
ctypes.CDLL(None).syscall(60, 0)""")
    result = run("exec python3 -S hog.py", policy={"limits": {"memory": "48M"}}, cwd=work)
    assert result.returncode == 128 + signal.SIGKILL
    assert any(matches(event, {"op": "limit"}) for event in result.events)


def test_no_port_is_overlooked_while_other_sockets_close(sandbox):
    """Each read of /proc/net/udp goes on at a row's number, and the rows move up in between."""
    churn = """import socket
while True:
    held = [socket.socket(type=socket.SOCK_DGRAM) for _ in range(200)]
    for each in held:
        each.bind(("127.0.0.9", 0))
    for each in held:
        each.close()"""

    def share():
        calls.serve("0.0.0.0", 7113, UDP, reuse=socket.SO_REUSEADDR).close()

    def share_and_connect():
        with calls.serve("127.0.0.1", 7114, UDP), calls.make_socket("127.0.0.1", UDP) as client:
            return {(remote.outcome(share)[1], remote.outcome(lambda: client.connect(("127.0.0.1", 7114)))[1])
                    for _ in range(2000)}

    with calls.serve("127.0.0.1", 7113, UDP, reuse=socket.SO_REUSEADDR):
        with background([sys.executable, "-Sc", churn]):
            assert sandbox.call(share_and_connect) == {(EACCES, None)}
        sandbox.logs(verdict="deny", op="listen", rule="builtin:outside")
        sandbox.control(share)


def test_the_client_of_a_hosts_udp_server_is_no_caller_of_the_same_port_elsewhere(sandbox):
    with calls.serve("127.0.0.1", 7115, UDP), calls.make_socket("127.0.0.1", UDP) as client:
        client.connect(("127.0.0.1", 7115))
        target = client.getsockname()

        def answer_as_the_server():
            source = struct.pack("i4s4x", 0, socket.inet_aton("127.0.0.1"))
            with calls.serve("127.0.0.2", 7115, UDP) as sender:
                sender.sendmsg([b"x"], [(socket.IPPROTO_IP, IP_PKTINFO, source)], 0, target)

        sandbox.refuses(answer_as_the_server, EACCES, op="connect", port=target[1])
        assert client.recv(9) == b"x" and not is_readable(client, 0)


@pytest.mark.parametrize("connected", [False, True])
def test_a_unix_socket_that_the_kernel_has_named_can_be_answered(sandbox, connected):
    def talk():
        server, client = calls.unix(UDP), calls.unix(UDP)
        server.bind("")
        client.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
        if connected:
            client.connect(server.getsockname())
            client.send(b"ping")
        else:
            client.sendto(b"ping", server.getsockname())
        server.sendto(b"pong", server.recvfrom(9)[1])
        return client.recv(9)

    assert sandbox.allows(talk) == sandbox.control(talk) == b"pong"


@pytest.mark.parametrize("host", ["127.0.0.1", "::1"])
@pytest.mark.parametrize("kind", [socket.SOCK_STREAM, UDP])
def test_each_own_server_is_found_in_a_table_of_any_length(sandbox, host, kind):
    def connect_to_each():
        servers = []
        for _ in range(80):
            servers.append(calls.serve(host, 0, kind))
            for server in servers[-1:] if len(servers) < 80 else servers:
                with calls.make_socket(host, kind) as client:
                    client.connect(server.getsockname())

    sandbox.allows(connect_to_each)


def test_a_second_sandbox_cannot_pass_off_a_hosts_socket_as_one_that_the_first_has_bound(work):
    names = [f"own{number}" for number in range(300)]

    def swap(name):
        return calls.libc.renameat2(AT_FDCWD, b"host", AT_FDCWD, name.encode(), RENAME_EXCHANGE) == 0

    def swap_each_as_it_appears():
        for name in names:
            while not os.access(name, os.F_OK):
                pass
            assert swap(name)
            time.sleep(0.002)
            assert swap(name)

    def bind_each():
        for name in names:
            time.sleep(0.004)
            calls.unix().bind(name)

    with calls.unix() as server, Sandbox(cwd=work) as first, Sandbox(cwd=work) as second:
        server.bind(str(work / "host"))
        (work / "host").chmod(0o666)
        server.listen()
        second.send(swap_each_as_it_appears)
        first.call(bind_each)
        assert second.receive() == ("value", None)
        first.refuses(lambda: calls.unix().connect("host"), EACCES, op="unix")


def test_a_udp_client_that_chose_its_port_reaches_a_listed_peer_and_hears_no_other(work):
    def talk():
        client = calls.kept["client"] = calls.serve("0.0.0.0", 7116, UDP)
        client.connect((NEAR4, ECHO))
        client.send(b"x")
        assert client.recv(9) == b"x"
        calls.libc.connect(client.fileno(), bytes(16), 16)

    def then_hears_another_host(process):
        process.call(talk, True)
        subprocess.run([*internet.ENTER, "bash", "-c", f"echo >/dev/udp/{HOST4}/7116"], check=True)
        return process.call(lambda: is_readable(calls.kept.pop("client")), True)

    with Sandbox(None, "--allow", f"{NEAR4}:{ECHO}", cwd=work) as sandbox:
        assert not then_hears_another_host(sandbox)
    assert then_hears_another_host(Unconfined.named("dev"))


@pytest.mark.parametrize("restart", [False, True])
def test_a_signal_interrupts_or_restarts_only_the_send_of_the_thread_that_takes_it(sandbox, restart):
    def send_from_two_threads():
        sender, receiver = socket.socketpair(type=UDP)
        errors = {}

        def send(thread):
            errors[thread] = ctypes.get_errno() if calls.libc.sendmsg(sender.fileno(), bytes(56), 0) < 0 else 0

        def drain():
            while is_readable(receiver, 0):
                receiver.recv(1)

        while remote.outcome(lambda: sender.send(b"x", socket.MSG_DONTWAIT))[0] == "value":
            pass
        signal.signal(signal.SIGALRM, lambda number, frame: None)
        signal.siginterrupt(signal.SIGALRM, not restart)
        other = threading.Thread(target=send, args=["other"])
        other.start()
        if restart:
            threading.Timer(1.5, drain).start()
        signal.setitimer(signal.ITIMER_REAL, 0.5, 0.5)
        send("first")
        signal.setitimer(signal.ITIMER_REAL, 0)
        if not restart:
            drain()
        other.join()
        return errors

    assert sandbox.allows(send_from_two_threads) == sandbox.control(send_from_two_threads) == {
        "first": 0 if restart else EINTR, "other": 0}


def test_a_socket_is_not_bound_by_a_path_that_another_sandbox_could_redirect(work):
    def name(path):
        with calls.unix() as server:
            server.bind(path)
            os.unlink(path)
            return server.getsockname()

    make_tree(work, "real/", "link -> .")
    with Sandbox(cwd=work) as sandbox:
        assert sandbox.allows(lambda: [name(path) for path in ["real/a", "link/a", "real/../a"]]) == [
            "real/a", f"{work}/a", f"{work}/a"]
        assert sandbox.control(lambda: name("link/a")) == "link/a"
