// Workflow scripts. They are only read here: a worker runs them, in an engine that can reach nothing.

import { basename, resolve } from "node:path";
import { BUILT_IN } from "../../core/protocol/config.js";
import type { Workflow } from "../../core/protocol/workflow.js";
import { UsageError } from "../../core/util/errors.js";
import { packagePath } from "../../core/util/places.js";
import { formatList, oneLine } from "../../core/util/text.js";
import { findPaths, findUpwards, listFolder, openFile, relativeWithin } from "./files.js";
import { orProblem } from "./read/located.js";
import { nearest } from "./read/spelling.js";
import { type Scope, type Scopes, userFolders } from "./scope.js";

type Script = Workflow["scripts"][number];

const META = /^[ \t]*export\s+const\s+meta\b/m;
const EXTENSION = /\.m?js$/i;

function readScript(scope: Scope, path: string): Script | undefined {
  const opened = openFile(scope, path);
  const file = relativeWithin(packagePath("workflows"), path) ? BUILT_IN + basename(path) : opened?.file;
  return opened && { name: basename(path).replace(EXTENSION, ""), file: file ?? path, source: opened.text };
}

/** Other tools keep JavaScript in `workflows/` too, and that has no `meta`. */
function scriptsIn(scope: Scope, folder: string): Script[] {
  return listFolder(scope, folder).flatMap(({ name }) => {
    const script = EXTENSION.test(name) ? orProblem(() => readScript(scope, resolve(folder, name))) : undefined;
    return script && "source" in script && META.test(script.source) ? script : [];
  });
}

/** In order of precedence. */
function allScripts({ repository, user }: Scopes): Script[] {
  const { cordon, claude } = userFolders(user.env);
  const shared = findUpwards(repository, ["workflows", ".claude/workflows"]);
  const own = [cordon, claude].flatMap((folder) => findPaths(user, folder, ["workflows"]));
  return [
    ...shared.flatMap((folder) => scriptsIn(repository, folder)),
    ...[...own, packagePath("workflows")].flatMap((folder) => scriptsIn(user, folder)),
  ];
}

/** Claude Code knows a workflow by the name in its `meta`. */
const statedName = ({ source }: Script): string | undefined =>
  /^[ \t]*export\s+const\s+meta\s*=\s*\{[^{}]*?\bname["']?\s*:\s*["'`]([^"'`\n]+)/m.exec(source)?.[1];

const withStatedNames = (scripts: Script[]): Script[] => [
  ...scripts,
  ...scripts.map((script) => ({ ...script, name: statedName(script) ?? script.name })),
];

/** The main script, and then each whose name stands in quotes in it. */
function withCalled(main: Script, all: Script[]): Script[] {
  const isCalled = (script: Script) =>
    script.name !== main.name &&
    all.find(({ name }) => name === script.name) === script &&
    [...`"'\``].some((quote) => main.source.includes(quote + script.name + quote));
  return [main, ...all.filter(isCalled)];
}

/** What a flag such as `--plan` runs. No repository can replace it. */
export function builtInWorkflow({ user }: Scopes, name: string): Script[] {
  const all = scriptsIn(user, packagePath("workflows"));
  return all.filter((script) => script.name === name).flatMap((main) => withCalled(main, all));
}

export const isWorkflowPath = (chosen: string): boolean => chosen.includes("/") || EXTENSION.test(chosen);

/** `chosen` is a name, or a path from the repository's top. Throws a `UsageError`. */
export function readWorkflow(scopes: Scopes, chosen: string): Script[] {
  const all = withStatedNames(allScripts(scopes));
  return withCalled(isWorkflowPath(chosen) ? scriptAt(scopes, chosen) : scriptNamed(all, chosen), all);
}

function scriptAt({ repository, user }: Scopes, chosen: string): Script {
  const path = resolve(repository.root, chosen);
  const script = readScript(relativeWithin(repository.root, path) === undefined ? user : repository, path);
  if (!script) throw new UsageError(`There is no file ${oneLine(chosen)}. Check the path.`);
  if (META.test(script.source)) return script;
  throw new UsageError(`${script.file} is no workflow. Start it with: export const meta = { name, description };`);
}

function scriptNamed(all: Script[], chosen: string): Script {
  const script = all.find(({ name }) => name === chosen);
  if (script) return script;
  const names = [...new Set(all.map(({ name }) => oneLine(name, 60)))];
  const guess = nearest(chosen, names);
  const cure = guess
    ? `Did you mean ${guess}?`
    : `Choose one of ${formatList(names, 20)}, or add a file to workflows/ that starts with \`export const meta\`.`;
  throw new UsageError(`There is no workflow "${oneLine(chosen, 60)}". ${cure}`);
}
