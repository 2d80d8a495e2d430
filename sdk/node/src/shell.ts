// SPDX-License-Identifier: GPL-2.0-only
/** Runs a model's shell command, for the adapters. */

import { describeRefusals, type ExecOptions, type ExecResult, type Sandbox } from "./index.js";

export const DEFAULT_TIMEOUT_MS = 120_000;

/** Returns the result with `output`: both streams in their order, and then what was refused. */
export async function runForModel(
  sandbox: Sandbox,
  command: string,
  options: ExecOptions & { shell?: string },
): Promise<ExecResult & { output: string }> {
  const script = 'exec "${1:-$(command -v bash || echo sh)}" -c "$2" 2>&1';
  const result = await sandbox.exec(["sh", "-c", script, "sh", options.shell ?? "", command], options);
  const printed = result.stdout + result.stderr;
  const notes = (result.timedOut ? "[ended at the time limit]\n" : "") + describeRefusals(result.refusals);
  return { ...result, output: printed + (notes && printed && !printed.endsWith("\n") ? "\n" : "") + notes };
}
