// Holds imports, those of types too, to the directions that docs/architecture.md describes:
// the top folders keep to their layers, and neither files nor sibling folders import each other in a circle.
import { readdirSync, readFileSync } from "node:fs";
import { dirname, join, sep } from "node:path";

const mayImport = {
  core: [],
  sandbox: ["core"],
  worker: ["core", "sandbox"],
  orchestrator: ["core", "sandbox"],
  "interfaces/api": ["core", "sandbox", "worker", "orchestrator"],
  interfaces: ["core", "sandbox", "orchestrator", "interfaces/api"],
};

const layerOf = (file) => Object.keys(mayImport).find((layer) => file.startsWith(join(layer, sep)));
const moduleOf = (file) => file.replace(/\.(js|tsx?)$/, "");

const files = JSON.parse(readFileSync("tsconfig.json", "utf8")).include.flatMap((folder) =>
  readdirSync(folder, { recursive: true })
    .filter((name) => /\.tsx?$/.test(name))
    .map((name) => join(folder, name)),
);
const imports = files.flatMap((file) =>
  [...readFileSync(file, "utf8").matchAll(/(?:from|import)\s*\(?\s*"(\.[^"]+\.js)"/g)].map(([, target]) => ({
    from: file,
    to: join(dirname(file), target),
  })),
);

const problems = imports
  .filter(({ from, to }) => ![layerOf(from), ...mayImport[layerOf(from)]].includes(layerOf(to)))
  .map(({ from, to }) => `${from} imports ${to}, but ${layerOf(from)}/ may not import ${layerOf(to) ?? to}.`);

// An import is an edge between the two siblings, files or folders, at which its paths part. Every cycle of files is then
// a cycle of siblings too, so one search finds both kinds.
const edges = new Map();
for (const edge of imports) {
  const ends = [edge.from, edge.to].map((file) => `${moduleOf(file)}.ts`.split(sep));
  const depth = ends[0].findIndex((name, index) => name !== ends[1][index]);
  const [from, to] = ends.map((names) => join(...names.slice(0, depth < 0 ? undefined : depth + 1)));
  edges.set(from, (edges.get(from) ?? new Map()).set(to, edge));
}

const searched = new Set();
function search(node, path) {
  if (path.includes(node)) {
    const cycle = [...path.slice(path.indexOf(node)), node];
    const steps = cycle.slice(1).map((to, index) => edges.get(cycle[index]).get(to));
    problems.push(
      [`Import cycle: ${cycle.join(" → ")}`, ...steps.map(({ from, to }) => `${from} imports ${to}`)].join("\n  "),
    );
  } else if (!searched.has(node)) {
    searched.add(node);
    for (const next of edges.get(node)?.keys() ?? []) search(next, [...path, node]);
  }
}
for (const node of edges.keys()) search(node, []);

for (const problem of problems) console.error(problem);
process.exitCode = problems.length > 0 ? 1 : 0;
