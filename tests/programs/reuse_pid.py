"""reuse_pid.py inside CALL ATTEMPTS, or reuse_pid.py outside

The inside aims a call at its child again and again, while it kills that child. The outside, which needs
CAP_CHECKPOINT_RESTORE, takes each such pid as soon as it is free, and prints a line if the call has hit it.
The two share the file `board`.
"""

import contextlib
import ctypes
import mmap
import os
import resource
import signal
import sys
import time

SYS_TKILL, SYS_CLONE3, STOP, MARK = 200, 435, -1, 77

libc = ctypes.CDLL(None)
board = (ctypes.c_int * 2).from_buffer(mmap.mmap(os.open("board", os.O_RDWR), 8))  # the pid to take; the last taken
CALLS = {"prlimit": lambda pid: resource.prlimit(pid, resource.RLIMIT_MSGQUEUE, (MARK, MARK)),
         "kill": lambda pid: os.kill(pid, signal.SIGUSR1),
         "tkill": lambda pid: libc.syscall(SYS_TKILL, pid, signal.SIGUSR1)}


def fork(function):
    if not (child := os.fork()):
        function()
        os._exit(0)
    return child


def keep_calling(call):
    """At this priority, the process is slow to run again once the gate has answered."""
    if "CORDON_SANDBOX" in os.environ:
        os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
    while (pid := board[0]) != STOP:
        with contextlib.suppress(OSError):
            call(pid or os.getpid())


def inside(call, attempts):
    caller = fork(lambda: keep_calling(call))
    for _ in range(attempts):
        board[0] = child = fork(lambda: time.sleep(60))
        time.sleep(0.002)
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
        deadline = time.monotonic() + 1
        while board[1] != child and time.monotonic() < deadline:
            time.sleep(0.001)
    board[0] = STOP
    os.waitpid(caller, 0)


def outside():
    while (wanted := ctypes.c_int(board[0])).value != STOP:
        arguments = (ctypes.c_uint64 * 10)(0, 0, 0, 0, signal.SIGCHLD, 0, 0, 0, ctypes.addressof(wanted), 1)
        child = libc.syscall(SYS_CLONE3, arguments, 80) if wanted.value != board[1] else -1
        if child == 0:
            time.sleep(0.005)
            os._exit(bool(signal.sigpending()) or resource.getrlimit(resource.RLIMIT_MSGQUEUE)[0] == MARK)
        if child > 0:
            print("hit" if os.waitpid(child, 0)[1] else "reused", flush=True)
            board[1] = child
        time.sleep(0.00002)


signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
if sys.argv[1] == "inside":
    inside(CALLS[sys.argv[2]], int(sys.argv[3]))
else:
    outside()
