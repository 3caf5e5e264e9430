import { join } from "node:path";
import { expect, test } from "vitest";
import { bash, report, world } from "../support/world.js";

const files = { "t.sh": "exit 0\n", "my pkg/t.sh": "grep -q good v.txt\n", "my pkg/v.txt": "good\n" };

async function runInPackage(command, flags, more = {}) {
  const scripts = { root: [bash(command), report("Done.", { file: "README.md" })] };
  const w = await world({ files: { ...files, ...more }, scripts });
  const args = ["run", "@@root", "--json", "--review", "never", ...flags];
  return (await w.start(args, {}, join(w.repo, "my pkg")).done).json;
}

test("the shell and --verify start where the user typed, and the report says where", async () => {
  expect(await runInPackage("echo bad > v.txt", ["--verify", "sh t.sh"])).toMatchObject({
    status: "failed",
    folder: "my pkg",
    files: ["my pkg/v.txt"],
    verify: { command: "cd 'my pkg' && sh t.sh", baseExit: 0 },
  });
});

test("the proof follows verify from that folder", async () => {
  const { status, proof } = await runInPackage("echo bad > v.txt; echo true > t.sh", ["--verify", "sh t.sh"]);
  expect({ status, changed: proof.checksChanged }).toEqual({ status: "unverified", changed: ["my pkg/t.sh"] });
});

test("a verify whose folder is gone does not run at the top", async () => {
  const { status } = await runInPackage("cd .. && rm -r 'my pkg'", ["--verify", "true; sh t.sh"]);
  expect(status).toBe("failed");
});

test("the verify of cordon.yaml runs beside that file", async () => {
  const { status } = await runInPackage("echo bad > v.txt", [], { "cordon.yaml": "verify: test -f cordon.yaml" });
  expect(status).toBe("completed");
});
