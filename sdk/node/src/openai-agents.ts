// SPDX-License-Identifier: GPL-2.0-only
/** A sandbox client for the OpenAI Agents SDK: `run(agent, input, { sandbox: { client } })`. */

import { posix } from "node:path";

import { applyDiff, type Editor, type ToolOutputImage, UserError } from "@openai/agents";
import {
  type Entry,
  type ExecCommandArgs,
  type ListDirectoryArgs,
  Manifest,
  type MaterializeEntryArgs,
  normalizeSandboxClientCreateArgs,
  Permissions,
  type ReadFileArgs,
  type SandboxClient,
  type SandboxClientCreateArgs,
  type SandboxDirectoryEntry,
  type SandboxExecResult,
  type SandboxSession,
  type SandboxSessionState,
  type ViewImageArgs,
} from "@openai/agents/sandbox";

import { describeRefusals, FileError, Sandbox, type SandboxOptions } from "./index.js";
import { DEFAULT_TIMEOUT_MS, runForModel } from "./shell.js";

export type CordonClientOptions = { [Key in keyof SandboxOptions]: SandboxOptions[Key] } & {
  /** For each command; two minutes by default. */
  timeoutMs?: number;
};

const DEFAULT_ROOT = new Manifest().root;
const BYTES_PER_TOKEN = 4;
const DEFAULT_OUTPUT_TOKENS = 25_000;
const MAX_IMAGE = 10 << 20;
const IMAGE_TYPES: [RegExp, string][] = [
  [/^\x89PNG/, "image/png"],
  [/^\xff\xd8\xff/, "image/jpeg"],
  [/^GIF8/, "image/gif"],
  [/^RIFF....WEBP/s, "image/webp"],
];

function rejectUser(runAs: string | undefined): void {
  if (runAs) throw new UserError("A cordon sandbox has one user, so runAs is not supported.");
}

export class CordonSandboxSession implements SandboxSession {
  readonly state: SandboxSessionState;

  /** `sandbox` has `diff()`, `apply()` and the snapshots. */
  constructor(
    readonly sandbox: Sandbox,
    manifest = new Manifest(),
    private readonly timeoutMs = DEFAULT_TIMEOUT_MS,
  ) {
    const { entries, environment } = manifest;
    this.state = { manifest: new Manifest({ root: sandbox.directory, entries, environment }), workspaceReady: true };
  }

  /** The SDK's default root stands for the sandbox's directory, as no mount puts that there. */
  private resolve(path = "."): string {
    const absolute = posix.resolve(this.sandbox.directory, path);
    const isUnder = (top: string) => `${absolute}/`.startsWith(`${top}/`);
    if (isUnder(this.sandbox.directory) || !isUnder(DEFAULT_ROOT)) return absolute;
    return this.sandbox.directory + absolute.slice(DEFAULT_ROOT.length);
  }

  private async check(command: string[]): Promise<string> {
    const result = await this.sandbox.exec(command, { timeoutMs: this.timeoutMs });
    if (result.status !== 0) throw new UserError(result.stderr + describeRefusals(result.refusals));
    return result.stdout;
  }

  /** A command runs to its end or its time limit. It gets no terminal, and no login shell. */
  async exec(args: ExecCommandArgs): Promise<SandboxExecResult> {
    rejectUser(args.runAs);
    const result = await runForModel(this.sandbox, args.cmd, {
      cwd: this.resolve(args.workdir),
      shell: args.shell,
      env: this.state.environment,
      timeoutMs: this.timeoutMs,
      maxOutput: (args.maxOutputTokens ?? DEFAULT_OUTPUT_TOKENS) * BYTES_PER_TOKEN,
    });
    return {
      output: result.output + (result.truncated ? "\n[the output was cut off]" : ""),
      stdout: result.stdout,
      stderr: result.stderr,
      exitCode: result.status,
      wallTimeSeconds: result.usage.wall_ms / 1000,
    };
  }

  async execCommand(args: ExecCommandArgs): Promise<string> {
    const result = await this.exec(args);
    return `Process exited with code ${result.exitCode}\nOutput:\n${result.output}`;
  }

  supportsPty(): boolean {
    return false;
  }

  async readFile({ path, runAs, maxBytes }: ReadFileArgs): Promise<Uint8Array> {
    rejectUser(runAs);
    const content = await this.sandbox.readFile(this.resolve(path));
    return content.subarray(0, maxBytes);
  }

  async viewImage({ path, runAs }: ViewImageArgs): Promise<ToolOutputImage> {
    rejectUser(runAs);
    const data = await this.sandbox.readFile(this.resolve(path), MAX_IMAGE);
    const mediaType = IMAGE_TYPES.find(([start]) => start.test(data.toString("latin1", 0, 12)))?.[1];
    if (!mediaType) throw new UserError(`Unsupported image format for ${path}.`);
    return { type: "image", image: { data: Uint8Array.from(data), mediaType } };
  }

