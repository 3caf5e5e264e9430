import { spawnSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { makeFolder, removeFolder } from "./folder.js";

function lint(files) {
  const cwd = makeFolder();
  onTestFinished(() => removeFolder(cwd));
  const include = [...new Set(Object.keys(files).map((path) => path.split("/")[0]))];
  for (const [path, text] of Object.entries({ ...files, "tsconfig.json": JSON.stringify({ include }) })) {
    mkdirSync(dirname(join(cwd, path)), { recursive: true });
    writeFileSync(join(cwd, path), text);
  }
  const { status, stderr } = spawnSync(process.execPath, [resolve("scripts/check-imports.mjs")], { cwd });
  return `${status} ${stderr}`;
}
const uses = (path) => `import type { T } from "${path}.js";`;

test.each([
  ["imports that run one way", { "core/a.ts": "", "worker/b.ts": uses("../core/a") }, /^0 $/],
  ["a cycle of type imports", { "core/a.ts": uses("./b"), "core/b.ts": uses("./a") }, /^1 Import cycle/],
  [
    "two folders that import each other",
    { "core/x/a.ts": uses("../y/b"), "core/y/b.ts": "", "core/y/c.ts": uses("../x/d"), "core/x/d.ts": "" },
    /^1 Import cycle: core.x → core.y → core.x/,
  ],
  ["a worker that imports the orchestrator", { "worker/a.ts": uses("../orchestrator/b") }, /^1 .* may not import/],
])("the lint on %s", (_, files, result) => expect(lint(files)).toMatch(result));
