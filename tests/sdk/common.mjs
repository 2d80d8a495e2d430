// What the Node tests share. test_sdk.py runs them in a git repository, with a key in ~/.ssh.

import { execFileSync } from "node:child_process";
import { homedir } from "node:os";

export const KEY = `${homedir()}/.ssh/id_ed25519`;
export const BACKEND = ["--backend", process.env.TEST_BACKEND];

export const host = (script) => execFileSync("sh", ["-ec", script], { encoding: "utf8" });
export const sandboxes = () => JSON.parse(host("cordon status --json")).sandboxes;

export async function waitFor(condition) {
  while (!(await condition())) await new Promise((resolve) => setTimeout(resolve, 10));
}
