"""System calls for remote processes, on x86-64 and arm64. Each raises OSError as the kernel says."""

import ctypes
import errno
import fcntl
import os
import socket
import struct
import subprocess

IS_ARM64 = os.uname().machine == "aarch64"
# On x86-64, and on arm64.
NUMBERS = {name: pair[IS_ARM64] for name, pair in dict(
    shmget=(29, 194), shmat=(30, 196), shmctl=(31, 195), semget=(64, 190), semop=(65, 193), semctl=(66, 191),
    msgget=(68, 186), msgsnd=(69, 189), msgctl=(71, 187), ptrace=(101, 117), pivot_root=(155, 41), prctl=(157, 167),
    mount=(165, 40), umount2=(166, 39), init_module=(175, 105), mq_open=(240, 180), mq_unlink=(241, 181),
    add_key=(248, 217), request_key=(249, 218), keyctl=(250, 219), ioprio_set=(251, 30),
    inotify_add_watch=(254, 27), unshare=(272, 97), inotify_init1=(294, 26), perf_event_open=(298, 241),
    fanotify_init=(300, 262), fanotify_mark=(301, 263), name_to_handle_at=(303, 264), open_by_handle_at=(304, 265),
    setns=(308, 268), process_vm_readv=(310, 270), kcmp=(312, 272), renameat2=(316, 276), seccomp=(317, 277),
    bpf=(321, 280)).items()}
# From Linux 5.1 on, a new call has the same number on both.
NUMBERS.update(
    open_tree=428, move_mount=429, fsopen=430, fsconfig=431, fsmount=432, clone3=435, openat2=437, pidfd_getfd=438,
    landlock_create_ruleset=444, landlock_restrict_self=446)

AT_FDCWD = -100
NEWNS, NEWIPC, NEWUSER, NEWPID, NEWNET = 0x20000, 0x8000000, 0x10000000, 0x20000000, 0x40000000
MS_BIND, MS_REC = 0x1000, 0x4000
PROBE = "/src/build/tests/probe"

libc = ctypes.CDLL(None, use_errno=True)
libc.syscall.restype = ctypes.c_long
kept = {}  # what a function that keeps state leaves for the next


def make_socket_that_is_absent(*kind):
    """The control for a kind of socket that this kernel lacks: the kernel's own answer is not cordon's EACCES."""
    try:
        socket.socket(*kind).close()
    except OSError as error:
        assert error.errno in (errno.EAFNOSUPPORT, errno.EPROTONOSUPPORT), error
    else:
        raise AssertionError(f"this kernel has sockets of the kind {kind}")


def syscall(name, *arguments):
    def convert(value):
        if isinstance(value, (str, os.PathLike)):
            return os.fsencode(value)
        return ctypes.c_long(value) if isinstance(value, int) else value

    result = libc.syscall(ctypes.c_long(NUMBERS[name]), *map(convert, arguments))
    if result < 0:
        raise OSError(ctypes.get_errno(), name)
    return result


def read(path, **where):
    """A bare open and read: cat would stat first, and could be refused for that instead."""
    fd = os.open(path, os.O_RDONLY, **where)
    try:
        return os.read(fd, 1 << 16).decode()
    finally:
        os.close(fd)


def write(path, text="x", flags=os.O_CREAT, **where):
    fd = os.open(path, os.O_WRONLY | flags, 0o644, **where)
    try:
        os.write(fd, text.encode())
    finally:
        os.close(fd)


def exchange(first, second):
    syscall("renameat2", AT_FDCWD, first, AT_FDCWD, second, 2)


def watch(path):
    syscall("inotify_add_watch", syscall("inotify_init1", 0), path, 0xfff)


def set_attribute_flag(path):
    """chattr +d, which the owner may do through a descriptor that only reads."""
    fd = os.open(path, os.O_RDONLY)
    flags, = struct.unpack("l", fcntl.ioctl(fd, 0x80086601, bytes(8)))
    fcntl.ioctl(fd, 0x40086602, struct.pack("l", flags | 0x40))


def enter_namespaces(flags=NEWNS):
    uid, gid = os.getuid(), os.getgid()
    syscall("unshare", NEWUSER | flags)
    # Mapping uid 0 takes CAP_SETFCAP, which no sandbox has. Mounts work without a mapping.
    if uid:
        write("/proc/self/setgroups", "deny", 0)
        write("/proc/self/uid_map", f"0 {uid} 1", 0)
        write("/proc/self/gid_map", f"0 {gid} 1", 0)


