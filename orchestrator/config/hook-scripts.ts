// Copies the scripts that command hooks run, so that no task can change them and any worker has them.

import { lstatSync, readFileSync, readlinkSync, realpathSync, statSync } from "node:fs";
import { basename, dirname, extname, join, relative, resolve } from "node:path";
import { type Hook, type HookScript, inHooksFolder } from "../../core/protocol/config.js";
import { foldersAbove, isSafePath, shellWord, within } from "../../core/protocol/names.js";
import { codeOf } from "../../core/util/errors.js";
import { attempt } from "../../core/util/paths.js";
import { userHome } from "../../core/util/places.js";
import { isIgnored, listFolder, relativeWithin, walk } from "./files.js";
import { type Scope, userFolders } from "./scope.js";
import { REPOSITORY_TOP, scriptsIn } from "./script-words.js";
import { realOrSame } from "./state.js";

const MOST = { bytes: 4 * 1024 * 1024, files: 500 };

/** Ignored files here are copied without trust. Any other could be where the user keeps secrets. */
const OWN_FOLDERS = /(^|\/)\.(claude|codex)\/hooks(\/[^./][^/]*)+$/;
const NOT_CODE = /\.(log|jsonl|pyc|md)$/i;
const CODE = /\.([cm]?[jt]s|py|(ba|z)?sh|rb|pl|php)$/;

/** `carried` names the dependency folders, whose programs are no scripts of the project. */
export function readHookScripts(scope: Scope, hooks: Hook[], carried: string[]): HookScript[] {
  const scripts = new Map<string, HookScript>();
  let bytes = 0;
  for (const hook of hooks) {
    const where = { file: hook.from, line: 1 };
    for (const file of filesOf(scope, hook, carried)) {
      const path = relativeWithin(scope.root, file) ?? file;
      if (scripts.has(path) || !mayCopy(scope, hook, path)) continue;
      const leftOut = (why: string) =>
        scope.warn(
          where,
          `A hook uses ${path}, which ${why}, so it is not kept as it is now and a task may change it.`,
        );
      try {
        const stat = within(scope.root, file) ? lstatSync(file) : statSync(file);
        if (bytes + stat.size > MOST.bytes || scripts.size === MOST.files) {
          leftOut(`takes hook scripts past 4 MB or ${MOST.files} files`);
          break;
        }
        const content = stat.isSymbolicLink() ? readlinkSync(file, "buffer") : readFileSync(file);
        const mode = stat.isSymbolicLink() ? "120000" : stat.mode & 0o100 ? "100755" : "100644";
        scripts.set(path, { path, mode, base64: content.toString("base64") });
        bytes += stat.size;
      } catch (error) {
        leftOut(`cannot be read (${codeOf(error)})`);
      }
    }
  }
  return [...scripts.values()];
}

/** A repository's hook brings in nothing from outside it, and an ignored file elsewhere only with trust. */
function mayCopy({ root, env, trust }: Scope, { from }: Hook, path: string): boolean {
  if (path.startsWith("/")) return Object.values(userFolders(env)).some((folder) => within(folder, from));
  if (!isSafePath(path)) return false;
  if (OWN_FOLDERS.test(path) || !isIgnored(root, env, path)) return true;
  return trust.allows({ file: from, line: 1 }, `the ignored hook script ${path}`);
}

/** The scripts that a hook runs, their helpers, and the links that lead to them. */
function filesOf(scope: Scope, { handler, folder = "." }: Hook, carried: string[]): Set<string> {
  if (handler.type !== "command") return new Set();
  const line = handler.args ? [handler.command, ...handler.args].map(shellWord).join(" ") : handler.command;
  const start = join(scope.root, folder);
  const named = scriptsIn(line).map((word) =>
    resolve(
      start,
      word.replace(/^(~|\$HOME|\$\{HOME\})(?=\/)/, () => userHome(scope.env)).replace(REPOSITORY_TOP, () => scope.root),
    ),
  );
  const isDependency = (file: string) =>
    relativeWithin(scope.root, file)
      ?.split("/")
      .some((name) => carried.includes(name));
  const isNear = (file: string) => [scope.root, userHome(scope.env)].some((top) => within(top, file));
  const scripts = new Set(
    named.filter((file) => isFile(file) && !isDependency(file) && (isNear(file) || inHooksFolder(file))),
  );
  for (const script of scripts) for (const helper of helpersOf(scope, script)) scripts.add(helper);
  return new Set([...scripts].flatMap((file) => withLinks(scope, file)));
}

const isFile = (path: string): boolean => attempt(() => statSync(path).isFile()) ?? false;

/** Empty for a file that is too large or unreadable. Copying it gives the warning. */
const textIn = (file: string): string =>
  attempt(() => (statSync(file).size > MOST.bytes ? "" : readFileSync(file, "latin1"))) ?? "";

/** All of a folder named `hooks`. Elsewhere, the code beside a script that it imports or sources by name. */
function helpersOf(scope: Scope, script: string): string[] {
  const shown = relativeWithin(scope.root, script) ?? script;
  const top = foldersAbove(shown).findLast((folder) => basename(folder) === "hooks");
  if (top)
    return walk({ ...scope, isUser: !within(scope.root, script) }, resolve(scope.root, top), /./).filter(
      (file) => !NOT_CODE.test(file) && isFile(file),
    );
  const lines = textIn(script).split("\n");
  const loads = lines.filter((line) => /\b(source|import|require|from)\b|^\s*\. /.test(line));
  const words = new Set(loads.join(" ").match(/[\w-]+/g));
  return listFolder(scope, dirname(script))
    .filter(({ name }) => CODE.test(name) && words.has(basename(name, extname(name))))
    .map(({ name }) => join(dirname(script), name))
    .filter(isFile);
}

/** In the repository, a file is kept where it really is, with each link on the way, since a task could redirect one. */
function withLinks({ root }: Scope, file: string): string[] {
  if (!within(root, file)) return [file];
  const steps = [...foldersAbove(relative(root, file)), relative(root, file)].map((path) => join(root, path));
  const links = steps.filter((step) => lstatSync(step).isSymbolicLink());
  const places = [...links.map((link) => join(realOrSame(dirname(link)), basename(link))), realpathSync.native(file)];
  return places.filter((place) => within(root, place));
}
