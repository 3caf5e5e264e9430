// Finding and opening config files. A repository's links and imports cannot bring in the user's other files.

import { execFile, spawnSync } from "node:child_process";
import { type Dirent, existsSync, readdirSync, realpathSync } from "node:fs";
import { basename, dirname, isAbsolute, join, relative, resolve, sep } from "node:path";
import { isSafePath } from "../../core/protocol/names.js";
import { codeOf, UsageError } from "../../core/util/errors.js";
import { isFolder } from "../../core/util/paths.js";
import type { Env } from "../../core/util/places.js";
import { FileError, type Located } from "./read/located.js";
import { parseJson, parseToml, parseYaml } from "./read/parse.js";
import { readText } from "./read/text.js";
import type { Scope } from "./scope.js";
import { HOW_TO_TRUST } from "./trust.js";

const MAX_DEPTH = 8;
const MAX_CHARACTERS = 64 * 1024 * 1024;

/** The path from a folder to something in it. Undefined if it is not in it. */
export function relativeWithin(folder: string, path: string): string | undefined {
  const within = relative(folder, path).split(sep).join("/");
  return within === ".." || within.startsWith("../") || isAbsolute(within) ? undefined : within;
}

/** Relative to the repository, or absolute for the user's own. */
export const displayPath = (scope: Scope, path: string): string =>
  scope.isUser ? path : (relativeWithin(scope.root, path) ?? path);

/** The current folder, then each one above it up to the root. */
export function foldersUp({ root, cwd }: Scope): string[] {
  const names = relativeWithin(root, cwd)?.split("/").filter(Boolean) ?? [];
  return [...names.map((_, up) => join(root, ...names.slice(0, names.length - up))), root];
}

export function listFolder(scope: Scope, folder: string): Dirent[] {
  const known = scope.disk.listings.get(folder);
  if (known) return known;
  let entries: Dirent[] = [];
  try {
    if (existsSync(folder)) entries = readdirSync(folder, { withFileTypes: true });
  } catch (error) {
    const message = `The folder cannot be read (${codeOf(error)}), so it is left out. Check its permissions.`;
    if (codeOf(error) !== "ENOTDIR") scope.warn({ file: displayPath(scope, folder), line: 1 }, message);
  }
  scope.disk.listings.set(folder, entries);
  return entries;
}

/** What exists at a path below a folder, in any letter case. */
export function findPath(scope: Scope, folder: string, path: string): string | undefined {
  let found = folder;
  for (const wanted of path.split("/")) {
    const entries = listFolder(scope, found);
    const lower = wanted.toLowerCase();
    const entry =
      entries.find(({ name }) => name === wanted) ?? entries.find(({ name }) => name.toLowerCase() === lower);
    if (!entry) return undefined;
    found = join(found, entry.name);
  }
  return found;
}

export const findPaths = (scope: Scope, folder: string, paths: string[]): string[] =>
  paths.flatMap((path) => findPath(scope, folder, path) ?? []);

/** What exists at these paths from the current folder and from each one above it, nearest first. */
export const findUpwards = (scope: Scope, paths: string[]): string[] =>
  foldersUp(scope).flatMap((folder) => findPaths(scope, folder, paths));

/** A path as a config file has it: from `folder`, or from `home` after a `~`. */
export const pathFrom = (folder: string, written: string, home: string): string =>
  resolve(
    folder,
    written.replace(/^~(?=\/|$)/, () => home),
  );

/** Files whose names match, shallowest first. With `leaves`, the folders beside a match are not searched. */
export function walk(scope: Scope, top: string, wanted: RegExp, { leaves = false } = {}): string[] {
  const found: string[] = [];
  const seen = new Set<string>();
  const queue = isFolder(top) ? [{ folder: top, depth: 0 }] : [];
  for (const { folder, depth } of queue) {
    const real = realpathSync.native(folder);
    if (seen.has(real)) continue;
    seen.add(real);
    const where = { file: displayPath(scope, folder), line: 1 };
    if (depth > MAX_DEPTH) scope.warn(where, `Folders more than ${MAX_DEPTH} deep are not searched. Move it up.`);
    if (depth > MAX_DEPTH || !mayFollow(scope, folder, real)) continue;

    const entries = listFolder(scope, folder)
      .filter(({ name }) => !name.startsWith(".") && name !== "node_modules")
      .sort((a, b) => (a.name < b.name ? -1 : 1));
    const isSubfolder = (entry: Dirent) =>
      entry.isDirectory() || (entry.isSymbolicLink() && isFolder(join(folder, entry.name)));
    const files = entries.filter((entry) => wanted.test(entry.name) && !isSubfolder(entry));
    for (const { name } of files) found.push(join(folder, name));
    if (leaves && files.length > 0) continue;
    for (const { name } of entries.filter(isSubfolder)) queue.push({ folder: join(folder, name), depth: depth + 1 });
  }
  return found;
}

