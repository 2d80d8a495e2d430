# SPDX-License-Identifier: GPL-2.0-only
"""The objects that cordon prints, and the errors."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from typing import Any, Literal


def known_fields(cls: Any, data: dict[str, Any]) -> dict[str, Any]:
    """A later cordon may print more fields than a class has."""
    return {each.name: data[each.name] for each in fields(cls) if each.name in data}


@dataclass(frozen=True)
class Remedy:
    """What would allow a refused operation: as options, as those for a shell, and as lines of a policy."""

    arguments: list[str]
    option: str
    policy: str
    warning: str | None = None


@dataclass(frozen=True)
class Refusal:
    """An audit event that tells of a refusal. Its texts come from the sandbox, and may be anything."""

    verdict: Literal["deny", "would-deny"]
    op: str
    action: str
    advice: str
    count: int
    remedy: Remedy | None = None  # if one is safe
    rule: str | None = None
    path: str | None = None
    host: str | None = None
    addr: str | None = None
    port: int | None = None
    event: dict[str, Any] = field(default_factory=dict, repr=False)  # with all of its fields

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Refusal:
        remedy = Remedy(**known_fields(Remedy, data["remedy"])) if "remedy" in data else None
        values = known_fields(cls, data)
        values.update(remedy=remedy, event=data)
        return cls(**values)


@dataclass(frozen=True)
class Usage:
    wall_ms: int
    cpu_ms: int
    peak_memory_bytes: int


@dataclass(frozen=True)
class ExecResult:
    status: int  # as a shell gives it; 124 at the time limit
    stdout_bytes: bytes
    stderr_bytes: bytes
    timed_out: bool
    truncated: bool  # a stream had more than max_output bytes
    refusals: list[Refusal]  # what the sandbox refused while the command ran
    usage: Usage

    @property
    def stdout(self) -> str:
        return self.stdout_bytes.decode(errors="replace")

    @property
    def stderr(self) -> str:
        return self.stderr_bytes.decode(errors="replace")


@dataclass(frozen=True)
class FileChange:
    path: str  # from the top of the project
    change: Literal["added", "modified", "removed"]
    conflict: bool


@dataclass(frozen=True)
class RefChange:
    name: str
    new: str
    conflict: bool
    old: str | None = None


@dataclass(frozen=True)
class Commit:
    id: str
    subject: str


@dataclass(frozen=True)
class Omission:
    name: str
    reason: str


@dataclass(frozen=True)
class Changes:
    """What an ephemeral sandbox has changed."""

    files: list[FileChange]
    refs: list[RefChange]
    commits: list[Commit]
    left_out: list[Omission]

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Changes:
        return cls([FileChange(**known_fields(FileChange, each)) for each in data["files"]],
                   [RefChange(**known_fields(RefChange, each)) for each in data["refs"]],
                   [Commit(**known_fields(Commit, each)) for each in data["commits"]],
                   [Omission(**known_fields(Omission, each)) for each in data["left_out"]])

    @property
    def conflicts(self) -> list[str]:
        return [each.name for each in self.refs if each.conflict] + [each.path for each in self.files if each.conflict]


class CordonError(Exception):
    """cordon itself has failed: the policy is wrong, or the sandbox has ended, for example."""


class FileError(CordonError):
    """A file in the sandbox cannot be read or written. A denied file seems absent, so see `refusals`."""

    def __init__(self, message: str, refusals: list[Refusal]) -> None:
        super().__init__(message)
        self.refusals = refusals


class ConflictError(CordonError):
    """The host has changed some of the same files or branches, so nothing was applied."""

    def __init__(self, message: str, conflicts: list[str]) -> None:
        super().__init__(message)
        self.conflicts = conflicts
