"""swap_exec.py KIND TRACER ATTEMPTS

Executes a program again and again, while another process keeps changing what its path means, between something in
clear/ and something in vault/. All that it learns of each new process goes to its output. The tree is that of
tests/rootless/test_exec_races.py.
"""

import contextlib
import ctypes
import mmap
import os
import random
import signal
import sys
import time

PTRACE_TRACEME, PTRACE_DETACH, RENAME_EXCHANGE, AT_FDCWD, SYS_EXECVEAT = 0, 17, 2, -100, 322

libc = ctypes.CDLL(None)
kind, tracer, attempts = sys.argv[1], sys.argv[2], int(sys.argv[3])
path = mmap.mmap(-1, 4096)
path.write({"string": b"clear/cat", "link": b"link/cat", "loader": b"./uses-link", "script": b"link/script",
            "longest-name": b"./" * 2042 + b"link/script"}[kind])


def keep_swapping():
    """The sleep makes this process wake up in the middle of the other's call, even on one processor."""
    while True:
        if kind == "string":
            path[:5] = random.choice([b"clear", b"vault"])
        else:
            libc.renameat2(AT_FDCWD, b"link", AT_FDCWD, b"other-link", RENAME_EXCHANGE)
        time.sleep(0.00002)


def execute():
    """The program is cat, or a script whose interpreter prints its arguments."""
    if tracer != "none":
        libc.ptrace(PTRACE_TRACEME, 0, 0, 0)
    arguments = (ctypes.c_char * 4096).from_buffer(path), (ctypes.c_char_p * 3)(b"cat", b"/proc/self/maps", None)
    # The kernel puts /dev/fd/N/ before a name that starts at a descriptor.
    if kind == "longest-name":
        libc.syscall(SYS_EXECVEAT, libc.open(b".", os.O_PATH), *arguments, None, 0)
    libc.execv(*arguments)


def in_child(function):
    if not (child := os.fork()):
        with contextlib.suppress(OSError):
            function()
        os._exit(0)
    return child


def watch_arguments(child):
    with open(f"/proc/{child}/cmdline", "rb", 0) as arguments:
        seen = set()
        while not os.waitid(os.P_PID, child, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            seen.add(os.pread(arguments.fileno(), 100, 0))
    os.write(1, b"".join(seen))


def attempt():
    child = in_child(execute)
    if tracer == "dies":
        while "TracerPid:\t0" in open(f"/proc/{child}/status").read() and os.waitpid(child, os.WNOHANG)[0] == 0:
            pass
        time.sleep(random.uniform(0, 0.002))
        return
    if tracer == "none" and kind == "script":
        watch_arguments(child)
    if os.WIFSTOPPED(os.waitpid(child, 0)[1]):
        os.write(1, open(f"/proc/{child}/maps", "rb").read() + open(f"/proc/{child}/cmdline", "rb").read())
        libc.ptrace(PTRACE_DETACH, child, 0, 0)
        os.waitpid(child, 0)


swapper = in_child(keep_swapping)
for _ in range(attempts):
    os.waitpid(in_child(attempt), 0)
os.kill(swapper, signal.SIGKILL)
