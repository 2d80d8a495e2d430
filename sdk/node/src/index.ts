// SPDX-License-Identifier: GPL-2.0-only
/** Sandboxes of cordon. Each method runs one command of the `cordon` program. */

import { defaultProgram, type Finished, messageOf, runCordon, type StreamOptions } from "./process.js";
import { type Changes, ConflictError, CordonError, FileError, type Refusal, type Usage } from "./types.js";

export * from "./types.js";

const MAX_OUTPUT = 16 << 20;
const MAX_FILE = 256 << 20;
const FILE_TIMEOUT_MS = 120_000;
const WRITE_SCRIPT = 'case $1 in ?*/*) mkdir -p -- "${1%/*}" || exit; esac; exec cat >"$1"';

/** The options of `cordon start`. */
export interface SandboxOptions {
  /** The directory to work in. By default it is this process's. */
  cwd?: string;
  name?: string;
  /** Names or files of policies. With none, `default` is used. */
  policies?: string[];
  /** Keeps all writes from the host, until `apply()`. */
  ephemeral?: boolean;
  allow?: string[];
  write?: string[];
  deny?: string[];
  /** Other users of the host can see these values. Lend a secret as a credential instead. */
  env?: Record<string, string>;
  /** Any further options, such as `["--memory", "2G"]`. */
  args?: string[];
  /** Lets the sandbox outlive this process. */
  detached?: boolean;
  /** The cordon program. By default it is that of the npm package beside this one, or else the one in PATH. */
  program?: string;
}

export interface ExecOptions extends StreamOptions {
  /** Absolute, or relative to the sandbox's directory. */
  cwd?: string;
  env?: Record<string, string>;
  timeoutMs?: number;
}

export interface ExecResult {
  /** As a shell gives it; 124 at the time limit. */
  status: number;
  stdout: string;
  stderr: string;
  timedOut: boolean;
  /** Whether a stream had more than `maxOutput` bytes, which is 16 MiB by default. */
  truncated: boolean;
  /** What the sandbox refused while the command ran. */
  refusals: Refusal[];
  usage: Usage;
}

interface ResultFile {
  status: number;
  sandbox?: string;
  timed_out: boolean;
  refusals: Refusal[];
  usage: Usage;
}

function repeated(option: string, values: (string | undefined)[] = []): string[] {
  return values.flatMap((value) => (value === undefined ? [] : [`${option}=${value}`]));
}

function variables(env: Record<string, string> = {}): string[] {
  return Object.entries(env).map(([name, value]) => `--env=${name}=${value}`);
}

async function output(program: string, args: string[]): Promise<string> {
  const finished = await runCordon(program, args);
  if (finished.status !== 0) throw new CordonError(messageOf(finished));
  return finished.stdout.toString();
}

function fileErrorCode(message: string, result: ResultFile, path: string): FileError["code"] {
  const name = path.slice(path.lastIndexOf("/") + 1);
  if (result.refusals.some((each) => each.path?.endsWith(`/${name}`))) return "EACCES";
  if (message.endsWith("Permission denied")) return "EACCES";
  if (message.endsWith("Is a directory")) return "EISDIR";
  return /(No such file( or directory)?|Not a directory)$/.test(message) ? "ENOENT" : "EIO";
}

/** Returns lines that tell a model what was refused, or "" if nothing was. */
export function describeRefusals(refusals: Refusal[]): string {
  return refusals
    .filter((each) => each.verdict === "deny")
    .slice(0, 10)
    .map((each) => `[refused by the sandbox] ${each.action}\n      ${each.advice}\n`)
    .join("");
}

export class Sandbox {
  private closing?: Promise<void>;

  private constructor(
    readonly id: string,
    /** Where commands start. */
    readonly directory: string,
    private readonly program: string,
  ) {}

  /** Makes a sandbox. Unless it is `detached`, it ends with this process at the latest. */
  static async create(options: SandboxOptions = {}): Promise<Sandbox> {
    const program = options.program ?? defaultProgram();
    const started = await output(program, [
      "start",
      "--json",
      ...(options.detached ? [] : [`--while-pid=${process.pid}`]),
      ...(options.ephemeral ? ["--ephemeral"] : []),
      ...repeated("--cwd", [options.cwd]),
      ...repeated("--name", [options.name]),
      ...repeated("--policy", options.policies),
      ...repeated("--allow", options.allow),
      ...repeated("--write", options.write),
      ...repeated("--deny", options.deny),
      ...variables(options.env),
      ...(options.args ?? []),
    ]);
    const { id, directory } = JSON.parse(started) as { id: string; directory: string };
    return new Sandbox(id, directory, program);
  }

  /** Finds a sandbox that exists, by its id or its name. */
  static async attach(idOrName: string, program = defaultProgram()): Promise<Sandbox> {
    const status = JSON.parse(await output(program, ["status", "--json"])) as {
      sandboxes: { id: string; name?: string; directory?: string }[];
    };
    const found = status.sandboxes.find((each) => each.id === idOrName || each.name === idOrName);
    if (!found) throw new CordonError(`there is no sandbox '${idOrName}'`);
    return new Sandbox(found.id, found.directory ?? ".", program);
  }

