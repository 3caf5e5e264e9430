// Holds the folders under src/ to the import directions that docs/architecture.md describes.
import { readdirSync, readFileSync } from "node:fs";
import { dirname, join, relative, sep } from "node:path";

const shared = ["core", "config", "store", "sandbox"];
const mayImport = {
  core: [],
  config: ["core"],
  store: ["core"],
  sandbox: ["core"],
  worker: shared,
  orchestrator: shared,
  library: [...shared, "worker", "orchestrator"],
  cli: [...shared, "worker", "orchestrator", "library"],
};

const folderOf = (file) => relative("src", file).split(sep)[0];
const problems = [];

for (const name of readdirSync("src", { recursive: true }).filter((name) => /\.tsx?$/.test(name))) {
  const file = join("src", name);
  const from = folderOf(file);
  if (!mayImport[from]) {
    problems.push(`${file}: belongs in one of ${Object.keys(mayImport).join(", ")}`);
    continue;
  }
  for (const [, target] of readFileSync(file, "utf8").matchAll(/(?:from|import)\s*\(?\s*"(\.[^"]+\.js)"/g)) {
    const to = folderOf(join(dirname(file), target));
    if (to !== from && !mayImport[from].includes(to)) problems.push(`${file}: ${from}/ may not import ${to}/`);
  }
}

for (const problem of problems) console.error(problem);
process.exitCode = problems.length > 0 ? 1 : 0;