def mount(source, target, kind=None, flags=0, options=None):
    syscall("mount", source, target, kind, flags, options)


def bind(source, target):
    mount(source, target, None, MS_BIND | MS_REC)


def mount_anew(kind, target, **options):
    context = syscall("fsopen", kind, 0)
    for key, value in options.items():
        syscall("fsconfig", context, 1, key, value, 0)
    syscall("fsconfig", context, 6, None, None, 0)
    syscall("move_mount", syscall("fsmount", context, 0, 0), "", AT_FDCWD, target, 4)


def in_child(function):
    """For what only holds in a child, such as a new pid namespace. Passes its errno on."""
    if child := os.fork():
        if status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
            raise OSError(status, "in the child")
        return
    try:
        function()
        os._exit(0)
    except OSError as error:
        os._exit(error.errno)
    finally:
        os._exit(255)


def probe(*arguments):
    """Runs tests/programs/probe.c, whose status is an errno."""
    if status := subprocess.call([PROBE, *map(str, arguments)]):
        raise OSError(status, "probe")


def shell(script):
    result = subprocess.run(["bash", "-ec", script], text=True, stdin=subprocess.DEVNULL,
                            stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    assert result.returncode == 0, f"status {result.returncode}:\n{result.stdout}"
    return result.stdout


def make_socket(host, kind=socket.SOCK_STREAM, protocol=0):
    new = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, kind, protocol)
    new.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", 20, 0))
    new.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, struct.pack("ll", 20, 0))
    return new


def dial(host, port, kind=socket.SOCK_STREAM):
    new = make_socket(host, kind)
    new.connect((host, port))
    return new


def echo(host, port, kind=socket.SOCK_STREAM):
    with dial(host, port, kind) as connection:
        connection.send(b"ping")
        assert connection.recv(100) == b"ping"


def echo_datagram(host, port):
    with make_socket(host, socket.SOCK_DGRAM) as sender:
        sender.sendto(b"ping", (host, port))
        assert sender.recv(100) == b"ping"


def serve(host, port=0, kind=socket.SOCK_STREAM, reuse=None):
    server = make_socket(host, kind)
    if reuse:
        server.setsockopt(socket.SOL_SOCKET, reuse, 1)
    server.bind((host, port))
    if kind == socket.SOCK_STREAM:
        server.listen()
    return server


def unix(kind=socket.SOCK_STREAM):
    return socket.socket(socket.AF_UNIX, kind)


def read_all(connection):
    return b"".join(iter(lambda: connection.recv(1 << 16), b""))


def forbid(name):
    """Makes a system call fail with EPERM from now on, by seccomp."""
    program = ctypes.create_string_buffer(struct.pack(
        "HBBI" * 4, 0x20, 0, 0, 0, 0x15, 0, 1, NUMBERS[name], 6, 0, 0, 0x50001, 6, 0, 0, 0x7fff0000))
    syscall("seccomp", 1, 0, struct.pack("HP", 4, ctypes.addressof(program)))


def loopback_up():
    fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 1))


def send_lingering(address):
    """Sends a socket whose last close waits for an hour. Returns its server, which must stay open."""
    server = serve("127.0.0.1")
    with socket.create_connection(server.getsockname()) as client, unix(socket.SOCK_SEQPACKET) as carrier:
        client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 3600))
        client.send(bytes(1 << 24), socket.MSG_DONTWAIT)
        carrier.connect(address)
        socket.send_fds(carrier, [b"?"], [client.fileno()])
    return server.detach()


SYSTEM_V = ["shm", "sem", "msg"]


def system_v_make(kind):
    return syscall(f"{kind}get", 0, *dict(shm=[4096], sem=[1], msg=[])[kind], 0o600)


def system_v_use(kind, it):
    name, *arguments = dict(shm=("shmat", 0, 0), sem=("semop", struct.pack("Hhh", 0, 1, 0), 1),
                            msg=("msgsnd", struct.pack("lc", 1, b"x"), 1, 0))[kind]
    return syscall(name, it, *arguments)


def system_v_remove(kind, it):
    return syscall(f"{kind}ctl", it, 0, 0)
