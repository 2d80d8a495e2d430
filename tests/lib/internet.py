"""Servers that stand for the internet, in a network namespace of the guest."""

import glob
import os
import pathlib
import socket
import subprocess
import sys
import threading
import time

import calls
from backend import IN_NAMESPACES

HOST4, HOST6 = "203.0.113.1", "2001:db8::1"
NEAR4, FAR4, NEAR6, FAR6 = "203.0.113.10", "203.0.113.11", "2001:db8::10", "2001:db8::11"
PRIVATE, LINK_LOCAL, NAME_SERVER = "10.9.0.10", "169.254.9.10", "203.0.113.53"
ECHO, OTHER_ECHO, GREETER, COUNTER, BULK_SENDER = 7000, 7001, 7002, 7003, 7004
ENTER = ["nsenter", "--net=/run/netns/internet"]
HAS_IPV6 = os.path.exists("/proc/net/if_inet6")


def create_network():
    inside = [f"address add {address}/32 dev uplink"
              for address in [NEAR4, FAR4, NAME_SERVER, PRIVATE, LINK_LOCAL]]
    outside = [f"address add {HOST4}/24 dev uplink"]
    if HAS_IPV6:
        inside += [f"address add {address}/64 dev uplink nodad" for address in [NEAR6, FAR6]]
        outside += [f"address add {HOST6}/64 dev uplink nodad"]
    up = ["link set uplink up", "link set lo up", "route add default dev uplink"]
    if not IN_NAMESPACES:
        subprocess.run(["modprobe", "veth"], check=True)
    subprocess.run(["ip", "-batch", "-"], check=True, text=True, input="\n".join(
        ["netns add internet", "link add uplink type veth peer name uplink netns internet",
         *outside, *up]))
    subprocess.run([*ENTER, "ip", "-batch", "-"], check=True, text=True,
                   input="\n".join(inside + up))


def start():
    """Returns the process of the simple servers below, once they listen."""
    if not pathlib.Path("/run/netns/internet").exists():
        create_network()
    process = subprocess.Popen([*ENTER, sys.executable, "-S", __file__], stdout=subprocess.PIPE)
    assert process.stdout.readline()
    return process


def echo(connection):
    while data := connection.recv(1 << 16):
        connection.sendall(data)


def greet(connection):
    connection.sendall(b"hello\n")
    echo(connection)


def count(connection):
    """Answers only once the client has closed its half."""
    connection.sendall(b"%d" % len(calls.read_all(connection)))


def send_blocks(connection):
    for number in range(int(connection.recv(100))):
        connection.sendall(bytes([number % 256]) * (1 << 16))


def spawn(function, *arguments):
    def quietly():
        try:
            function(*arguments)
        except OSError:
            pass
        finally:
            arguments[0].close()

    threading.Thread(target=quietly, daemon=True).start()


def accept_all(server, handler):
    while True:
        spawn(handler, server.accept()[0])


def echo_datagrams(server):
    while True:
        server.sendto(*server.recvfrom(1 << 16))


def listen(host, port, kind=socket.SOCK_STREAM):
    server = calls.serve(host, port, kind, socket.SO_REUSEADDR)
    for timeout in socket.SO_RCVTIMEO, socket.SO_SNDTIMEO:
        server.setsockopt(socket.SOL_SOCKET, timeout, bytes(16))
    return server


def udp_port_is_used(port):
    return any(f":{port:04X} " in calls.read(table) for table in glob.glob("/proc/net/udp*"))


def serve_echo(host, port=0):
    """An echo server in the calling process, on TCP and UDP. Returns its port."""
    server = listen(host, port)
    while not port and udp_port_is_used(server.getsockname()[1]):
        server = listen(host, 0)
    spawn(accept_all, server, echo)
    spawn(echo_datagrams, listen(host, server.getsockname()[1], socket.SOCK_DGRAM))
    return server.getsockname()[1]


def main():
    for host in [NEAR4, FAR4, PRIVATE, LINK_LOCAL] + [NEAR6, FAR6] * HAS_IPV6:
        serve_echo(host, ECHO)
        serve_echo(host, OTHER_ECHO)
    serve_echo(FAR4, 80)
    serve_echo(FAR4, 443)
    for port, handler in [(GREETER, greet), (COUNTER, count), (BULK_SENDER, send_blocks)]:
        spawn(accept_all, listen(NEAR4, port), handler)
    print("ready", flush=True)
    time.sleep(1 << 20)


if __name__ == "__main__":
    main()
