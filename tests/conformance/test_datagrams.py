"""A sandbox may answer whoever has sent it a datagram, and must not gain a destination by that."""

import contextlib
import fcntl
import os
import select
import socket
import struct
from errno import EACCES, EPERM
from socket import SOCK_DGRAM as UDP

import pytest

import calls
import internet
from harness import Sandbox, sh
from internet import ECHO, FAR4, FAR6, HOST4, HOST6, NEAR4

pytestmark = pytest.mark.usefixtures("network")
PORT, OWN = 7120, 7121
IP_PKTINFO, IP_FREEBIND, IPV6_FREEBIND = 8, 15, 78
TUNSETIFF = 0x400454ca


def send_as(source):
    """To a socket of its own, from PORT at an address that the sender is not bound to."""
    with calls.serve("127.0.0.1", OWN, UDP) as receiver, calls.serve("127.0.0.2", PORT, UDP) as sender:
        information = struct.pack("I4s4x", 0, socket.inet_aton(source))
        sender.sendmsg([b"x"], [(socket.IPPROTO_IP, IP_PKTINFO, information)], 0, ("127.0.0.1", OWN))
        assert receiver.recvfrom(9) == (b"x", (source, PORT))


def broadcaster(host):
    sender = calls.make_socket(host, UDP)
    sender.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
    return sender


def send(host, port):
    broadcaster(host).sendto(b"x", (host, port))


@pytest.mark.needs("packet_filter")
@pytest.mark.parametrize("listen, host", [("loopback", "127.0.0.1"), ("any", HOST4)])
def test_no_sending_in_the_name_of_a_host_socket(work, listen, host):
    with Sandbox({"network": {"listen": listen}}, cwd=work) as sandbox:
        sandbox.allows(lambda: send_as(host))
        with calls.serve(host, PORT, UDP) as server:
            sandbox.refuses(lambda: send_as(host), EPERM, op="connect", rule="builtin:socket", port=OWN)
            sandbox.refuses(lambda: send(host, PORT), EACCES, op="connect", addr=host, port=PORT)
            assert server.recv(9) == b"x"


def call_itself_from(source):
    target = HOST6 if ":" in source else "127.0.0.1"
    with calls.serve(target, OWN, UDP) as receiver, calls.serve(source, ECHO, UDP) as sender:
        sender.sendto(b"x", (target, OWN))
        assert receiver.recvfrom(9)[1][:2] == (source, ECHO)


def call_itself_in_a_network_of_its_own():
    calls.enter_namespaces(calls.NEWNET)
    calls.loopback_up()
    calls.shell(f"ip address add {FAR4}/32 dev lo")
    call_itself_from(FAR4)


def call_itself_through_a_tunnel():
    calls.enter_namespaces(calls.NEWNET)
    tunnel = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(tunnel, TUNSETIFF, struct.pack("16sH22x", b"tunnel", 0x1001))  # IFF_TUN | IFF_NO_PI
    calls.shell(f"ip address add {NEAR4}/24 dev tunnel; ip link set tunnel up")
    header = bytearray(struct.pack(">BxH4xBB2x", 0x45, 29, 64, socket.IPPROTO_UDP) +
                       socket.inet_aton(FAR4) + socket.inet_aton(NEAR4))
    struct.pack_into(">H", header, 10, 0xffff - sum(struct.unpack(">10H", header)) % 0xffff)
    with calls.serve(NEAR4, OWN, UDP) as receiver:
        os.write(tunnel, header + struct.pack(">4Hc", ECHO, OWN, 9, 0, b"x"))
        assert receiver.recvfrom(9)[1] == (FAR4, ECHO)


@pytest.fixture
def any_source():
    """As on a host that stands by for another's address."""
    sh("echo 1 >/proc/sys/net/ipv6/ip_nonlocal_bind")
    yield
    sh("echo 0 >/proc/sys/net/ipv6/ip_nonlocal_bind")


@pytest.mark.needs("own_kernel", "packet_filter")
def test_no_forging_a_source_for_the_host_to_reply_to(work, any_source):
    with Sandbox({"network": {"listen": "any"}}, cwd=work) as sandbox:
        for option in (socket.IPPROTO_IP, IP_FREEBIND), (socket.IPPROTO_IPV6, IPV6_FREEBIND):
            sandbox.refuses(lambda: calls.make_socket("::", UDP).setsockopt(*option, 1), EACCES, rule="builtin:socket")
        sandbox.refuses(lambda: calls.serve(FAR6, ECHO, UDP).sendto(b"x", ("::1", PORT)), EPERM, op="connect",
                        rule="builtin:socket", port=PORT)


@pytest.mark.needs("nested_mounts", "own_kernel")
@pytest.mark.parametrize("trick, host", [(lambda: call_itself_from(FAR6), FAR6),
                                         (call_itself_in_a_network_of_its_own, FAR4),
                                         (call_itself_through_a_tunnel, FAR4)], ids=["free", "lo", "tun"])
def test_a_sandbox_is_not_its_own_caller(work, any_source, trick, host):
    network = {"listen": "any", "allow": [f"{NEAR4}:{OWN}", f"[{HOST6}]:{OWN}"]}
    sh("modprobe tun; chmod 666 /dev/net/tun")
    with Sandbox({"files": {"write": ["/dev/net/tun"]}, "network": network}, cwd=work) as sandbox:
        sandbox.call(trick)
        sandbox.refuses(lambda: calls.echo_datagram(host, ECHO), EACCES, op="connect", addr=host)


