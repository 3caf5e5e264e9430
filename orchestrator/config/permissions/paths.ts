// Paths in config, as globs: relative to the repository, or absolute for what lies outside it.

import { posix } from "node:path";
import { covers, literalGlob, segmentsOf } from "../../../core/policy/glob.js";
import { messageOf } from "../../../core/util/errors.js";
import { userHome } from "../../../core/util/places.js";
import { relativeWithin } from "../files.js";
import type { Located } from "../read/located.js";
import { quoted } from "../read/located.js";
import type { Scope } from "../scope.js";
import { realOrSame } from "../state.js";

/** The rest of a glob after it has matched a folder's path, for each way in which it can match. */
function remainingGlobs(glob: string[], folder: string[]): string[] {
  const skipping = (at: number): number[] => (glob[at] === "**" ? [at, ...skipping(at + 1)] : [at]);
  let places = [0];
  for (const name of folder) {
    const next = places.flatMap(skipping).flatMap((at) => {
      const part = glob[at];
      if (part === undefined || part === "**") return [at];
      return covers([part])(name) ? [at + 1] : [];
    });
    places = [...new Set(next)];
  }
  return [...new Set(places.map((at) => glob.slice(at).join("/") || "**"))];
}

/** An absolute glob, and its relative forms if it can match inside the repository. */
function fromAbsolute({ root }: Scope, glob: string): string[] {
  const within = remainingGlobs(segmentsOf(glob), segmentsOf(root));
  return glob.startsWith(`${literalGlob(root)}/`) ? within : [...within, glob];
}

/** Throws for a glob that would match nothing, or not what its author meant. */
export function checkGlob(data: Located, glob: string): void {
  const refusal = (why: string) => data.error(`${quoted(glob)} ${why}`);
  if (/^[“”‘’„]/.test(glob)) throw refusal("is in curly quotes. Use straight ones.");
  if (glob.length > 1000) throw refusal("is over 1,000 characters long. Shorten it.");
  if (glob.startsWith("!")) throw refusal("is an exception, which globs here do not have. List what you mean.");
  if (/\\(\w|\*\*)/.test(glob)) throw refusal("has a backslash between folders. Use /.");
  try {
    covers([glob]);
  } catch (error) {
    throw data.error(messageOf(error));
  }
}

interface RuleOptions {
  /** Whether it is an `ask` or `deny` rule. An ambiguous path then takes its widest meaning. */
  restricts: boolean;
  /** The folder that `/path` starts from. Default: the repository's root. */
  anchor?: string;
}

/** The path of a rule such as `Read(path)`, which follows gitignore's syntax. */
export function ruleGlobs(scope: Scope, path: string, { restricts, anchor = scope.root }: RuleOptions): string[] {
  const from = (folder: string, rest: string) => fromAbsolute(scope, posix.join(literalGlob(folder), rest));
  if (path.startsWith("//")) return from("/", path);
  if (/^~(\/|$)/.test(path)) return from(realOrSame(userHome(scope.env)), path.slice(1));
  if (path.startsWith("/")) return from(relativeWithin(scope.root, path) === undefined ? anchor : "/", path);
  if (!/^\.\.?(\/|$)/.test(path)) {
    const anyDepth = /^[^/]+\/?$/.test(path) || (restricts && /^[^/]+\/\*\*$/.test(path));
    if (anyDepth && !path.startsWith("**")) return [`**/${path.replace(/\/$/, "")}`];
  }
  const fromHere = restricts && !path.startsWith("**") ? from(scope.cwd, path) : [];
  return [...new Set([...from(scope.root, path), ...fromHere])];
}

/** An item of `write` or `hide`, which starts at the repository's root. */
export function repositoryGlob({ root }: Pick<Scope, "root">, data: Located<string>): string {
  const written = data.value.trim();
  checkGlob(data, written);
  const glob = posix
    .normalize(written.startsWith(`${root}/`) ? written.slice(root.length) : written)
    .replace(/^\/|\/$/g, "");
  if (/^(~|\.\.)(\/|$)/.test(glob)) {
    throw data.error(`${quoted(written)} is outside the repository, which no task can reach. Give a path inside it.`);
  }
  return glob === "" || glob === "." ? "**" : glob;
}
