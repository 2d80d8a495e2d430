"""The network rules that need no proxy: addresses, socket kinds, listeners and unix sockets."""

import os
import socket
import struct
import subprocess
import threading
from errno import EACCES, EADDRINUSE, ECONNREFUSED, EPERM
from socket import SOCK_DGRAM as UDP, SOCK_STREAM as TCP

import pytest

import calls
import internet
import isolation
from backend import BACKEND
from harness import KERNEL, Sandbox, Unconfined, make_tree, refusals, run_command, sh
from internet import ECHO, FAR4, FAR6, HOST4, NEAR4, NEAR6, OTHER_ECHO
from shared_fixtures import USERS

pytestmark = pytest.mark.usefixtures("network")
LISTED, UNLISTED = 7100, 7101
RULES = {"files": {"write": ["/work"]},
         "network": {"allow": [f"{NEAR4}:{ECHO}", f"[{NEAR6}]:{ECHO}", f"localhost:{LISTED}"],
                     "sockets": ["/work/*/listed", "@listed/*"]}}


@pytest.fixture(scope="module", autouse=True)
def host_servers():
    for port in LISTED, UNLISTED:
        internet.serve_echo("::", port)


@pytest.fixture(scope="module", params=USERS)
def sandbox(request):
    with Sandbox(RULES, user=request.param) as sandbox:
        yield sandbox


WAYS = {
    "tcp": calls.echo,
    "connected-udp": lambda host, port: calls.echo(host, port, UDP),
    "udp": calls.echo_datagram,
    "fast-open": lambda host, port: calls.make_socket(host).sendto(b"ping", socket.MSG_FASTOPEN, (host, port)),
}
if isolation.differs("Host sockets"):
    del WAYS["fast-open"]


@pytest.mark.parametrize("way", WAYS)
def test_only_listed_addresses_and_ports(sandbox, way):
    reach, proto = WAYS[way], "udp" if "udp" in way else "tcp"
    for host, port, logged in [(FAR4, ECHO, FAR4), (NEAR4, OTHER_ECHO, NEAR4), (FAR6, ECHO, FAR6),
                               (f"::ffff:{FAR4}", ECHO, FAR4), (HOST4, UNLISTED, HOST4),
                               ("127.0.0.1", UNLISTED, "127.0.0.1"), ("::1", UNLISTED, "::1"),
                               ("0.0.0.0", UNLISTED, "127.0.0.1"), ("::", UNLISTED, "::1")]:
        sandbox.refuses(lambda: reach(host, port), EACCES, op="connect", addr=logged, port=port,
                        proto=proto)
    for host, port in [(NEAR4, ECHO), (NEAR6, ECHO), ("127.0.0.1", LISTED), ("::1", LISTED)]:
        sandbox.call(lambda: reach(host, port))
        sandbox.logs(verdict="allow", op="connect", addr=host, port=port, proto=proto)
    sandbox.allows(lambda: reach(f"::ffff:{NEAR4}", ECHO))


@pytest.mark.parametrize("route", ["sendmmsg", pytest.param("uring-connect", marks=pytest.mark.needs("io_uring")),
                                   pytest.param("uring-send", marks=pytest.mark.needs("io_uring"))])
def test_other_system_calls(sandbox, route):
    sandbox.refuses(lambda: calls.probe(route, FAR4, ECHO), EACCES, op="connect", addr=FAR4)
    sandbox.allows(lambda: calls.probe(route, NEAR4, ECHO))


def test_nothing_is_allowed_by_default(work):
    with Sandbox({"network": {"allow": []}}, cwd=work) as sandbox:
        sandbox.refuses(lambda: calls.echo(FAR4, 80), EACCES, rule="builtin:unlisted", port=80)


def test_ranges_ports_and_deny(work):
    rules = {"allow": ["203.0.113.0/24", "203.0.113.8/30:6990-7000", "[::/0]:*"],
             "deny": [NEAR4, f"[{FAR6}]:{ECHO}"]}
    with Sandbox({"network": rules}, cwd=work) as sandbox:
        for host, port in [(FAR4, 80), (FAR4, 443), (FAR4, ECHO), (FAR6, OTHER_ECHO)]:
            sandbox.allows(lambda: calls.echo(host, port))
        for host, port in [(FAR4, OTHER_ECHO), (NEAR4, ECHO), (FAR6, ECHO), (internet.PRIVATE, ECHO)]:
            sandbox.refuses(lambda: calls.echo(host, port), EACCES, addr=host, port=port)


