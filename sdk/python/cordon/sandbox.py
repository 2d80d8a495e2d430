# SPDX-License-Identifier: GPL-2.0-only
"""The class Sandbox."""

from __future__ import annotations

import json
import math
import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from .process import Collector, Listener, memory_file, output_of, run_cordon
from .results import Changes, ConflictError, CordonError, ExecResult, FileError, Refusal, Usage, known_fields

Path = str | os.PathLike[str]

MAX_OUTPUT = 16 << 20
MAX_FILE = 256 << 20
FILE_TIMEOUT = 120
WRITE_SCRIPT = 'case $1 in ?*/*) mkdir -p -- "${1%/*}" || exit; esac; exec cat >"$1"'


def repeated(option: str, values: Iterable[Path | None]) -> list[str]:
    # A string is a sequence too, and write="/data" would grant its first letter, which is "/".
    if isinstance(values, (str, os.PathLike)):
        raise TypeError(f"the values for {option} must be a list")
    return [f"{option}={os.fspath(value)}" for value in values if value is not None]


def variables(env: Mapping[str, str] | None) -> list[str]:
    return [f"--env={name}={value}" for name, value in (env or {}).items()]


def find_sandbox(id_or_name: str, program: str) -> dict[str, Any] | None:
    sandboxes: list[dict[str, Any]] = json.loads(output_of(program, "status", "--json"))["sandboxes"]
    return next((each for each in sandboxes if id_or_name in (each["id"], each.get("name"))), None)