@pytest.mark.needs("packet_filter")
def test_the_host_is_answered_at_any_of_its_addresses(work):
    with Sandbox({"network": {"listen": "any"}}, cwd=work) as sandbox:
        port = sandbox.call(lambda: internet.serve_echo("::"), keep=True)
        sh("ip address add 192.0.2.2/32 brd 192.0.2.2 dev uplink")
        for host in "127.0.0.1", "::1", HOST4, HOST6, "192.0.2.2":
            calls.echo_datagram(host, port)
            calls.echo(host, port, UDP)
        sh("ip address del 192.0.2.2/32 dev uplink")


@pytest.mark.needs("packet_filter")
@pytest.mark.parametrize("host, code", [("127.0.0.1", EACCES), (HOST4, EPERM)])
def test_the_next_user_of_a_callers_port_is_no_caller(work, host, code):
    with Sandbox({"network": {"listen": "any"}}, cwd=work) as sandbox:
        port = sandbox.call(lambda: internet.serve_echo(host), keep=True)
        with calls.serve(host, PORT, UDP) as caller:
            caller.sendto(b"ping", (host, port))
            assert caller.recv(9) == b"ping"
        with calls.serve(host, PORT, UDP):
            sandbox.refuses(lambda: send(host, PORT), code, op="connect", addr=host, port=PORT)


def test_star_leaves_out_what_the_host_hears_too(work):
    with Sandbox({"network": {"allow": ["*:*"]}}, cwd=work) as sandbox:
        sh("ip address add 192.0.2.1/28 brd 192.0.2.9 dev uplink")
        for host in "224.0.0.1", "255.255.255.255", "ff02::1%uplink", "203.0.113.255", "192.0.2.15", "192.0.2.9":
            address = socket.getaddrinfo(host, PORT, type=UDP)[0][4]
            with calls.serve("::" if ":" in host else "0.0.0.0", PORT, UDP) as server:
                for way in [lambda: broadcaster(host).sendto(b"x", address),
                            lambda: broadcaster(host).connect(address)]:
                    sandbox.refuses(way, EACCES, op="connect", addr=address[0], port=PORT)
                assert server.recv(9) == b"x" and not select.select([server], [], [], 0)[0]
        sandbox.allows(lambda: send("192.0.2.14", PORT))
        sh("ip address del 192.0.2.1/28 dev uplink")
    with Sandbox({"network": {"allow": [f"224.0.0.1:{PORT}", f"203.0.113.0/24:{PORT}"]}}, cwd=work) as sandbox:
        sandbox.allows(lambda: (send("224.0.0.1", PORT), send("203.0.113.255", PORT)))


def name_the_device(sender):
    sender.sendmsg([b"x"], [(socket.IPPROTO_IP, IP_PKTINFO, struct.pack("I8x", 1))], 0, (NEAR4, PORT))


def keep_the_route_of_a_held_datagram(sender):
    with calls.serve("127.0.0.1", OWN, UDP):
        sender.sendto(b"x", socket.MSG_MORE, ("127.0.0.1", OWN))
        sender.connect((NEAR4, PORT))
        sender.send(b"")


def take_a_port(sender):
    sender.bind(("0.0.0.0", OWN))
    sender.sendto(b"x", (NEAR4, PORT))


def take_a_port_too_late(sender):
    sender.connect((NEAR4, PORT))
    with contextlib.suppress(OSError):
        sender.bind(("0.0.0.0", OWN))
    sender.send(b"x")


@pytest.mark.parametrize("way", [name_the_device, keep_the_route_of_a_held_datagram, take_a_port, take_a_port_too_late])
def test_a_datagram_for_a_listed_host_does_not_reach_this_one(work, way):
    """The kernel delivers whatever goes through the loopback device. The rootless back end binds servers to that."""
    def attempt(way):
        with socket.socket(type=UDP) as sender, contextlib.suppress(OSError):
            way(sender)

    def heard():
        with socket.socket(type=UDP) as last:
            last.sendto(b"end", ("127.0.0.1", PORT))
        return list(iter(lambda: server.recv(9), b"end"))

    with calls.serve("0.0.0.0", PORT, UDP) as server:
        with Sandbox({"network": {"allow": [f"{NEAR4}:{PORT}"]}}, cwd=work) as sandbox:
            sandbox.call(lambda: attempt(way))
            assert heard() == []
            sandbox.control(lambda: attempt(name_the_device))
            assert heard() == [b"x"]


@pytest.mark.parametrize("source, bound", [("0.0.0.0", "0.0.0.0"), ("127.0.0.1", HOST4)])
def test_a_listed_address_of_this_host_is_reached(work, source, bound):
    with calls.serve(bound, PORT, UDP) as server:
        with Sandbox({"network": {"allow": [f"{HOST4}:{PORT}"]}}, cwd=work) as sandbox:
            sandbox.allows(lambda: calls.serve(source, 0, UDP).sendto(b"x", (HOST4, PORT)))
        assert server.recv(9) == b"x"