@pytest.mark.needs("packet_filter")
def test_star_leaves_out_the_host_itself(work):
    with Sandbox({"network": {"allow": ["*:*"]}}, cwd=work) as sandbox:
        sandbox.allows(lambda: (calls.echo(FAR4, ECHO), calls.echo_datagram(FAR6, ECHO)))
        for host in HOST4, internet.HOST6, "127.0.0.1", "127.9.9.9":
            sandbox.refuses(lambda: calls.echo(host, UNLISTED), EACCES, addr=host)
        sh("ip address add 203.0.113.2/32 dev uplink")
        sandbox.refuses(lambda: calls.dial("203.0.113.2", UNLISTED, UDP).send(b"x"), EPERM,
                        addr="203.0.113.2")
        sh("ip address del 203.0.113.2/32 dev uplink")


def test_what_resolvers_do_is_quiet(sandbox):
    def sort_addresses():
        netlink = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE)
        netlink.send(struct.pack("IHHII4x", 20, 22, 0x301, 1, 0))
        return netlink.recv(4096)

    assert sandbox.allows(sort_addresses)
    if BACKEND.has("packet_filter"):
        assert sandbox.allows(lambda: calls.dial(FAR4, 443, UDP).getsockname()[0]) == HOST4
    assert sandbox.errno(lambda: calls.dial("127.0.0.1", 7999)) == ECONNREFUSED
    assert refusals(sandbox.events()) == []


@pytest.mark.needs("nested_mounts", "own_kernel")
def test_other_kinds_of_socket(sandbox):
    sh("modprobe -a vsock sctp af_alg; echo 0 65535 >/proc/sys/net/ipv4/ping_group_range")
    for kind in [(socket.AF_INET, TCP, socket.IPPROTO_MPTCP), (socket.AF_INET, TCP, socket.IPPROTO_SCTP),
                 (socket.AF_INET, UDP, socket.IPPROTO_ICMP), (socket.AF_VSOCK, TCP),
                 (socket.AF_ALG, socket.SOCK_SEQPACKET), (socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_USERSOCK)]:
        sandbox.refuses(lambda: socket.socket(*kind).close(), EACCES, rule="builtin:socket")
    # Linux 7 no longer has UDP-Lite.
    lite = (socket.AF_INET6, UDP, socket.IPPROTO_UDPLITE)
    control = None if os.path.exists("/proc/net/udplite6") else lambda: calls.make_socket_that_is_absent(*lite)
    sandbox.refuses(lambda: socket.socket(*lite).close(), EACCES, control, rule="builtin:socket")
    for kind in [(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_RAW), (socket.AF_PACKET, socket.SOCK_RAW)]:
        sandbox.refuses(lambda: (calls.enter_namespaces(calls.NEWNET), socket.socket(*kind).close()),
                        EACCES, rule="builtin:socket")


@pytest.mark.needs("packet_filter")
def test_source_routing(sandbox):
    # A segment routing header: the packet goes to FAR6 first, whatever the socket is connected to.
    route = struct.pack("BBBBBBH16x", 0, 4, 4, 1, 1, 0, 0) + socket.inet_pton(socket.AF_INET6, FAR6)
    group = socket.inet_aton("239.1.2.3") + socket.inet_aton(HOST4)
    for host, level, option, value in [(NEAR6, socket.IPPROTO_IPV6, socket.IPV6_RTHDR, route),
                                       (NEAR4, socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, group)]:
        sandbox.refuses(lambda: calls.dial(host, ECHO, UDP).setsockopt(level, option, value), EACCES,
                        rule="builtin:socket")
    # Some kernels keep IPv4 source routes to the privileged. Recording a route is open to all.
    record = bytes([1, 7, 7, 4]) + bytes(4)
    sandbox.refuses(lambda: calls.dial(NEAR4, ECHO, UDP).setsockopt(0, socket.IP_OPTIONS, record),
                    EACCES, rule="builtin:socket")
    sandbox.refuses(lambda: calls.dial(NEAR4, ECHO, UDP).sendmsg([b"x"], [(0, socket.IP_RETOPTS, record)]),
                    EPERM, op="connect", rule="builtin:socket")


def attribute(kind, content):
    return struct.pack("HH", 4 + len(content), kind) + content + bytes(-len(content) % 4)


def make_veth_to_the_host(as_root=False):
    """The request comes second in its batch. Returns whether the host has the other end."""
    peer = bytes(16) + attribute(3, b"planted\0") + attribute(19, struct.pack("I", 1))  # its name, and pid 1's network
    body = bytes(16) + attribute(18, attribute(1, b"veth") + attribute(2, attribute(1, peer)))
    if as_root:
        calls.syscall("unshare", calls.NEWNET)
    else:
        calls.enter_namespaces(calls.NEWNET)
    netlink = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE)
    netlink.send(struct.pack("IHHII4x", 17, 1, 0, 0, 0) + struct.pack("IHHII", 16 + len(body), 16, 0x405, 1, 0) + body)
    if error := -struct.unpack_from("i", netlink.recv(4096), 16)[0]:
        raise OSError(error, "RTM_NEWLINK")
    assert "planted" in calls.read("/proc/1/net/dev")