class Sandbox:
    """A sandbox that lasts. Threads may use it at once. As a context manager, it is closed at the end."""

    def __init__(self, sandbox_id: str, directory: str, program: str) -> None:
        """Use create() or attach()."""
        self.id, self.directory, self._program = sandbox_id, directory, program

    @classmethod
    def create(cls, *, cwd: Path | None = None, name: str | None = None, policies: Sequence[Path] = (),
               ephemeral: bool = False, allow: Sequence[str] = (), write: Sequence[Path] = (),
               deny: Sequence[Path] = (), env: Mapping[str, str] | None = None, args: Sequence[str] = (),
               detached: bool = False, program: str = "cordon") -> Sandbox:
        """Takes the options of `cordon start`; `args` are any further ones.

        Unless it is `detached`, the sandbox ends with this process at the latest. Other users of the host can see
        the values in `env`, so lend a secret as a credential instead.
        """
        started = json.loads(output_of(
            program, "start", "--json", *([] if detached else [f"--while-pid={os.getpid()}"]),
            *(["--ephemeral"] if ephemeral else []), *repeated("--cwd", [cwd]), *repeated("--name", [name]),
            *repeated("--policy", policies), *repeated("--allow", allow), *repeated("--write", write),
            *repeated("--deny", deny), *variables(env), *args))
        return cls(started["id"], started["directory"], program)

    @classmethod
    def attach(cls, id_or_name: str, program: str = "cordon") -> Sandbox:
        """Finds a sandbox that exists."""
        found = find_sandbox(id_or_name, program)
        if not found:
            raise CordonError(f"there is no sandbox '{id_or_name}'")
        return cls(found["id"], found.get("directory", "."), program)

    def exec(self, command: str | Sequence[str], *, cwd: Path | None = None, env: Mapping[str, str] | None = None,
             input: str | bytes = b"", timeout: float | None = None, on_stdout: Listener | None = None,
             on_stderr: Listener | None = None, max_output: int = MAX_OUTPUT) -> ExecResult:
        """Runs a program with its arguments, or a line of `sh`. A status other than 0 is no error.

        `timeout` is in seconds. The listeners get all output as it comes, also past `max_output`.
        """
        words = ["sh", "-c", command] if isinstance(command, str) else command
        time = None if timeout is None else f"{math.ceil(timeout * 1000)}ms"
        stdout, stderr = Collector(max_output, on_stdout), Collector(max_output, on_stderr)
        with memory_file() as file:
            run_cordon([self._program, "exec", self.id, "--quiet", f"--result=/dev/fd/{file.fileno()}",
                        *repeated("--cwd", [cwd]), *repeated("--time", [time]), *variables(env), "--", *words],
                       stdout, stderr, data=input.encode() if isinstance(input, str) else input,
                       pass_fds=[file.fileno()])
            file.seek(0)
            result = json.loads(file.read() or "{}")
        if "sandbox" not in result:
            raise CordonError(stderr.message())
        return ExecResult(result["status"], bytes(stdout.kept), bytes(stderr.kept), result["timed_out"],
                          max(stdout.size, stderr.size) > max_output,
                          [Refusal.from_json(each) for each in result["refusals"]],
                          Usage(**known_fields(Usage, result["usage"])))

    def _use_file(self, script: str, path: Path, content: str | bytes = b"", limit: int = 0) -> bytes:
        result = self.exec(["sh", "-c", script, "sh", os.fspath(path)], input=content, timeout=FILE_TIMEOUT,
                           max_output=max(limit, MAX_OUTPUT))
        if result.status != 0:
            raise FileError(result.stderr.strip() or f"{path}: status {result.status}", result.refusals)
        return result.stdout_bytes

    def read_file(self, path: Path, max_bytes: int = MAX_FILE) -> bytes:
        """Reads a file as the sandbox sees it, under its policy."""
        content = self._use_file(f'exec head -c {max_bytes + 1:d} <"$1"', path, limit=max_bytes + 1)
        if len(content) > max_bytes:
            raise FileError(f"{path}: over {max_bytes} bytes", [])
        return content

    def write_file(self, path: Path, content: str | bytes) -> None:
        """Writes a file under the sandbox's policy, and makes the directories that it needs."""
        self._use_file(WRITE_SCRIPT, path, content)

    def _in_project(self, paths: Iterable[Path]) -> list[str]:
        return ["--", self.id, *(os.path.join(self.directory, path) for path in paths)]

    def diff(self, *paths: Path) -> str:
        """Returns an ephemeral sandbox's changes as a patch. Paths start at `directory`."""
        return output_of(self._program, "diff", *self._in_project(paths))

    def changes(self, *paths: Path) -> Changes:
        """Lists the same changes, with the commits and all that is left out."""
        return Changes.from_json(json.loads(output_of(self._program, "diff", "--json", *self._in_project(paths))))

    def apply(self, *paths: Path, force: bool = False) -> Changes:
        """Carries the changes and commits to the host, all or none. With `force`, the sandbox wins each conflict."""
        stdout, stderr = Collector(), Collector()
        status = run_cordon([self._program, "apply", "--json", *(["--force"] if force else []),
                             *self._in_project(paths)], stdout, stderr)
        changes = Changes.from_json(json.loads(stdout.kept)) if stdout.kept else None
        if changes and status == 0:
            return changes
        if changes and changes.conflicts and not force:
            raise ConflictError(stderr.message(), changes.conflicts)
        raise CordonError(stderr.message())

    def snapshot(self) -> str:
        """Marks an ephemeral sandbox's files, and returns a name for restore()."""
        return output_of(self._program, "snapshot", self.id).strip()

    def restore(self, snapshot: str) -> None:
        output_of(self._program, "restore", "--", self.id, snapshot)

    def grant(self, *args: str) -> None:
        """Widens the sandbox by options such as those in a remedy's `arguments`."""
        output_of(self._program, "grant", self.id, *args)

    def close(self) -> None:
        """Ends the sandbox, and drops what was not applied. One that has ended already is no error.

        What the user should know before they use the project outside comes as a warning.
        """
        stderr = Collector()
        if run_cordon([self._program, "stop", self.id], Collector(), stderr) != 0:
            if find_sandbox(self.id, self._program):
                raise CordonError(stderr.message())
        elif stderr.kept:
            warnings.warn(stderr.message(), stacklevel=2)

    def __enter__(self) -> Sandbox:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
