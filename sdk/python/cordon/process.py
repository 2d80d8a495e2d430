# SPDX-License-Identifier: GPL-2.0-only
"""Runs the cordon program, and collects what it prints."""

from __future__ import annotations

import os
import selectors
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import BinaryIO

from .results import CordonError

Listener = Callable[[bytes], object]


@dataclass
class Collector:
    """Keeps the start of a stream, and passes all of it to a listener."""

    limit: int = sys.maxsize
    listener: Listener | None = None
    kept: bytearray = field(default_factory=bytearray)
    size: int = 0

    def add(self, chunk: bytes) -> None:
        self.kept += chunk[:max(self.limit - self.size, 0)]
        self.size += len(chunk)
        if self.listener:
            self.listener(chunk)

    def message(self) -> str:
        return self.kept.decode(errors="replace").strip() or "cordon was killed"


def memory_file(content: bytes = b"") -> BinaryIO:
    file = open(os.memfd_create("cordon"), "w+b")
    file.write(content)
    file.seek(0)
    return file


def run_cordon(command: Sequence[str], stdout: Collector, stderr: Collector, *, data: bytes = b"",
               pass_fds: Sequence[int] = ()) -> int:
    """Returns the exit status. An exception, as from a listener or Ctrl-C, kills the program."""
    try:
        with memory_file(data) as stdin:
            # In a session of its own, cordon has no terminal to offer to the command.
            process = subprocess.Popen(command, stdin=stdin, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                                       pass_fds=pass_fds, start_new_session=True)
    except OSError as error:
        raise CordonError(f"cannot run {command[0]}: {error.strerror}") from error
    with process, selectors.DefaultSelector() as selector:
        assert process.stdout and process.stderr
        selector.register(process.stdout, selectors.EVENT_READ, stdout)
        selector.register(process.stderr, selectors.EVENT_READ, stderr)
        try:
            while selector.get_map():
                for key, _ in selector.select():
                    if chunk := os.read(key.fd, 1 << 16):
                        key.data.add(chunk)
                    else:
                        selector.unregister(key.fileobj)
        except BaseException:
            process.kill()
            raise
    return process.returncode


def output_of(*command: str) -> str:
    stdout, stderr = Collector(), Collector()
    if run_cordon(command, stdout, stderr) != 0:
        raise CordonError(stderr.message())
    return stdout.kept.decode(errors="surrogateescape")
