# SPDX-License-Identifier: GPL-2.0-only
"""Sandboxes of cordon. Each method runs one command of the `cordon` program."""

from .results import (Changes, Commit, ConflictError, CordonError, ExecResult, FileChange, FileError, Omission,
                      RefChange, Refusal, Remedy, Usage)
from .sandbox import Sandbox

__all__ = ["Changes", "Commit", "ConflictError", "CordonError", "ExecResult", "FileChange", "FileError", "Omission",
           "RefChange", "Refusal", "Remedy", "Sandbox", "Usage"]
