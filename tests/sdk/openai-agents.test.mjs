import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import test from "node:test";

import { run, setTracingDisabled } from "@openai/agents";
import { filesystem, Manifest, SandboxAgent, shell } from "@openai/agents/sandbox";
import { assistantMessage, functionCall, ScriptedModel } from "@openai/agents/testing";
import { CordonSandboxClient } from "cordon-sandbox/openai-agents";

import { BACKEND, host, KEY, sandboxes } from "./common.mjs";

setTracingDisabled(true);

function toolCall(name, args, callId) {
  if (name === "apply_patch") return { type: "apply_patch_call", callId, status: "completed", operation: args };
  return functionCall(name, args, { callId });
}

/** Each step is a tool, its arguments, and what its result must match. */
async function play(steps, sandbox, defaultManifest) {
  const calls = steps.map(([name, args], index) => [toolCall(name, args, `call-${index}`)]);
  const model = new ScriptedModel([...calls, [assistantMessage("done")]]);
  const agent = new SandboxAgent({ name: "test", model, defaultManifest, capabilities: [filesystem(), shell()] });
  const result = await run(agent, "go", { sandbox, maxTurns: 20 });
  const outputs = result.newItems.filter((item) => item.type === "tool_call_output_item");
  assert.deepEqual([result.finalOutput, outputs.length], ["done", steps.length]);
  steps.forEach(([, , expected], index) => assert.match(JSON.stringify(outputs[index].output), expected));
}

test("the runner makes a sandbox from the manifest, and ends it", async () => {
  const manifest = new Manifest({
    entries: {
      "task.md": { type: "file", content: "the task\n" },
      bin: { type: "dir", children: { tool: { type: "file", content: "echo $WORD", permissions: 0o755 } } },
      copy: { type: "local_file", src: "file" },
      "dot.png": { type: "file", content: Buffer.from("\x89PNG\r\n\x1a\n", "latin1") },
    },
    environment: { WORD: "given" },
  });
  const steps = [
    ["exec_command", { cmd: "cat task.md; cmp file copy; ./bin/tool" }, /code 0.*the task\\ngiven/],
    ["exec_command", { cmd: "ls; exit 3", workdir: "/workspace/bin" }, /code 3.*tool/],
    ["exec_command", { cmd: `cat ${KEY}` }, /No such file.*refused by the sandbox/],
    ["view_image", { path: "dot.png" }, /image\/png/],
  ];
  await play(steps, { client: new CordonSandboxClient({ ephemeral: true, args: BACKEND }) }, manifest);
  assert.ok(!existsSync("task.md") && readFileSync(KEY).length);
  assert.deepEqual(sandboxes(), []);
});

test("a session's edits can be applied after the run", async (t) => {
  const session = await new CordonSandboxClient({ ephemeral: true, args: BACKEND }).create();
  t.after(() => session.close());
  const steps = [
    ["apply_patch", { type: "create_file", path: "src/a.txt", diff: "+one\n+two" }, /.*/],
    ["apply_patch", { type: "update_file", path: "src/a.txt", moveTo: "src/b.txt", diff: "@@\n one\n-two\n+2" }, /.*/],
    ["apply_patch", { type: "delete_file", path: "file" }, /.*/],
    ["apply_patch", { type: "create_file", path: ".git/hooks/pre-commit", diff: "+evil" }, /refused by the sandbox/],
  ];
  await play(steps, { session });
  assert.deepEqual(await session.listDir({ path: "src" }), [{ name: "b.txt", path: "src/b.txt", type: "file" }]);
  await session.sandbox.apply();
  assert.equal(host("git status --short; cat src/*"), " D file\n?? src/\none\n2");
});

test("what a sandbox cannot give is an error", async () => {
  const manifest = new Manifest({ entries: { repo: { type: "git_repo", repo: "acme/app" } } });
  await assert.rejects(new CordonSandboxClient({ args: BACKEND }).create(manifest), /git_repo/);
  assert.deepEqual(sandboxes(), []);
});
