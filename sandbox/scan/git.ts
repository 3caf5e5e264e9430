// Finds changes with git inside the sandbox, for backends whose files the worker cannot see.
import type { Checkout } from "../../core/git/checkout.js";
import { type Entry, sameEntry } from "../../core/protocol/checkpoint.js";
import { decodeLatin1, encodeName, foldersAbove, isSafePath, shellWord } from "../../core/protocol/names.js";
import type { Expected, Keep, ScannedChange, Scanner } from "../sandbox.js";
import { newMark } from "../shell/protocol.js";
import type { ShellPool } from "../shell/shell.js";
import { printCommand, words } from "../shell/words.js";
import { Findings, filesAt, folderOf, isIgnoreFile, MAX_FILE_BYTES } from "./findings.js";

const PATHS_PER_REQUEST = 500;
/** Git takes a folder with a `.git` for another repository and stays out, unless the index has a path in it. */
const PLACEHOLDER_NAME = ".cordon-placeholder";
const PLACEHOLDER: Entry = { mode: "100644", oid: "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391" };

/** Stands in the index for an empty submodule, in whose folder git would not look. */
const emptyFolder = (path: string) => ({ path: `${path}/${PLACEHOLDER_NAME}`, entry: PLACEHOLDER });

/**
 * Keeps an index of its own that mirrors the last checkpoint, so nothing that a task does to its `.git` matters.
 * That index only names candidates: their content is read and compared here.
 */
export class GitScanner implements Scanner {
  readonly #shells: ShellPool;
  readonly #checkout: Checkout;
  readonly #exclude: string;
  readonly #skipped: readonly string[];
  /** Where the index differs from the checkout. */
  #indexed = new Map<string, Entry | null>();
  /** The index's hash after the last scan. If it has another at the next scan, it is rebuilt. */
  #indexHash = "";

  /** `skipped` names carried and prepared paths, which stay ignored whatever becomes of `.gitignore`. */
  constructor(shells: ShellPool, checkout: Checkout, skipped: readonly string[] = []) {
    this.#shells = shells;
    this.#checkout = checkout;
    this.#exclude = printCommand(Buffer.from(checkout.exclude));
    this.#skipped = skipped;
  }

