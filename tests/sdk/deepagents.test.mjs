import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import test from "node:test";

import { AIMessage } from "@langchain/core/messages";
import { fakeModel } from "@langchain/core/testing";
import { CordonBackend } from "cordon-sandbox/deepagents";
import { createDeepAgent } from "deepagents";

import { BACKEND, host, KEY } from "./common.mjs";

test("a deep agent works in the sandbox", async (t) => {
  const backend = await CordonBackend.create({ ephemeral: true, args: BACKEND });
  t.after(() => backend.close());
  const directory = backend.sandbox.directory;
  const path = `${directory}/src/hello.sh`;
  const steps = [
    ["write_file", { file_path: path, content: "echo helo\n" }, /hello\.sh/],
    ["edit_file", { file_path: path, old_string: "helo", new_string: "hello" }, /hello\.sh/],
    ["read_file", { file_path: path }, /echo hello/],
    ["ls", { path: `${directory}/src` }, /src\/hello\.sh/],
    ["glob", { pattern: "**/*.sh", path: `${directory}/src` }, /hello\.sh/],
    ["grep", { pattern: "hello", path: `${directory}/src` }, /hello\.sh/],
    ["execute", { command: "sh src/hello.sh && git add src && git commit -qm hello" }, /hello\n/],
    ["execute", { command: `cat ${KEY}` }, /No such file.*\n\[refused by the sandbox\] read /],
  ];
  const model = fakeModel();
  for (const [name, args] of steps) model.respondWithTools([{ name, args }]);
  model.respond(new AIMessage("done"));

  const agent = createDeepAgent({ model, backend });
  const { messages } = await agent.invoke({ messages: [{ role: "user", content: "go" }] }, { recursionLimit: 200 });
  const results = messages.filter((message) => message.type === "tool");
  assert.equal(results.length, steps.length);
  steps.forEach(([, , expected], index) => assert.match(results[index].text, expected));
  assert.ok(!existsSync(path) && readFileSync(KEY).length);
  await backend.sandbox.apply();
  assert.equal(host("sh src/hello.sh; git log -1 --format=%s"), "hello\nhello\n");

  const errors = (await backend.downloadFiles(["absent", "/etc", KEY])).map((each) => each.error);
  assert.deepEqual(errors, ["file_not_found", "is_directory", "permission_denied"]);
  assert.equal((await backend.uploadFiles([[".git/hooks/x", new Uint8Array()]]))[0].error, "permission_denied");
});
