// SPDX-License-Identifier: GPL-2.0-only
/** The objects that cordon prints, with the field names that its manual gives them. */

/** What would allow a refused operation. */
export interface Remedy {
  /** Options for `Sandbox.create({ args })` or `Sandbox.grant()`. */
  arguments: string[];
  /** The same, quoted for a shell. */
  option: string;
  /** The same, as lines of a policy. */
  policy: string;
  /** What it hands over besides. */
  warning?: string;
}

/** An audit event that tells of a refusal. Its texts come from the sandbox, and may be anything. */
export interface Refusal {
  verdict: "deny" | "would-deny";
  op: string;
  time: string;
  sandbox: string;
  count: number;
  /** What was tried, and what to do about it, in words. */
  action: string;
  advice: string;
  /** Absent if no remedy is safe. */
  remedy?: Remedy;
  rule?: string;
  path?: string;
  host?: string;
  addr?: string;
  port?: number;
  pid?: number;
  exe?: string;
}

export interface Usage {
  wall_ms: number;
  cpu_ms: number;
  peak_memory_bytes: number;
}

/** What an ephemeral sandbox has changed. Paths start at the top of the project. */
export interface Changes {
  files: { path: string; change: "added" | "modified" | "removed"; conflict: boolean }[];
  refs: { name: string; old?: string; new: string; conflict: boolean }[];
  commits: { id: string; subject: string }[];
  left_out: { name: string; reason: string }[];
}

/** cordon itself has failed: the policy is wrong, or the sandbox has ended, for example. */
export class CordonError extends Error {
  override name = "CordonError";
}

/** A file in the sandbox cannot be read or written. A denied file seems absent, so see `refusals`. */
export class FileError extends CordonError {
  override name = "FileError";

  constructor(
    message: string,
    readonly code: "ENOENT" | "EACCES" | "EISDIR" | "EFBIG" | "EIO",
    readonly refusals: Refusal[],
  ) {
    super(message);
  }
}

/** The host has changed some of the same files or branches, so nothing was applied. */
export class ConflictError extends CordonError {
  override name = "ConflictError";

  constructor(
    message: string,
    readonly conflicts: string[],
  ) {
    super(message);
  }
}
