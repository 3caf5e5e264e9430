// Instruction files and what they import, in the order in which an agent reads them.

import { dirname, join, resolve } from "node:path";
import { covers, literalGlob } from "../../core/policy/glob.js";
import type { Rule } from "../../core/protocol/config.js";
import { isFolder } from "../../core/util/paths.js";
import { userHome } from "../../core/util/places.js";
import { findPath, findPaths, foldersUp, type OpenedFile, openFile, pathFrom, relativeWithin, walk } from "./files.js";
import { checkGlob } from "./permissions/paths.js";
import { readFrontmatter } from "./read/frontmatter.js";
import { type Located, type Position, problemOf } from "./read/located.js";
import { Anything, looseMap, TextList } from "./read/validate.js";
import { type Scope, type Scopes, userFolders } from "./scope.js";
import type { Source } from "./sources/source.js";

const MAX_HOPS = 4;
const MAX_IMPORTS = 200;

interface ImportChain {
  by?: string;
  hops: number;
}

const Fields = looseMap({ paths: TextList.optional(), description: Anything });

/** Each file once, with every path that brings it in. */
class Rules {
  private readonly byFile = new Map<string, Rule>();
  private readonly visited = new Set<string>();

  add(
    scope: Scope,
    { real: file, text: source }: OpenedFile,
    paths?: string[],
    { by, hops }: ImportChain = { hops: 0 },
  ): void {
    const earlier = this.byFile.get(file);
    const visit = JSON.stringify([file, paths]);
    if (this.visited.has(visit) || (earlier && !earlier.paths)) return;
    this.visited.add(visit);
    const { text, imports } = scanInstructions(source);
    const joined = paths && [...new Set([...(earlier?.paths ?? []), ...paths])];
    this.byFile.set(file, { file, text, paths: joined, importedBy: by });
    if (imports[MAX_IMPORTS]) {
      const where = { file, line: imports[MAX_IMPORTS].line };
      scope.warn(where, `Only a file's first ${MAX_IMPORTS} imports are followed. Import fewer.`);
    }
    for (const { path, line } of imports.slice(0, MAX_IMPORTS)) {
      const imported = openImport(scope, { file, line }, path, hops);
      if (imported) this.add(scope, imported, paths, { by: file, hops: hops + 1 });
    }
  }

  /** Teams often keep CLAUDE.md as a copy of AGENTS.md. */
  all(): Rule[] {
    const seen = new Set<string>();
    return [...this.byFile.values()].filter(({ text, paths }) => {
      const identity = `${paths}\0${text}`;
      return text !== "" && !seen.has(identity) && seen.add(identity);
    });
  }
}

/** Most words after an @ name a person or a package, so a missing file is not an error. */
function openImport(scope: Scope, where: Position, written: string, hops: number): OpenedFile | undefined {
  const leftOut = (why: string) => void scope.warn(where, `The import @${written} is left out. ${why}`);
  const path = pathFrom(resolve(scope.root, dirname(where.file)), written, userHome(scope.env));
  if (!scope.isUser && relativeWithin(scope.root, path) === undefined) {
    // `@/components` is a path alias of a bundler.
    return /^\/.*\/[^./]*$|^\/[^/]*$/.test(written)
      ? undefined
      : leftOut("It lies outside the repository. Copy it in.");
  }
  try {
    const opened = isFolder(path) ? undefined : openFile(scope, path, { confined: true, imported: true });
    return opened && hops >= MAX_HOPS ? leftOut(`Imports go ${MAX_HOPS} deep at most. Import it higher up.`) : opened;
  } catch (error) {
    return leftOut(problemOf(error).message);
  }
}

/** A file of `.claude/rules` may name the paths that it is about. */
function addFile(rules: Rules, { scope, path, folder, scoped, listed }: RuleFile): void {
  const opened = openFile(scope, path, { confined: true, imported: listed });
  if (!opened) return;
  const prefix = folder ? `${literalGlob(folder)}/` : "";
  const whole = folder ? [`${prefix}**`] : undefined;
  if (!scoped) {
    rules.add(scope, opened, whole);
    return;
  }
  const { data, body } = readFrontmatter(opened, Fields);
  const globs = data.at("paths").items();
  for (const glob of globs) checkGlob(glob, glob.value);
  rules.add(scope, { ...opened, text: body }, globs.length > 0 ? globs.map(({ value }) => prefix + value) : whole);
}

/** `nested` are the instruction files at any depth of the repository. */
export function readRuleFiles(scopes: Scopes, sources: Source[], nested: string[]): Rule[] {
  const excluded = covers(sources.flatMap((source) => source.excludedRules ?? []));
  const rules = new Rules();
  for (const found of findRules(scopes, sources, nested)) {
    if (excluded(found.path) || excluded(relativeWithin(found.scope.root, found.path) ?? found.path)) continue;
    try {
      addFile(rules, found);
    } catch (error) {
      const problem = problemOf(error);
      found.scope.warn(problem, `${problem.message} Its instructions are left out.`);
    }
  }
  return rules.all();
}

interface RuleFile {
  scope: Scope;
  path: string;
  /** Present: it is only about this folder of the repository. */
  folder?: string;
  /** Its frontmatter may have `paths`. */
  scoped?: boolean;
  /** A settings file named it, so it could be any file. */
  listed?: boolean;
}

