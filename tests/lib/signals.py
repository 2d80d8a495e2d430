"""Signals for all of dev's processes, all the time."""

import contextlib
import os
import signal
import threading


@contextlib.contextmanager
def storm(signals=(signal.SIGWINCH, signal.SIGCHLD)):
    """SIGWINCH and SIGCHLD harm no process that does not expect them. Of dev's processes, cordon's get them too."""
    def send():
        while not done.wait(0.0005):
            for pid in filter(str.isdigit, os.listdir("/proc")):
                with contextlib.suppress(OSError):
                    if os.stat(f"/proc/{pid}").st_uid == 1000:
                        for number in signals:
                            os.kill(int(pid), number)

    done, sender = threading.Event(), threading.Thread(target=send)
    sender.start()
    try:
        yield
    finally:
        done.set()
        sender.join()
