// Instruction files and what they import, in the order in which an agent reads them.
import { dirname, resolve } from "node:path";
import * as z from "zod";
import { covers, literalGlob } from "../../../core/policy/glob.js";
import type { Rule } from "../../../core/protocol/config.js";
import { userHome } from "../../../core/util/places.js";
import { inside, isFolder, type Opened, open } from "../files.js";
import { checkGlob } from "../permissions/paths.js";
import { conform } from "../read/conform.js";
import { parseFrontmatter } from "../read/frontmatter.js";
import { problemOf, type Where } from "../read/problem.js";
import type { Scope, Scopes } from "../scope.js";
import type { Source } from "../sources/source.js";
import { findRules, type RuleFile } from "./find.js";
import { scanInstructions } from "./imports.js";

const MAX_HOPS = 4;
const MAX_IMPORTS = 200;

interface Via {
  by?: string;
  hops: number;
}

const Fields = z.looseObject({ paths: z.array(z.string()).optional(), description: z.unknown().optional() });

/** Each file once, with every path that brings it in. */
class Rules {
  private readonly byFile = new Map<string, Rule>();
  private readonly visited = new Set<string>();

  add(scope: Scope, { real: file, text: source }: Opened, paths?: string[], { by, hops }: Via = { hops: 0 }): void {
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

/** Most words after an @ name a person or a package, so one that names no file is no fault. */
function openImport(scope: Scope, where: Where, written: string, hops: number): Opened | undefined {
  const leftOut = (why: string) => void scope.warn(where, `The import @${written} is left out. ${why}`);
  const path = resolve(
    scope.root,
    dirname(where.file),
    written.replace(/^~(?=\/)/, () => userHome(scope.env)),
  );
  if (!scope.own && inside(scope.root, path) === undefined) {
    // `@/components` is a path alias of a bundler.
    return /^\/.*\/[^./]*$|^\/[^/]*$/.test(written)
      ? undefined
      : leftOut("It lies outside the repository. Copy it in.");
  }
  try {
    const opened = isFolder(path) ? undefined : open(scope, path, { confined: true, imported: true });
    return opened && hops >= MAX_HOPS ? leftOut(`Imports go ${MAX_HOPS} deep at most. Import it higher up.`) : opened;
  } catch (error) {
    return leftOut(problemOf(error).message);
  }
}

/** A file of `.claude/rules` may name the paths that it is about. */
async function addFile(rules: Rules, { scope, path, folder, scoped, listed }: RuleFile): Promise<void> {
  const opened = open(scope, path, { confined: true, imported: listed });
  if (!opened) return;
  const prefix = folder ? `${literalGlob(folder)}/` : "";
  const whole = folder ? [`${prefix}**`] : undefined;
  if (!scoped) return rules.add(scope, opened, whole);
  const { fields, body } = await parseFrontmatter(opened.text, opened.file, Object.keys(Fields.shape));
  const globs = fields ? conform(fields, Fields).at("paths").items() : [];
  for (const glob of globs) checkGlob(glob, glob.value);
  rules.add(scope, { ...opened, text: body }, globs.length > 0 ? globs.map(({ value }) => prefix + value) : whole);
}

/** `nested` are the instruction files at any depth of the repository. */
export async function readRuleFiles(scopes: Scopes, sources: Source[], nested: string[]): Promise<Rule[]> {
  const excluded = covers(sources.flatMap((source) => source.excludedRules ?? []));
  const rules = new Rules();
  for (const found of findRules(scopes, sources, nested)) {
    if (excluded(found.path) || excluded(inside(found.scope.root, found.path) ?? found.path)) continue;
    await addFile(rules, found).catch((error) => {
      const problem = problemOf(error);
      found.scope.warn(problem, `${problem.message} Its instructions are left out.`);
    });
  }
  return rules.all();
}