export const RULE_NAMES = ["AGENTS.override.md", "AGENTS.md", "CLAUDE.md", "CLAUDE.local.md"];

/** As in Codex, AGENTS.override.md takes the place of the AGENTS.md beside it. */
function namedIn(scope: Scope, folder: string, names: string[]): string[] {
  const overridden = findPath(scope, folder, "AGENTS.override.md");
  const paths = findPaths(scope, folder, overridden ? names.filter((name) => name !== "AGENTS.md") : names);
  // Below the root the letter case must match, since `docs/agents.md` is ordinary documentation.
  return scope.isUser || folder === scope.root
    ? paths
    : paths.filter((path) => names.some((name) => path.endsWith(name)));
}

const scopedIn = (scope: Scope, folders: string[]): RuleFile[] =>
  folders.flatMap((folder) => walk(scope, folder, /\.md$/i)).map((path) => ({ scope, path, scoped: true }));

function inRepositoryFolder(scope: Scope, folder: string): RuleFile[] {
  const names = [
    "AGENTS.override.md",
    "AGENTS.md",
    ".claude/AGENTS.md",
    "CLAUDE.md",
    ".claude/CLAUDE.md",
    "CLAUDE.local.md",
  ];
  return namedIn(scope, folder, names).map((path) => ({ scope, path }));
}

/** An item of OpenCode's `instructions`: a file or a glob. */
function instructionFiles(scope: Scope, data: Located<string>): string[] {
  const names = data.value.split("/");
  const firstOpen = names.findIndex((name) => /[*?{]/.test(name));
  const stem = join(scope.root, ...(firstOpen < 0 ? names : names.slice(0, firstOpen)));
  if (/^(\w+:|~|\/)/.test(data.value) || relativeWithin(scope.root, stem) === undefined) {
    scope.warn(data, `${data.value} lies outside the repository, so its instructions are left out. Copy it in.`);
    return [];
  }
  if (firstOpen < 0) return [stem];
  const matches = covers([data.value]);
  return walk(scope, stem, /\.(mdc?|txt)$/i).filter((path) => matches(relativeWithin(scope.root, path) ?? ""));
}

/** The user's own, then the repository's from its root down to the current folder, then those of its other folders. */
function findRules({ repository, user }: Scopes, sources: Source[], nested: string[]): RuleFile[] {
  const { cordon, claude, codex, opencode } = userFolders(user.env);
  const own = [cordon, claude, codex, opencode].flatMap((folder) => namedIn(user, folder, RULE_NAMES));
  const above = foldersUp(repository).reverse();
  const folders = nested.map((file) => join(repository.root, dirname(file).replace(/(^|\/)\.claude$/, "")));
  const elsewhere = [...new Set(folders)].filter((folder) => !above.includes(folder)).sort();
  const about = (folder: string) => (file: RuleFile) => ({ ...file, folder: relativeWithin(repository.root, folder) });
  const scoped = (folder: string) =>
    scopedIn(repository, findPaths(repository, folder, [".claude/rules"])).map(about(folder));
  const listed = sources
    .flatMap(({ instructions = [] }) => instructions)
    .flatMap((item) => instructionFiles(repository, item));
  return [
    ...own.map((path) => ({ scope: user, path })),
    ...scopedIn(user, findPaths(user, claude, ["rules"])),
    ...above.flatMap((folder) => [...inRepositoryFolder(repository, folder), ...scoped(folder)]),
    ...listed.map((path) => ({ scope: repository, path, listed: true })),
    ...elsewhere.flatMap((folder) => [...inRepositoryFolder(repository, folder).map(about(folder)), ...scoped(folder)]),
  ];
}

export interface Import {
  path: string;
  line: number;
}

const IMPORT = /(?<=^|[\s(*])@((?:\\ |[^\s\\])+)/g;

/** Without an anchor, or the punctuation of the sentence around it. */
const pathIn = (word: string): string =>
  word
    .slice(0, 1000)
    .replace(/#.*|[.,;:!?)*]+$/, "")
    .replaceAll("\\ ", " ");

/** Removes HTML comments and finds `@path` imports. Neither counts inside code. */
function scanInstructions(source: string): { text: string; imports: Import[] } {
  const kept: string[] = [];
  const imports = new Map<string, Import>();
  const lines = source.split("\n");
  const lastClose = lines.findLastIndex((line) => line.includes("-->"));
  let fence: string | undefined;
  let inComment = false;
  for (const [index, written] of lines.entries()) {
    let line = written;
    // A comment that never ends would swallow every rule below it, so it stays text.
    inComment ||= !fence && index <= lastClose && /^ {0,3}<!--/.test(line);
    if (inComment) {
      const end = line.indexOf("-->");
      inComment = end < 0;
      line = inComment ? "" : line.slice(end + "-->".length).trim();
      if (!line) continue;
    }
    kept.push(line);
    const marker = /^\s*(`{3,}(?!.*`)|~{3,})/.exec(line.slice(0, 200))?.[1];
    if (fence) fence = marker?.startsWith(fence) ? undefined : fence;
    else if (marker) fence = marker;
    else if (line.includes("@")) {
      for (const [, word = ""] of line.replace(/`[^`]*`/g, " ").matchAll(IMPORT)) {
        const path = pathIn(word);
        if (path && !imports.has(path)) imports.set(path, { path, line: index + 1 });
      }
    }
  }
  return { text: kept.join("\n").trim(), imports: [...imports.values()] };
}
