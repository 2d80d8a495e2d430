import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import test from "node:test";

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

import { BACKEND, host, KEY, sandboxes, waitFor } from "./common.mjs";

async function connect(t, ...options) {
  const client = new Client({ name: "test", version: "1" });
  await client.connect(new StdioClientTransport({ command: "cordon", args: ["mcp", ...BACKEND, ...options] }));
  t.after(() => client.close());
  const call = async (name, args, more) => {
    const { content, isError } = await client.callTool({ name, arguments: args }, undefined, more);
    return [content[0].text, isError];
  };
  return { client, call };
}

test("the tools share one sandbox", async (t) => {
  const { client, call } = await connect(t, "--ephemeral", "--name", "served");
  const { tools } = await client.listTools();
  assert.deepEqual(
    tools.map((tool) => tool.name),
    ["run_command", "read_file", "write_file", "list_files"],
  );
  await client.ping();
  assert.deepEqual(await call("write_file", { path: "new/é", content: "1\n2\n3\n" }), ["written", false]);
  assert.deepEqual(await call("read_file", { path: "new/é" }), ["1\n2\n3\n", false]);
  assert.deepEqual(await call("read_file", { path: "new/é", first_line: 2, lines: 1 }), ["2\n", false]);
  assert.deepEqual(await call("list_files", {}), [".git/\nfile\nnew/\n", false]);
  assert.deepEqual(await call("run_command", { command: "cat - é; echo bad >&2; exit 3", cwd: "new", stdin: "0\n" }), [
    "0\n1\n2\n3\n[stderr]\nbad\n[exit status 3]",
    true,
  ]);
  assert.ok(!existsSync("new"));
  host("cordon apply served 2>&1; test -e new/é");
  await client.close();
  assert.deepEqual(sandboxes(), []);
});

test("the model is told what was refused", async (t) => {
  const { call } = await connect(t);
  const [text, isError] = await call("read_file", { path: KEY });
  assert.ok(isError && text.includes(`[refused by the sandbox] read ${KEY}`) && readFileSync(KEY).length, text);
  assert.match((await call("write_file", { path: `${homedir()}/other`, content: "" }))[0], /allow with --write/);
});

test("calls overlap, end at their time limit, and can be cancelled", async (t) => {
  const { call } = await connect(t);
  const controller = new AbortController();
  const waiting = call("run_command", { command: "echo $$ >pid; sleep 1000" }, { signal: controller.signal });
  await waitFor(async () => /^\d+\n$/.test((await call("read_file", { path: "pid" }))[0]));
  controller.abort();
  await assert.rejects(waiting);
  await waitFor(() => !existsSync(`/proc/${Number(readFileSync("pid"))}`));
  const [text] = await call("run_command", { command: "yes | head -c 200000; sleep 1000", timeout_seconds: 5 });
  assert.ok(text.length < 103000 && text.endsWith("[cut off after 100 KiB]\n[ended at the time limit]"));
});
