"""The daemon's protocol, spoken without `cordon`. See userspace/backend/bpf/daemon_protocol.h."""

import array
import os
import socket
import struct
import subprocess

import calls

SOCKET = "/run/cordon/control"
VERSION, RESERVE, START, RESUME, NOTE, STATUS, EXPLAIN = 0x636f0102, 0, 1, 2, 4, 6, 12


def request(verb, uid=1000, rows=3, layout=(0, 0, 0, 3, 0), version=VERSION, sandbox=b"", op=0):
    return struct.pack("=II256sII8x32x5IIB3x4x2048x16x", version, verb, sandbox, uid, uid, *layout, rows, op)


def connect():
    daemon = calls.unix(socket.SOCK_SEQPACKET)
    daemon.connect(SOCKET)
    return daemon


def ask(daemon, message, *fds, sender=None):
    """Returns the errno and the text."""
    rights = array.array("i", [sender or os.pidfd_open(os.getpid()), *fds])
    daemon.sendmsg([message], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, rights)])
    reply, received, _, _ = socket.recv_fds(daemon, 8192, 1)
    return -struct.unpack_from("i", reply, 4)[0], reply[16:-1].decode()


def memory(data):
    fd = os.memfd_create("tables")
    os.write(fd, data)
    return fd


def start(message=None, policy_blob=bytes(3 * 64) + b"32\0p\0\0", child_pidfd=None, listeners=(), no_new_privs=True):
    if no_new_privs:
        calls.libc.prctl(38, 1, 0, 0, 0)
    child = subprocess.Popen(["cat"], stdin=subprocess.PIPE)
    daemon, reports = connect(), socket.socketpair(type=socket.SOCK_SEQPACKET)
    assert ask(daemon, request(RESERVE))[0] == 0
    return ask(daemon, message or request(START),
               memory(policy_blob) if isinstance(policy_blob, bytes) else policy_blob,
               os.pidfd_open(child.pid) if child_pidfd is None else child_pidfd, reports[0].fileno(), memory(b""),
               *listeners)


def dead_pidfd():
    child = subprocess.Popen(["true"])
    fd = os.pidfd_open(child.pid)
    child.wait()
    return fd, child.pid
