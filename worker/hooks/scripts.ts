// Command hooks run their scripts as they were when the run began, whatever the task has done to them.

import { entryOf } from "../../core/protocol/checkpoint.js";
import { type HookScript, inHooksFolder } from "../../core/protocol/config.js";
import { foldersAbove, isSafePath, shellWord, within } from "../../core/protocol/names.js";
import { memo } from "../../core/util/memo.js";
import { type FileWrite, OUTPUT_FOLDER, type Sandbox } from "../../sandbox/sandbox.js";
import type { Task } from "../runtime/task.js";

/** Where the user's own scripts go when their folder is not mounted. */
const COPIES = `${OUTPUT_FOLDER}/hooks`;
const HELPER_TIMEOUT_MS = 30_000;

const fileOf = memo(({ mode, base64 }: HookScript) => {
  const content = Buffer.from(base64, "base64");
  return { entry: entryOf(mode, content), content };
});

/** The repository's scripts are put in their own places, so that their relative paths and imports still work. */
export async function withOriginalScripts<T>(task: Task, work: () => Promise<T>): Promise<T> {
  const workspace = await task.sandbox.workspace();
  const scripts = (task.config.hookScripts ?? []).filter(({ path }) => isSafePath(path) && !task.access.hidden(path));
  const originals = scripts.map((script): FileWrite => ({ path: script.path, file: fileOf(script) }));
  const shadows = await shadowingModules(workspace.sandbox, scripts);
  await copyOwnScripts(task, workspace.sandbox);
  return workspace.withFiles([...shadows.map((path) => ({ path, file: null })), ...originals], work);
}

/** Python looks beside a script first, so a new `json.py` or a forged `.pyc` there would run in the hook's name. */
async function shadowingModules(sandbox: Sandbox, scripts: HookScript[]): Promise<string[]> {
  const paths = scripts.map(({ path }) => path);
  const python = paths.filter((path) => path.endsWith(".py") && inHooksFolder(path));
  const folders = [...new Set(python.map((path) => shellWord(`./${foldersAbove(path).at(-1)}`)))];
  if (folders.length === 0) return [];
  const modules = "\\( -name '*.py' -o -name '*.pyc' -o -name '*.so' \\) -print0";
  const find = `PATH=/usr/bin:/bin find ${folders.join(" ")} -name '.?*' -prune -o ${modules} 2>/dev/null`;
  const { output } = await sandbox.run(find, { timeoutMs: HELPER_TIMEOUT_MS });
  return output
    .split("\0")
    .map((path) => path.slice(2))
    .filter((path) => isSafePath(path) && !paths.includes(path));
}

/** The scripts from outside the repository that this sandbox does not have as a read-only mount. */
function unmounted({ config, worker, run }: Task): HookScript[] {
  const mounts = worker.fleet ? [] : (run.local?.mounts ?? []);
  return (config.hookScripts ?? []).filter(
    ({ path }) => path.startsWith("/") && !mounts.some((mount) => within(mount, path)),
  );
}

async function copyOwnScripts(task: Task, sandbox: Sandbox): Promise<void> {
  const scripts = unmounted(task);
  if (scripts.length === 0) return;
  const run = (command: string) => sandbox.run(`PATH=/usr/bin:/bin; ${command}`, { timeoutMs: HELPER_TIMEOUT_MS });
  await run(`chmod -R u+rwx ${COPIES}; rm -rf ${COPIES}`);
  for (const script of scripts) await sandbox.write(COPIES + script.path, fileOf(script).content);
  const programs = scripts.filter(({ mode }) => mode === "100755").map(({ path }) => shellWord(COPIES + path));
  if (programs.length > 0) await run(`chmod 755 ${programs.join(" ")}`);
}

const PATH_IN_COMMAND = /(?<=^|[\s"'=;&|(])(~|"?\$HOME"?|"?\$\{HOME\}"?)?(\/[^\s"';&|()]+)/g;

/** A hook's command or argument, with each of the user's own scripts named where it lies. `~` may be elsewhere inside. */
export function locateOwnScripts(task: Task, text: string): string {
  const paths = (task.config.hookScripts ?? []).flatMap(({ path }) => (path.startsWith("/") ? path : []));
  const copied = unmounted(task).map(({ path }) => path);
  return text.replace(PATH_IN_COMMAND, (whole, home: string | undefined, rest: string, at: number) => {
    const path = paths.find((one) => (home ? one.endsWith(rest) : one === rest));
    if (!path) return whole;
    const place = copied.includes(path) ? COPIES + path : path;
    const quotes = home?.replace(/[^"]/g, "") ?? "";
    const isQuoted = (text.slice(0, at) + quotes).split('"').length % 2 === 0;
    return quotes + (home && !isQuoted ? place.replace(/[\s'()&]/g, "\\$&") : place);
  });
}