/** A link that leaves the repository needs trust, which then covers everything beneath it. */
function mayFollow(scope: Scope, path: string, real: string): boolean {
  if (scope.isUser || relativeWithin(scope.root, real) !== undefined) return true;
  const names = relativeWithin(scope.root, path)?.split("/") ?? [];
  const steps = names.map((_, index) => join(scope.root, ...names.slice(0, index + 1)));
  const link = steps.find((step) => relativeWithin(scope.root, realpathSync.native(step)) === undefined) ?? path;
  const target = realpathSync.native(link);
  const further = relativeWithin(target, real) === undefined ? real : target;
  return scope.trust.allows({ file: displayPath(scope, link), line: 1 }, `the link to ${further}`);
}

/** Git's own files and ignored ones, such as `.env`, are never read. Ignored Markdown is, for private instructions. */
function isPrivate({ root, env }: Scope, path: string): boolean {
  return !isSafePath(path) || (!/\.md$/i.test(path) && isIgnored(root, env, path));
}

export interface OpenedFile {
  /** Its name in messages. */
  file: string;
  /** Its name once links are resolved. */
  real: string;
  text: string;
}

interface OpenOptions {
  /** It must be inside the repository, even with trust. */
  confined?: boolean;
  /** Another file refers to it, so it could be any file, a secret one included. */
  imported?: boolean;
}

/** Undefined if there is no such file. Throws `FileError`. */
export function openFile(scope: Scope, path: string, { confined, imported }: OpenOptions = {}): OpenedFile | undefined {
  const file = displayPath(scope, path);
  const refusal = (why: string) => new FileError({ file, line: 1 }, why);
  if (!existsSync(path)) {
    // Ignoring a broken link would silently drop the limits in its target.
    const isListed = listFolder(scope, dirname(path)).some(({ name }) => name === basename(path));
    if (isListed) throw refusal("It is a link to a file that does not exist. Fix or remove it.");
    return undefined;
  }
  const target = realpathSync.native(path);
  const real = scope.isUser ? target : relativeWithin(scope.root, target);
  if (real === undefined) {
    if (confined) throw refusal("It lies outside the repository. Copy it in.");
    if (!mayFollow(scope, path, target)) throw refusal(`It is a link out of the repository. ${HOW_TO_TRUST}`);
  } else if (!scope.isUser && (imported || !hasSameName(real, file)) && isPrivate(scope, real)) {
    throw refusal(`${real} is ignored by git, or is git's own, so Cordon does not read it. Use a committed file.`);
  }
  const text = readText(target, { file });
  scope.disk.characters += text?.length ?? 0;
  if (scope.disk.characters > MAX_CHARACTERS) {
    throw new UsageError(`Agents, skills and rules pass 64 MB in all at ${file}. Remove those that you do not use.`);
  }
  return text === undefined ? undefined : { file, real: real ?? target, text };
}

const hasSameName = (real: string, file: string): boolean =>
  isSafePath(real) && real.split("/").at(-1) === file.split("/").at(-1);

/** A YAML, JSON or TOML file, by its extension. Throws `FileError`. */
export function openData(scope: Scope, path: string | undefined): Located | undefined {
  const opened = path === undefined ? undefined : openFile(scope, path);
  if (!opened) return undefined;
  if (/^\s*```/.test(opened.text)) {
    throw new FileError({ file: opened.file, line: 1 }, "The text is in a Markdown code block. Remove the ``` lines.");
  }
  const parse = /\.toml$/i.test(opened.file) ? parseToml : /\.jsonc?$/i.test(opened.file) ? parseJson : parseYaml;
  return parse(opened.text, opened.file);
}

/** Variables such as `GIT_DIR` would point git at another repository. */
const gitOptions = (root: string, { PATH = process.env.PATH, HOME, XDG_CONFIG_HOME }: Env) => ({
  cwd: root,
  env: { PATH, HOME, XDG_CONFIG_HOME },
  maxBuffer: 64 * 1024 * 1024,
});

/** Files with these names at any depth, committed or not, even if ignored, but none inside an ignored folder. */
export function filesNamed(root: string, env: Env, names: string[]): Promise<string[]> {
  const args = [
    ...["-c", "core.fsmonitor=false", "ls-files", "-z", "--cached", "--others", "--exclude-standard"],
    ...names.map((name) => `--exclude=!${name}`),
    "--",
    ...names.map((name) => `:(glob)**/${name}`),
  ];
  // A failure is ignored here: starting the run reports a repository that git cannot read.
  return new Promise((resolve) =>
    execFile("git", args, gitOptions(root, env), (_, output) => resolve(output.split("\0").filter(Boolean))),
  );
}

/** True as well when git cannot tell. */
export const isIgnored = (root: string, env: Env, path: string): boolean =>
  spawnSync("git", ["-c", "core.fsmonitor=false", "check-ignore", "-q", `./${path}`], gitOptions(root, env)).status !==
  1;
