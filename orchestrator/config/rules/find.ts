// Where instruction files are kept.
import { dirname, join } from "node:path";
import { covers } from "../../../core/policy/glob.js";
import { find, findAll, foldersUp, inside, walk } from "../files.js";
import type { Data } from "../read/data.js";
import { type Scope, type Scopes, userFolders } from "../scope.js";
import type { Source } from "../sources/source.js";

export interface RuleFile {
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
  const overridden = find(scope, folder, "AGENTS.override.md");
  const paths = findAll(scope, folder, overridden ? names.filter((name) => name !== "AGENTS.md") : names);
  // Below the root, `docs/agents.md` is only a page.
  return scope.own || folder === scope.root ? paths : paths.filter((path) => names.some((name) => path.endsWith(name)));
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
function instructionFiles(scope: Scope, data: Data<string>): string[] {
  const names = data.value.split("/");
  const firstOpen = names.findIndex((name) => /[*?{]/.test(name));
  const stem = join(scope.root, ...(firstOpen < 0 ? names : names.slice(0, firstOpen)));
  if (/^(\w+:|~|\/)/.test(data.value) || inside(scope.root, stem) === undefined) {
    scope.warn(data, `${data.value} lies outside the repository, so its instructions are left out. Copy it in.`);
    return [];
  }
  if (firstOpen < 0) return [stem];
  const matches = covers([data.value]);
  return walk(scope, stem, /\.(mdc?|txt)$/i).filter((path) => matches(inside(scope.root, path) ?? ""));
}

/** The user's own, then the repository's from its root down to the current folder, then those of its other folders. */
export function findRules({ repository, user }: Scopes, sources: Source[], nested: string[]): RuleFile[] {
  const { cordon, claude, codex, opencode } = userFolders(user.env);
  const own = [cordon, claude, codex, opencode].flatMap((folder) => namedIn(user, folder, RULE_NAMES));
  const above = foldersUp(repository).reverse();
  const folders = nested.map((file) => join(repository.root, dirname(file).replace(/(^|\/)\.claude$/, "")));
  const elsewhere = [...new Set(folders)].filter((folder) => !above.includes(folder)).sort();
  const about = (folder: string) => (file: RuleFile) => ({ ...file, folder: inside(repository.root, folder) });
  const scoped = (folder: string) =>
    scopedIn(repository, findAll(repository, folder, [".claude/rules"])).map(about(folder));
  const listed = sources
    .flatMap(({ instructions = [] }) => instructions)
    .flatMap((item) => instructionFiles(repository, item));
  return [
    ...own.map((path) => ({ scope: user, path })),
    ...scopedIn(user, findAll(user, claude, ["rules"])),
    ...above.flatMap((folder) => [...inRepositoryFolder(repository, folder), ...scoped(folder)]),
    ...listed.map((path) => ({ scope: repository, path, listed: true })),
    ...elsewhere.flatMap((folder) => [...inRepositoryFolder(repository, folder).map(about(folder)), ...scoped(folder)]),
  ];
}
