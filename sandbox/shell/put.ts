// Writes and deletes workspace files from inside the sandbox, without following a link that the task made.
import { decodeName, foldersAbove, isSafePath, shellWord } from "../../core/protocol/names.js";
import type { FileWrite } from "../sandbox.js";
import type { ShellPool } from "./shell.js";
import { inBatches, printCommand } from "./words.js";

/** Bash for the workspace's top folder, with the bytes that it reads from standard input. */
type Step = { script: string; input?: Buffer };

const INLINE_BYTES = 64 * 1024;
const STEP_BYTES = 1024 * 1024;

/** Writes `content` to the place that the word `target` names. */
export const writeStep = (target: string, content: Buffer): Step =>
  content.length > INLINE_BYTES
    ? { script: `cat >${target}`, input: content }
    : { script: `${printCommand(content)} >${target}` };

export async function putFiles(shells: ShellPool, files: readonly FileWrite[]): Promise<void> {
  if (files.length === 0) return;
  for (const { script, input } of putSteps(files)) await shells.inWorkspace(`exec 2>&1\n${script}`, { input });
}

/** Joins the commands into few requests, so that any number of small files takes only a few processes. */
function* putSteps(files: readonly FileWrite[]): Generator<Step> {
  const unsafe = files.find(({ path }) => !isSafePath(path));
  if (unsafe) throw new Error(`${unsafe.path} is not a path inside the workspace.`);
  let script = "";
  for (const step of commands(files)) {
    if (script && (step.input || script.length > STEP_BYTES)) {
      yield { script };
      script = "";
    }
    if (step.input) yield step;
    else script += `${step.script} || exit\n`;
  }
  if (script) yield { script };
}

function* commands(files: readonly FileWrite[]): Generator<Step> {
  const here = (path: string) => `./${path}`;
  const word = (path: string) => shellWord(here(path));
  const parents = (some: readonly FileWrite[]) => [...new Set(some.flatMap(({ path }) => foldersAbove(path)))].sort();
  const written = files.filter(({ file }) => file);
  const deleted = files.filter(({ file }) => !file);

  yield { script: FUNCTIONS };
  for (const folder of parents(files)) yield { script: `visit_folder ${word(folder)}` };
  for (const { path } of deleted) yield { script: `plan_delete ${word(path)}` };
  for (const folder of parents(written)) yield { script: `plan_folder ${word(folder)}` };
  for (const { path, file } of written) {
    yield { script: `${file?.entry.mode === "160000" ? "plan_folder" : "plan_replace"} ${word(path)}` };
  }
  yield { script: `in_batches 'rm -rf' "\${to_remove[@]}" && in_batches 'mkdir -p' "\${to_create[@]}"` };

  for (const { path, file } of written) {
    if (file?.entry.mode === "120000")
      yield { script: `ln -s -- ${shellWord(decodeName(file.content))} ${word(path)}` };
    else if (file && file.entry.mode !== "160000") yield writeStep(word(path), file.content);
  }
  const executables = written.filter(({ file }) => file?.entry.mode === "100755").map(({ path }) => here(path));
  for (const script of inBatches("chmod 755", executables)) yield { script };
  // As in git, a folder is removed with its last file.
  for (const script of inBatches("rmdir", parents(deleted).reverse().map(here))) {
    yield { script: `${script} 2>/dev/null || :` };
  }
}

/**
 * The `plan_` functions fill `to_remove` and `to_create`, which are then handled together. `real_folders` holds the
 * folders that are reached through no link. Only what lies directly in one is ever removed.
 */
const FUNCTIONS = `to_remove=() to_create=()
unlock() { [[ -r $1 && -w $1 && -x $1 ]] || chmod u+rwx "$1"; }
declare -A real_folders=([.]=1)
exists() { [[ \${real_folders[\${1%/*}]-} ]] && [[ -e $1 || -L $1 ]]; }
is_folder() { exists "$1" && [[ -d $1 && ! -L $1 ]]; }
visit_folder() { ! is_folder "$1" || { unlock "$1"; real_folders[$1]=1; }; }
plan_delete() { if is_folder "$1"; then rmdir "$1" 2>/dev/null || :; elif exists "$1"; then to_remove+=("$1"); fi; }
plan_replace() { ! is_folder "$1" || chmod -R u+rwx "$1"; ! exists "$1" || to_remove+=("$1"); }
plan_folder() { is_folder "$1" || { plan_replace "$1"; to_create+=("$1"); }; }
in_batches() { local command=$1; shift; while (($#)); do $command "\${@:1:200}" || return; shift "$(($# < 200 ? $# : 200))"; done; }
unlock .`;
