import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import test from "node:test";

import { ConflictError, CordonError, Sandbox } from "cordon-sandbox";

import { BACKEND, host, KEY, sandboxes, waitFor } from "./common.mjs";

async function create(t, options = {}) {
  const sandbox = await Sandbox.create({ args: BACKEND, ...options });
  t.after(() => sandbox.close());
  return sandbox;
}

test("output is streamed while commands overlap", async (t) => {
  const sandbox = await create(t, { env: { A: "a" } });
  const result = await sandbox.exec('cat; until [ -e "$TMPDIR/go" ]; do sleep 0.01; done; echo $A$B >&2; exit 3', {
    input: "in",
    env: { B: "b" },
    onStdout: () => sandbox.exec('touch "$TMPDIR/go"'),
  });
  assert.deepEqual([result.status, result.stdout, result.stderr, result.timedOut], [3, "in", "ab\n", false]);
  const large = await sandbox.exec(["seq", "99999"], { maxOutput: 4, cwd: "/" });
  assert.deepEqual([large.stdout, large.truncated], ["1\n2\n", true]);
});

test("a time limit and an abort end one command", async (t) => {
  const sandbox = await create(t);
  const late = await sandbox.exec("sleep 1000", { timeoutMs: 50 });
  assert.deepEqual([late.status, late.timedOut], [124, true]);
  const controller = new AbortController();
  let pid;
  const onStdout = (chunk) => {
    pid = Number(chunk);
    controller.abort();
  };
  await assert.rejects(sandbox.exec("echo $$; sleep 1000", { signal: controller.signal, onStdout }), {
    name: "AbortError",
  });
  await waitFor(() => !existsSync(`/proc/${pid}`));
  assert.equal((await sandbox.exec("exit 125")).status, 125);
});

test("files, refusals and a remedy", async (t) => {
  const sandbox = await create(t);
  const bytes = randomBytes(1 << 20);
  await sandbox.writeFile("-new dir/$(file)", bytes);
  assert.ok(bytes.equals(await sandbox.readFile("-new dir/$(file)")));
  await assert.rejects(sandbox.readFile("absent"), { code: "ENOENT", refusals: [] });
  await assert.rejects(sandbox.readFile("/etc"), { code: "EISDIR" });
  await assert.rejects(sandbox.readFile("/dev/zero", 10), { code: "EFBIG" });
  const denied = await sandbox.readFile(KEY).catch((error) => error);
  assert.deepEqual([denied.code, denied.refusals[0].path, denied.refusals[0].remedy], ["EACCES", KEY, undefined]);
  assert.ok(readFileSync(KEY).length);
  const refused = await sandbox.writeFile(`${homedir()}/notes`, "text").catch((error) => error);
  await sandbox.grant(refused.refusals[0].remedy.arguments);
  await sandbox.writeFile(`${homedir()}/notes`, "text");
});

test("diff, snapshots, apply and a conflict", async (t) => {
  const [first, second] = [await create(t, { ephemeral: true }), await create(t, { ephemeral: true })];
  await first.exec("echo first >file; git commit -qam first");
  const snapshot = await first.snapshot();
  await first.writeFile("dropped", "");
  await first.restore(snapshot);
  await second.writeFile("file", "second\n");
  assert.match(await first.diff(), /^\+first$/m);
  assert.deepEqual((await first.changes()).files, [{ path: "file", change: "modified", conflict: false }]);
  assert.equal((await first.apply()).commits[0].subject, "first");
  const error = await second.apply().catch((thrown) => thrown);
  assert.ok(error instanceof ConflictError);
  assert.deepEqual([error.conflicts, host("cat file")], [["file"], "first\n"]);
  await second.apply({ paths: ["file"], force: true });
  assert.equal(host("cat file"), "second\n");
});

test("closing warns of a new repository", async (t) => {
  const sandbox = await create(t);
  const warned = once(process, "warning");
  await sandbox.exec("git init -q made");
  await sandbox.close();
  assert.match((await warned)[0].message, /made the repository/);
  host("rm -rf made");
});

test("failures of cordon are errors", async (t) => {
  await assert.rejects(Sandbox.create({ policies: ["absent"] }), /absent/);
  await assert.rejects(Sandbox.create({ program: "/absent" }), CordonError);
  const sandbox = await create(t, { name: "named" });
  await assert.rejects(sandbox.diff(), /not ephemeral/);
  await (await Sandbox.attach("named")).close();
  await assert.rejects(sandbox.exec("true"), /there is no sandbox/);
});

test("a sandbox ends with the process that made it", async () => {
  const script = `import("${import.meta.resolve("cordon-sandbox")}").then((m) => m.Sandbox.create())`;
  assert.match(host(`node -e '${script}.then((sandbox) => console.log(sandbox.id))'`), /^[0-9a-f]{6}\n$/);
  await waitFor(() => sandboxes().length === 0);
});
