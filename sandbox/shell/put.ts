import { decodeName, foldersAbove, isSafePath, shellWord } from "../../core/protocol/names.js";
import type { FileWrite } from "../sandbox.js";
import { inShares, printed } from "./words.js";

/** Bash for the workspace's top folder, with the bytes that it reads from standard input. */
export type Step = { script: string; input?: Buffer };

const INLINE_BYTES = 64 * 1024;
const STEP_BYTES = 1024 * 1024;

/** Writes `content` to the place that the word `target` names. */
export const writing = (target: string, content: Buffer): Step =>
  content.length > INLINE_BYTES
    ? { script: `cat >${target}`, input: content }
    : { script: `${printed(content)} >${target}` };

/** The steps that put files in a workspace, with a few processes for any number of small files. */
export function* putSteps(files: readonly FileWrite[]): Generator<Step> {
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

  yield { script: PREPARE };
  for (const folder of parents(files)) yield { script: `survey ${word(folder)}` };
  for (const { path } of deleted) yield { script: `discard ${word(path)}` };
  for (const folder of parents(written)) yield { script: `need ${word(folder)}` };
  for (const { path, file } of written) {
    yield { script: `${file?.entry.mode === "160000" ? "need" : "vacate"} ${word(path)}` };
  }
  yield { script: `each 'rm -rf' "\${doomed[@]}" && each 'mkdir -p' "\${needed[@]}"` };

  for (const { path, file } of written) {
    if (file?.entry.mode === "120000")
      yield { script: `ln -s -- ${shellWord(decodeName(file.content))} ${word(path)}` };
    else if (file && file.entry.mode !== "160000") yield writing(word(path), file.content);
  }
  const executables = written.filter(({ file }) => file?.entry.mode === "100755").map(({ path }) => here(path));
  for (const script of inShares("chmod 755", executables)) yield { script };
  // As in git, a folder goes with its last file.
  for (const script of inShares("rmdir", parents(deleted).reverse().map(here))) {
    yield { script: `${script} 2>/dev/null || :` };
  }
}

/** `solid` holds the folders that are reached through no link. Only what lies directly in one is ever removed. */
const PREPARE = `doomed=() needed=()
unlock() { [[ -r $1 && -w $1 && -x $1 ]] || chmod u+rwx "$1"; }
declare -A solid=([.]=1)
there() { [[ \${solid[\${1%/*}]-} ]] && [[ -e $1 || -L $1 ]]; }
folder() { there "$1" && [[ -d $1 && ! -L $1 ]]; }
survey() { ! folder "$1" || { unlock "$1"; solid[$1]=1; }; }
discard() { if folder "$1"; then rmdir "$1" 2>/dev/null || :; elif there "$1"; then doomed+=("$1"); fi; }
vacate() { ! folder "$1" || chmod -R u+rwx "$1"; ! there "$1" || doomed+=("$1"); }
need() { folder "$1" || { vacate "$1"; needed+=("$1"); }; }
each() { local command=$1; shift; while (($#)); do $command "\${@:1:200}" || return; shift "$(($# < 200 ? $# : 200))"; done; }
unlock .`;