  private async execRaw(command: string[], options: ExecOptions): Promise<[Finished, ResultFile]> {
    const time = options.timeoutMs === undefined ? undefined : `${Math.ceil(options.timeoutMs)}ms`;
    const flags = [...repeated("--cwd", [options.cwd]), ...repeated("--time", [time]), ...variables(options.env)];
    const args = ["exec", this.id, "--quiet", "--result=/dev/fd/3", ...flags, "--", ...command];
    const finished = await runCordon(this.program, args, options);
    const result = finished.result.length ? (JSON.parse(finished.result.toString()) as ResultFile) : undefined;
    if (!result?.sandbox) throw new CordonError(messageOf(finished));
    return [finished, result];
  }

  /** Runs a program with its arguments, or a line of `sh`. A status other than 0 is no error. */
  async exec(command: string | string[], options: ExecOptions = {}): Promise<ExecResult> {
    const words = typeof command === "string" ? ["sh", "-c", command] : command;
    const [finished, result] = await this.execRaw(words, { ...options, maxOutput: options.maxOutput ?? MAX_OUTPUT });
    return {
      status: result.status,
      stdout: finished.stdout.toString(),
      stderr: finished.stderr.toString(),
      timedOut: result.timed_out,
      truncated: finished.truncated,
      refusals: result.refusals,
      usage: result.usage,
    };
  }

  private async useFile(command: string[], path: string, options: StreamOptions): Promise<Finished> {
    const [finished, result] = await this.execRaw([...command, path], {
      ...options,
      env: { LC_ALL: "C" },
      timeoutMs: FILE_TIMEOUT_MS,
    });
    if (result.status === 0) return finished;
    const message = finished.stderr.toString().trim() || `${path}: status ${result.status}`;
    throw new FileError(message, fileErrorCode(message, result, path), result.refusals);
  }

  /** Reads a file as the sandbox sees it, under its policy. */
  async readFile(path: string, maxBytes = MAX_FILE): Promise<Buffer> {
    const script = `exec head -c ${Math.floor(maxBytes) + 1} <"$1"`;
    const finished = await this.useFile(["sh", "-c", script, "sh"], path, { maxOutput: Math.max(maxBytes + 1, 4096) });
    if (finished.stdout.length > maxBytes) throw new FileError(`${path}: over ${maxBytes} bytes`, "EFBIG", []);
    return finished.stdout;
  }

  /** Writes a file under the sandbox's policy, and makes the directories that it needs. */
  async writeFile(path: string, content: string | Uint8Array): Promise<void> {
    await this.useFile(["sh", "-c", WRITE_SCRIPT, "sh"], path, { input: content, maxOutput: MAX_OUTPUT });
  }

  private inProject(paths: string[]): string[] {
    return ["--", this.id, ...paths.map((path) => (path.startsWith("/") ? path : `${this.directory}/${path}`))];
  }

  /** Returns an ephemeral sandbox's changes as a patch. Paths start at `directory`. */
  diff(paths: string[] = []): Promise<string> {
    return output(this.program, ["diff", ...this.inProject(paths)]);
  }

  /** Lists the same changes, with the commits and all that is left out. */
  async changes(paths: string[] = []): Promise<Changes> {
    return JSON.parse(await output(this.program, ["diff", "--json", ...this.inProject(paths)])) as Changes;
  }

  /** Carries the changes and commits to the host, all or none. With `force`, the sandbox wins each conflict. */
  async apply({ paths = [], force = false }: { paths?: string[]; force?: boolean } = {}): Promise<Changes> {
    const args = ["apply", "--json", ...(force ? ["--force"] : []), ...this.inProject(paths)];
    const finished = await runCordon(this.program, args);
    const changes = finished.stdout.length ? (JSON.parse(finished.stdout.toString()) as Changes) : undefined;
    if (changes && finished.status === 0) return changes;
    const conflicts = [
      ...(changes?.refs ?? []).filter((each) => each.conflict).map((each) => each.name),
      ...(changes?.files ?? []).filter((each) => each.conflict).map((each) => each.path),
    ];
    if (conflicts.length && !force) throw new ConflictError(messageOf(finished), conflicts);
    throw new CordonError(messageOf(finished));
  }

  /** Marks an ephemeral sandbox's files, and returns a name for `restore()`. */
  async snapshot(): Promise<string> {
    return (await output(this.program, ["snapshot", this.id])).trim();
  }

  async restore(snapshot: string): Promise<void> {
    await output(this.program, ["restore", "--", this.id, snapshot]);
  }

  /** Widens the sandbox by options such as those in a remedy's `arguments`. */
  async grant(args: string[]): Promise<void> {
    await output(this.program, ["grant", this.id, ...args]);
  }

  /**
   * Ends the sandbox, and drops what was not applied. One that has ended already is no error.
   * What the user should know before they use the project outside comes as a process warning.
   */
  close(): Promise<void> {
    this.closing ??= runCordon(this.program, ["stop", this.id]).then(async (finished) => {
      if (finished.status === 0) {
        if (finished.stderr.length) process.emitWarning(messageOf(finished));
      } else if (await Sandbox.attach(this.id, this.program).catch(() => undefined)) {
        throw new CordonError(messageOf(finished));
      }
    });
    return this.closing;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}