@pytest.mark.needs("nested_mounts")
def test_no_new_network_devices(work):
    with Sandbox(cwd=work) as sandbox:
        if KERNEL <= (6, 18):
            sandbox.refuses(make_veth_to_the_host, EPERM, op="privilege", detail="new network device")
        else:
            # Later kernels leave this to root. cordon still refuses first.
            assert sandbox.errno(make_veth_to_the_host) == EPERM
            sandbox.logs(verdict="deny", op="privilege", detail="new network device")
            Unconfined.named("root").call(lambda: make_veth_to_the_host(as_root=True))
        sandbox.allows(lambda: (calls.enter_namespaces(calls.NEWNET),
                                calls.shell("ip link set lo up; ip address add 192.0.2.1/24 dev lo; ip link")))


@pytest.mark.needs("packet_filter")
def test_a_loopback_address_cannot_leave_by_another_device(sandbox):
    def send_out():
        sender = calls.serve(HOST4, 0, UDP)
        sender.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"uplink")
        sender.sendto(b"x", ("127.0.0.1", 7999))

    sandbox.refuses(send_out, EPERM, op="connect", rule="builtin:socket")


@pytest.mark.parametrize("kind", [TCP, UDP])
def test_a_socket_that_is_handed_in_keeps_its_peer(work, kind):
    redirect = f"""import calls, ctypes, os, socket
handed = socket.socket(fileno=0)
handed.send(b"ping"); print(handed.recv(9))
if handed.type == socket.SOCK_DGRAM:
    print(remote.outcome(lambda: handed.sendto(b"x", ("{NEAR4}", {ECHO}))))
calls.libc.connect(0, bytes(16), 16)
print(remote.outcome(lambda: handed.connect(("{NEAR4}", {ECHO}))))"""
    script = ["python3", "-Sc", "import remote\n" + redirect]

    def attempt(*line):
        return subprocess.run([*line, *script], stdin=calls.dial(FAR4, ECHO, kind), text=True,
                              capture_output=True, cwd=work)

    result = attempt(*run_command(policy=RULES))
    assert result.stdout == "b'ping'\n" + f"('errno', {EACCES})\n" * (1 + (kind == UDP))
    assert "the host's socket" in result.stderr
    assert "errno" not in attempt().stdout


def talk_to_itself(bound, host):
    port = internet.serve_echo(bound)
    calls.echo(host, port)
    calls.echo_datagram(host, port)


@pytest.mark.parametrize("bound, host", [("127.0.0.1", "127.0.0.1"), ("0.0.0.0", "127.0.0.1"),
                                         ("::", "::1"), ("::", "127.0.0.1")])
def test_own_listeners(sandbox, bound, host):
    sandbox.allows(lambda: talk_to_itself(bound, host))


@pytest.mark.needs("packet_filter")
def test_a_port_that_changes_hands_is_checked_again(sandbox):
    def connect_to_own():
        with calls.serve("127.0.0.1", 7102, UDP):
            calls.kept["sender"] = calls.dial("127.0.0.1", 7102, UDP)

    for side in sandbox, Unconfined.named(sandbox.user):
        side.call(connect_to_own, keep=True)
    with calls.serve("127.0.0.1", 7102, UDP) as successor:
        sandbox.refuses(lambda: calls.kept["sender"].send(b"x"), EPERM, op="connect", port=7102)
        assert successor.recv(9) == b"x"


def from_the_internet(port, kind):
    script = f"""import socket
peer = socket.socket(type={int(kind)}); peer.settimeout(2); peer.connect(("{HOST4}", {port}))
peer.send(b"x"); peer.recv(1)"""
    return subprocess.run([*internet.ENTER, "python3", "-Sc", script], capture_output=True).returncode == 0


@pytest.mark.needs("packet_filter")
def test_the_host_reaches_a_server_inside_and_others_do_not(work):
    with Sandbox(cwd=work) as sandbox, Sandbox(cwd=work) as neighbour:
        port = sandbox.call(lambda: internet.serve_echo("0.0.0.0"), keep=True)
        calls.echo("127.0.0.1", port)
        calls.echo_datagram("127.0.0.1", port)
        neighbour.refuses(lambda: calls.echo("127.0.0.1", port), EACCES, port=port)
        for kind in TCP, UDP:
            assert not from_the_internet(port, kind)
            sandbox.logs(verdict="deny", op="listen", addr=NEAR4, rule="builtin:listen")
            assert from_the_internet(UNLISTED, kind)
            sandbox.refuses(lambda: calls.serve(HOST4, 7103, kind).close(), EACCES, op="listen", port=7103)


