// SPDX-License-Identifier: GPL-2.0-only
/** Runs the cordon program, and collects what it prints. */

import { spawn } from "node:child_process";
import { existsSync } from "node:fs";
import type { Readable } from "node:stream";
import { fileURLToPath } from "node:url";

import { CordonError } from "./types.js";

export interface StreamOptions {
  /** The standard input. Without it, the input is empty. */
  input?: string | Uint8Array;
  /** These get all output as it comes, also past `maxOutput`. */
  onStdout?: (chunk: Buffer) => void;
  onStderr?: (chunk: Buffer) => void;
  /** How many bytes of each stream are kept. */
  maxOutput?: number;
  /** Aborting kills the command with all that it has started, and rejects the promise. */
  signal?: AbortSignal;
}

export interface Finished {
  status: number | null;
  stdout: Buffer;
  stderr: Buffer;
  /** What was written to descriptor 3. */
  result: Buffer;
  truncated: boolean;
}

class Collector {
  private readonly chunks: Buffer[] = [];
  private size = 0;

  constructor(
    stream: Readable,
    private readonly limit: number,
    listener?: (chunk: Buffer) => void,
  ) {
    stream.on("data", (chunk: Buffer) => {
      if (this.size < limit) this.chunks.push(chunk.subarray(0, limit - this.size));
      this.size += chunk.length;
      listener?.(chunk);
    });
  }

  get bytes(): Buffer {
    return Buffer.concat(this.chunks);
  }

  get truncated(): boolean {
    return this.size > this.limit;
  }
}

/** Node's own search would go on to each directory above, and a sandbox may be able to write one of those. */
export function defaultProgram(): string {
  const beside = fileURLToPath(new URL(`../../cordon-sandbox-linux-${process.arch}/bin/cordon`, import.meta.url));
  return existsSync(beside) ? beside : "cordon";
}

export function runCordon(program: string, args: string[], options: StreamOptions = {}): Promise<Finished> {
  return new Promise((resolve, reject) => {
    options.signal?.throwIfAborted();
    // In a session of its own, cordon has no terminal to offer to the command.
    const child = spawn(program, args, { stdio: ["pipe", "pipe", "pipe", "pipe"], detached: true });
    const fail = (reason: unknown) => {
      child.kill("SIGKILL");
      reject(reason);
    };
    const abort = () => fail(options.signal?.reason);
    const guard = (listener?: (chunk: Buffer) => void) => (chunk: Buffer) => {
      try {
        listener?.(chunk);
      } catch (error) {
        fail(error);
      }
    };
    child.on("error", (error) => reject(new CordonError(`cannot run ${program}: ${error.message}`)));
    if (child.pid === undefined) return;

    const limit = options.maxOutput ?? Infinity;
    const stdout = new Collector(child.stdout, limit, guard(options.onStdout));
    const stderr = new Collector(child.stderr, limit, guard(options.onStderr));
    const result = new Collector(child.stdio[3] as Readable, Infinity);
    options.signal?.addEventListener("abort", abort);
    // A command need not read all of its input.
    child.stdin.on("error", () => {});
    child.stdin.end(options.input);
    child.on("close", (status) => {
      options.signal?.removeEventListener("abort", abort);
      const truncated = stdout.truncated || stderr.truncated;
      resolve({ status, stdout: stdout.bytes, stderr: stderr.bytes, result: result.bytes, truncated });
    });
  });
}

export function messageOf(finished: Finished): string {
  return finished.stderr.toString().trim() || "cordon was killed";
}