  async scan(expected: Expected, keep?: Keep): Promise<ScannedChange[]> {
    const findings = new Findings(this.#checkout, expected, keep);
    const listed = await this.#candidates(expected);
    const deleted = expected.changed.filter((path) => !expected.entry(path));
    const fresh = listed.filter((path) => isIgnoreFile(path) && !findings.tracksFolder(folderOf(path)));
    const ignored = new Set(await this.#ignoredAmong(fresh));
    // A placeholder is never on disk, so every empty submodule is looked at.
    const submodules = listed.map(folderOf).filter((folder) => findings.isSubmodule(folder));
    const paths = [...new Set([...listed, ...deleted, ...submodules])].filter(
      (path) => isSafePath(path) && !ignored.has(path),
    );
    for (let at = 0; at < paths.length; at += PATHS_PER_REQUEST) {
      await this.#read(paths.slice(at, at + PATHS_PER_REQUEST), findings);
    }
    return findings.changes;
  }

  async #candidates(expected: Expected): Promise<string[]> {
    const wanted = new Map(expected.changed.map((path) => [path, expected.entry(path)]));
    for (;;) {
      const listed = await this.#list(wanted);
      const nested = listed.filter((path) => path.endsWith("/") && !wanted.has(path + PLACEHOLDER_NAME));
      if (nested.length === 0) return listed;
      for (const folder of nested) wanted.set(folder + PLACEHOLDER_NAME, PLACEHOLDER);
    }
  }

  /** Brings the index to `wanted`, and gives the paths that are new or may differ from it. */
  async #list(wanted: Map<string, Entry | null>): Promise<string[]> {
    const entryIn = (index: typeof wanted, path: string) =>
      index.has(path) ? (index.get(path) ?? null) : this.#checkout.entry(path);
    const indexHash = this.#indexHash;
    const paths = new Set([...(indexHash ? this.#indexed.keys() : filesAt(this.#checkout, "")), ...wanted.keys()]);
    const rows = [...paths]
      .filter((path) => !indexHash || !sameEntry(entryIn(this.#indexed, path), entryIn(wanted, path)))
      .map((path) => ({ path, entry: entryIn(wanted, path) }))
      .map(({ path, entry }) => (entry?.mode === "160000" ? emptyFolder(path) : { path, entry }))
      .map(({ path, entry }) => `${entry ? `${entry.mode} ${entry.oid}` : `0 ${"0".repeat(40)}`}\t${path}\0`);
    const skip = this.#skipped.map((path) => `--exclude=/${path.replace(/[\\*?[ ]/g, "\\$&")}`);

    this.#indexHash = "";
    const settings = `index_hash=${shellWord(indexHash)} updates=${rows.length} skip=(${words(skip)})`;
    const input = rows.length > 0 ? Buffer.concat(rows.map(encodeName)) : undefined;
    const script = `${OWN_GIT}\n${settings}\nexclude() { ${this.#exclude}; }\n${LIST}`;
    const listed = namesIn(await this.#shells.inWorkspace(script, { input }));
    const newHash = listed.pop()?.trim();
    if (!newHash && indexHash) return this.#list(wanted);
    if (!newHash) throw new Error("git in the sandbox could not list the workspace's changes.");
    this.#indexHash = newHash;
    this.#indexed = new Map(wanted);
    return listed;
  }

  async #ignoredAmong(paths: string[]): Promise<string[]> {
    if (paths.length === 0) return [];
    const input = Buffer.concat(paths.map((path) => encodeName(`./${path}\0`)));
    return namesIn(await this.#shells.inWorkspace(`${OWN_GIT}\n${CHECK_IGNORE}`, { input })).map((path) =>
      path.slice(2),
    );
  }

  async #read(paths: string[], findings: Findings): Promise<void> {
    const mark = newMark();
    const requests = paths.map((path) => `send ${words([path, ...foldersAbove(path)].map((each) => `./${each}`))}`);
    const script = [
      OWN_GIT,
      `mark='${mark}' limit=${MAX_FILE_BYTES} room=${findings.bytesLeft}`,
      SEND,
      ...requests,
    ].join("\n");
    const chunks: Buffer[] = [];
    await this.#shells.inWorkspace(script, { sink: (chunk) => chunks.push(chunk) });
    let reply = Buffer.concat(chunks);
    for (const path of paths) {
      const end = reply.indexOf(mark);
      if (end < 1) throw new Error(`The sandbox did not send ${path}.`);
      const [content, kind] = [reply.subarray(0, end - 1), reply.toString("latin1", end - 1, end)];
      reply = reply.subarray(end + mark.length);
      if (kind === "!" || content.length > MAX_FILE_BYTES) findings.tooLarge(path);
      else if (kind === "f" || kind === "x") findings.file(path, kind === "x" ? "100755" : "100644", content);
      else if (kind === "l") findings.file(path, "120000", content);
      else if (kind !== "d" || !findings.isSubmodule(path)) findings.absent(path);
    }
  }
}

const namesIn = (reply: Buffer): string[] => reply.toString("latin1").split("\0").map(decodeLatin1);

/** Git on the scanner's own repository, ignoring every config file that a task could write. */
const OWN_GIT = `export GIT_DIR=/tmp/.cordon-scan GIT_WORK_TREE=$PWD GIT_CONFIG_NOSYSTEM=1 HOME=/nonexistent LC_ALL=C
unset XDG_CONFIG_HOME`;

/**
 * Reads index rows. Prints the candidates, a NUL after each, and then the index's new hash. It prints no hash if the
 * index was tampered with.
 * Every `.gitignore` is listed, so that none can hide itself.
 */
const LIST = `if [[ ! $index_hash ]]; then
  rm -rf "$GIT_DIR" && mkdir -p "$GIT_DIR"/{objects,refs,info} && echo 'ref: refs/heads/main' >"$GIT_DIR/HEAD" || exit
fi
{
  printf '[core]\\nprotectNTFS = false\\n' >"$GIT_DIR/config" &&
  echo '* -text -filter -ident -working-tree-encoding' >"$GIT_DIR/info/attributes" &&
  exclude >"$GIT_DIR/info/exclude"
} || exit 0
[[ ! $index_hash || $(git hash-object --no-filters "$GIT_DIR/index") == "$index_hash" ]] || exit 0
if [[ ! $index_hash ]] || ((updates)); then git update-index --force-write-index -z --index-info 2>&1 || exit; fi
list() {
  git update-index -q --ignore-submodules --refresh >/dev/null
  git diff-files -z --name-only --ignore-submodules=dirty &&
  git ls-files -z --others --exclude-standard '--exclude=!.gitignore' "\${skip[@]}"
}
# Git only warns of a folder that it may not enter.
{ warnings=$(list 2>&1 >&3); } 3>&1 || [[ $warnings == *'Permission denied'* ]] || exit 0
if [[ $warnings == *'Permission denied'* ]]; then
  chmod -R u+rX .
  list || exit 0
fi
git hash-object --no-filters "$GIT_DIR/index"`;

const CHECK_IGNORE = "git check-ignore --no-index -z --stdin || (($? == 1))";

/**
 * `send PATH [FOLDER-ABOVE...]` prints the content, a letter for the kind, and the mark. Small text needs no process.
 * Git compares a link with its stored target, so that is stored.
 */
const SEND = `print_content() {
  local folder text size
  kind=-
  for folder in "\${@:2}"; do [[ -d $folder && ! -L $folder ]] || return; done
  if [[ -L $1 ]]; then
    text=$(readlink -- "$1" && printf x) || return
    kind=l text=\${text%$'\\n'x}
    printf %s "$text"
    printf %s "$text" | git hash-object -w --stdin >/dev/null
  elif [[ -d $1 ]]; then kind=d
  elif [[ -f $1 ]]; then
    [[ -r $1 ]] || chmod u+r "$1"
    if [[ -x $1 ]]; then kind=x; else kind=f; fi
    text=
    if ! IFS= read -r -d '' -n 65536 text <"$1"; then printf %s "$text"
    elif size=$(stat -c %s -- "$1"); ((size > limit || size > room)); then kind=!
    else head -c "$((limit + 1))" -- "$1"; ((room -= size))
    fi
  fi
}
send() { print_content "$@"; printf %s "$kind$mark"; }`;