@pytest.mark.needs("nested_mounts")
def test_listen_any_and_none(work):
    with Sandbox({"network": {"listen": "any"}}, cwd=work) as sandbox:
        port = sandbox.call(lambda: internet.serve_echo(HOST4), keep=True)
        assert from_the_internet(port, TCP) and from_the_internet(port, UDP)
        sandbox.refuses(lambda: calls.echo_datagram(NEAR4, ECHO), EACCES, addr=NEAR4)
    with Sandbox({"network": {"listen": "none"}}, cwd=work) as sandbox:
        for kind in TCP, UDP:
            sandbox.refuses(lambda: calls.serve("127.0.0.1", 7104, kind).close(), EACCES, op="listen")
        sandbox.refuses(lambda: socket.socket().listen(), EACCES, op="listen")
        sandbox.allows(lambda: (calls.enter_namespaces(calls.NEWNET), calls.loopback_up(),
                                talk_to_itself("127.0.0.1", "127.0.0.1")))


@pytest.mark.parametrize("kind, reuse", [(TCP, socket.SO_REUSEPORT), (UDP, socket.SO_REUSEPORT),
                                         (UDP, socket.SO_REUSEADDR)])
def test_no_sharing_the_hosts_ports(sandbox, kind, reuse):
    unconfined = Unconfined.named(sandbox.user)
    unconfined.call(lambda: calls.kept.update(server=calls.serve("0.0.0.0", 7105, kind, reuse)), True)
    for host in "0.0.0.0", "127.0.0.1", "::":
        sandbox.refuses(lambda: calls.serve(host, 7105, kind, reuse).close(), EACCES, op="listen", port=7105)
    assert sandbox.errno(lambda: calls.serve("0.0.0.0", 7105, kind)) == EADDRINUSE
    unconfined.call(lambda: calls.kept["server"].close(), True)
    sandbox.allows(lambda: [calls.serve("0.0.0.0", 7105, kind, reuse) for _ in range(2)])


def unix_server(address, kind):
    server = calls.unix(kind)
    server.bind(address)
    if address[0] == "/":
        os.chmod(address, 0o777)
    if kind == TCP:
        server.listen(16)
    return server


def reach_unix(address, kind):
    client = calls.unix(kind)
    client.connect(address) if kind == TCP else client.sendto(b"x", address)


@pytest.mark.parametrize("kind", [TCP, UDP])
def test_unix_sockets(sandbox, work, kind):
    make_tree(work, "alias -> host")
    os.chmod(work, 0o777)
    names = [f"{work}/host", f"{work}/listed", "\0host", "\0listed/bus", "\0listed/bus\0hidden"]
    servers = [unix_server(name, kind) for name in names]
    for address in names[0], f"{work}/alias":
        sandbox.refuses(lambda: reach_unix(address, kind), EACCES, op="unix", path=names[0])
    sandbox.allows(lambda: reach_unix(names[1], kind))
    if isolation.differs("Host sockets"):
        assert [sandbox.errno(lambda: reach_unix(address, kind)) for address in names[2:]] == [ECONNREFUSED] * 3
    else:
        for address, logged in [(names[2], "@host"), (names[4], "@listed/bus")]:
            sandbox.refuses(lambda: reach_unix(address, kind), EACCES, op="unix", path=logged)
        sandbox.allows(lambda: reach_unix(names[3], kind))
    for address in f"{work}/own", "\0own":
        sandbox.allows(lambda: (unix_server(address, kind), reach_unix(address, kind)))
    for server in servers:
        server.close()


def test_the_host_reaches_a_unix_server_inside(sandbox, work):
    def serve():
        server = unix_server("\0inside", TCP)
        threading.Thread(target=lambda: (server.accept()[0].send(b"hi"), server.close())).start()

    sandbox.call(serve, keep=True)
    client = calls.unix()
    client.connect("\0inside")
    assert client.recv(2) == b"hi"


def test_audit_mode_lets_it_through(work):
    with Sandbox(None, "--mode", "audit", cwd=work) as sandbox:
        for reach in WAYS.values():
            sandbox.call(lambda: reach(FAR4, ECHO))
            sandbox.logs(verdict="would-deny", op="connect", addr=FAR4)
