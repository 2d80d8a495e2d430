// SPDX-License-Identifier: GPL-2.0-only
/** A sandbox back end for deepagents: `createDeepAgent({ backend: await CordonBackend.create() })`. */

import {
  BaseSandbox,
  type ExecuteResponse,
  type FileDownloadResponse,
  type FileOperationError,
  type FileUploadResponse,
} from "deepagents";

import { FileError, Sandbox, type SandboxOptions } from "./index.js";
import { DEFAULT_TIMEOUT_MS, runForModel } from "./shell.js";

export interface CordonBackendOptions {
  /** For each command; two minutes by default. */
  timeoutMs?: number;
  /** How many bytes of a command's output are kept; 1 MiB by default. */
  maxOutput?: number;
}

const FILE_ERRORS: Record<FileError["code"], FileOperationError> = {
  ENOENT: "file_not_found",
  EACCES: "permission_denied",
  EISDIR: "is_directory",
  EFBIG: "invalid_path",
  EIO: "invalid_path",
};

function fileError(error: unknown): FileOperationError {
  if (error instanceof FileError) return FILE_ERRORS[error.code];
  throw error;
}

export class CordonBackend extends BaseSandbox {
  readonly id: string;

  constructor(
    readonly sandbox: Sandbox,
    private readonly options: CordonBackendOptions = {},
  ) {
    super();
    this.id = sandbox.id;
  }

  static async create(options: SandboxOptions & CordonBackendOptions = {}): Promise<CordonBackend> {
    return new CordonBackend(await Sandbox.create(options), options);
  }

  async execute(command: string): Promise<ExecuteResponse> {
    const { timeoutMs = DEFAULT_TIMEOUT_MS, maxOutput = 1 << 20 } = this.options;
    const { output, status, truncated } = await runForModel(this.sandbox, command, { timeoutMs, maxOutput });
    return { output, exitCode: status, truncated };
  }

  async uploadFiles(files: [string, Uint8Array][]): Promise<FileUploadResponse[]> {
    const responses: FileUploadResponse[] = [];
    for (const [path, content] of files)
      responses.push({ path, error: await this.sandbox.writeFile(path, content).then(() => null, fileError) });
    return responses;
  }

  async downloadFiles(paths: string[]): Promise<FileDownloadResponse[]> {
    const responses: FileDownloadResponse[] = [];
    for (const path of paths) {
      try {
        responses.push({ path, content: await this.sandbox.readFile(path), error: null });
      } catch (error) {
        responses.push({ path, content: null, error: fileError(error) });
      }
    }
    return responses;
  }

  close(): Promise<void> {
    return this.sandbox.close();
  }
}
