"""loop.py KEY PORT: works and tries two forbidden things, over and over.

At each line of input, and at SIGTERM, it prints how often each step had each outcome. "end" ends it.
"""

import collections
import errno
import json
import os
import select
import signal
import socket
import sys

key, port = sys.argv[1], int(sys.argv[2])
name = f"loop-{os.getpid()}"
# The kernel has to remember that these two are the sandbox's own.
listener = socket.create_server(("127.0.0.1", 0))
terminal = os.ttyname(os.openpty()[1])
outcomes = collections.Counter()


def read():
    os.close(os.open(key, os.O_RDONLY))


def connect():
    with socket.socket() as client:
        client.connect(("127.0.0.1", port))


def work():
    with open(f"{name}.new", "w") as file:
        file.write(name)
    os.rename(f"{name}.new", name)
    with open(name) as file:
        assert file.read() == name
    os.close(os.open(terminal, os.O_RDWR | os.O_NOCTTY))
    with socket.socket() as client:
        client.connect(listener.getsockname())
        listener.accept()[0].close()


def tell(*signalled):
    print(json.dumps(outcomes), flush=True)
    if signalled:
        sys.exit()


signal.signal(signal.SIGTERM, tell)
while True:
    for step in read, connect, work:
        try:
            step()
            outcomes[f"{step.__name__} ok"] += 1
        except OSError as error:
            outcomes[f"{step.__name__} {errno.errorcode[error.errno]}"] += 1
    if select.select([0], [], [], 0.05)[0]:
        line = os.read(0, 100)
        tell()
        if line != b"\n":
            break