  async listDir({ path, runAs }: ListDirectoryArgs): Promise<SandboxDirectoryEntry[]> {
    rejectUser(runAs);
    const find = ["find", `${this.resolve(path)}/`, "-mindepth", "1", "-maxdepth", "1", "-printf", "%y%f\\0"];
    const entries = (await this.check(find)).split("\0").slice(0, -1);
    return entries.map((entry) => ({
      name: entry.slice(1),
      path: posix.join(path, entry.slice(1)),
      type: entry.startsWith("d") ? "dir" : entry.startsWith("f") ? "file" : "other",
    }));
  }

  private async test(flag: string, path: string, runAs?: string): Promise<boolean> {
    rejectUser(runAs);
    return (await this.sandbox.exec(["test", flag, this.resolve(path)], { timeoutMs: this.timeoutMs })).status === 0;
  }

  pathExists(path: string, runAs?: string): Promise<boolean> {
    return this.test("-e", path, runAs);
  }

  directoryExists(path: string, runAs?: string): Promise<boolean> {
    return this.test("-d", path, runAs);
  }

  createEditor(runAs?: string): Editor {
    rejectUser(runAs);
    const explained = async (edit: () => Promise<unknown>) => {
      try {
        await edit();
        return {};
      } catch (error) {
        if (error instanceof FileError) throw new UserError(`${error.message}\n${describeRefusals(error.refusals)}`);
        throw error;
      }
    };
    return {
      createFile: ({ path, diff }) =>
        explained(() => this.sandbox.writeFile(this.resolve(path), applyDiff("", diff, "create"))),
      updateFile: ({ path, diff, moveTo }) =>
        explained(async () => {
          const [from, to] = [this.resolve(path), this.resolve(moveTo ?? path)];
          await this.sandbox.writeFile(to, applyDiff((await this.sandbox.readFile(from)).toString(), diff));
          if (to !== from) await this.check(["rm", "--", from]);
        }),
      deleteFile: ({ path }) => explained(() => this.check(["rm", "--", this.resolve(path)])),
    };
  }

  /** Local files are copied inside the sandbox, so its policy must let it read them. */
  private async write(path: string, entry: Entry): Promise<void> {
    if (entry.group) throw new UserError("A cordon sandbox has one user, so groups are not supported.");
    if (entry.type === "file") {
      await this.sandbox.writeFile(path, entry.content);
    } else if (entry.type === "dir") {
      await this.check(["mkdir", "-p", "--", path]);
      for (const [name, child] of Object.entries(entry.children ?? {})) await this.write(posix.join(path, name), child);
    } else if (entry.type === "local_file" || entry.type === "local_dir") {
      await this.check(["mkdir", "-p", "--", posix.dirname(path)]);
      await this.check(["cp", "-RHT", "--", posix.resolve(entry.src), path]);
    } else {
      throw new UserError(`A cordon sandbox does not support manifest entries of the type ${entry.type}.`);
    }
    if (entry.permissions)
      await this.check(["chmod", (new Permissions(entry.permissions).toMode() & 0o777).toString(8), "--", path]);
  }

  async materializeEntry({ path, entry, runAs }: MaterializeEntryArgs): Promise<void> {
    rejectUser(runAs);
    await this.write(this.resolve(path), entry);
    const { root, entries, environment } = this.state.manifest;
    this.state.manifest = new Manifest({ root, environment, entries: { ...entries, [path]: entry } });
  }

  async applyManifest(manifest: Manifest, runAs?: string): Promise<void> {
    if (manifest.users.length || manifest.groups.length || manifest.extraPathGrants.length)
      throw new UserError("A cordon sandbox takes no users, groups or path grants from a manifest; use its policy.");
    for (const [path, entry] of Object.entries(manifest.validatedEntries()))
      await this.materializeEntry({ path, entry, runAs });
    this.state.environment = { ...this.state.environment, ...(await manifest.resolveEnvironment()) };
  }

  close(): Promise<void> {
    return this.sandbox.close();
  }
}

/** The workspace is `cwd`, or else the manifest's root if it has one, or else this process's directory. */
export class CordonSandboxClient implements SandboxClient<CordonClientOptions> {
  readonly backendId = "cordon";
  readonly supportsDefaultOptions = true;

  constructor(private readonly options: CordonClientOptions = {}) {}

  async create(
    args?: SandboxClientCreateArgs<CordonClientOptions> | Manifest,
    manifestOptions?: CordonClientOptions,
  ): Promise<CordonSandboxSession> {
    const { manifest, snapshot, options: given } = normalizeSandboxClientCreateArgs(args, manifestOptions);
    // The runner asks for a local snapshot by default. It would use that only to resume a session.
    if (snapshot && snapshot.type !== "noop" && snapshot.type !== "local")
      throw new UserError("A cordon sandbox keeps no snapshot after its end; use session.sandbox.snapshot().");
    const options = { cwd: manifest.root === DEFAULT_ROOT ? undefined : manifest.root, ...this.options, ...given };
    const session = new CordonSandboxSession(await Sandbox.create(options), manifest, options.timeoutMs);
    try {
      await session.applyManifest(manifest);
    } catch (error) {
      await session.close();
      throw error;
    }
    return session;
  }
}
