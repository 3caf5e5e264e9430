// Git's ignore rules. A task writes them, and libraries compile them to regular expressions that can backtrack for
// hours, so they are matched as globs are. Like git, this compares bytes.
import { ANY, fits, type Pattern } from "../../core/policy/glob.js";
import { encodeName } from "../../core/protocol/names.js";

type Rule = { names: Pattern<string>; negated: boolean; foldersOnly: boolean };

/** The rules as they stand in one folder. Each folder remembers those beneath it between scans. */
export class Ignores {
  readonly #rules: readonly Rule[];
  readonly #beneath = new Map<string, { text: Buffer; ignores: Ignores }>();

  static of(exclude: string): Ignores {
    return new Ignores([]).within("", Buffer.from(exclude));
  }

  private constructor(rules: readonly Rule[]) {
    this.#rules = rules;
  }

  /** These rules, followed by those of a folder's `.gitignore`. */
  within(folder: string, text: Buffer | undefined): Ignores {
    if (!text) return this;
    const known = this.#beneath.get(folder);
    if (known?.text.equals(text)) return known.ignores;
    const lines = text
      .toString("latin1")
      .replace(/^\xef\xbb\xbf/, "")
      .split(/\r?\n/);
    const above = namesOf(folder).map(() => anything);
    const ignores = new Ignores([...this.#rules, ...lines.flatMap((line) => ruleOf(line, above) ?? [])]);
    this.#beneath.set(folder, { text, ignores });
    return ignores;
  }

  /** For a path directly in this folder, which must not itself be ignored. A folder's path ends in a slash. */
  covers(path: string): boolean {
    const [names, isFolder] = [namesOf(path), path.endsWith("/")];
    const last = this.#rules.findLast((rule) => (isFolder || !rule.foldersOnly) && fits(rule.names, names));
    return last !== undefined && !last.negated;
  }
}

const anything = () => true;
const namesOf = (path: string): string[] => encodeName(path).toString("latin1").split("/").filter(Boolean);

/** An escaped character, a class in brackets, or a plain character. */
const TOKEN = /\\.|\[(?=([!^]?\]?))\1(?:\[:[a-z]+:\]|\\.|(?!\[:[a-z]+:\])[^\]\\])*\]|./gs;
const MAX_LINE = 1024;

function ruleOf(line: string, above: Pattern<string>): Rule | undefined {
  if (line.startsWith("#") || line.length > MAX_LINE) return undefined;
  const tokens = [...(line.match(TOKEN) ?? [])];
  const negated = tokens[0] === "!" && Boolean(tokens.shift());
  while (tokens.at(-1) === " ") tokens.pop();
  const foldersOnly = tokens.at(-1) === "/" && Boolean(tokens.pop());
  if (tokens.length === 0) return undefined;

  const parts: string[][] = [[]];
  for (const token of tokens.slice(tokens[0] === "/" ? 1 : 0)) {
    if (token === "/") parts.push([]);
    else parts.at(-1)?.push(token);
  }
  const names = parts.map((part) => (/^\*{2,}$/.test(part.join("")) ? ANY : nameTest(part)));
  if (!tokens.join("").includes("/")) names.unshift(ANY);
  // `folder/**` is what lies in the folder, and not the folder.
  if (names.at(-1) === ANY) names.push(anything);
  return { names: [...above, ...names], negated, foldersOnly };
}

function nameTest(tokens: string[]): (name: string) => boolean {
  const steps = tokens.map((token): Pattern<string>[number] => {
    if (token === "*") return ANY;
    if (token === "?") return anything;
    if (token.startsWith("[") || token === "\\") return classTest(token.slice(1, -1));
    return (char) => char === token.at(-1);
  });
  return (name) => fits(steps, name);
}

const NAMED_CLASSES: Record<string, string> = {
  alnum: "a-zA-Z0-9",
  alpha: "a-zA-Z",
  blank: " \t",
  cntrl: "\0-\x1f\x7f",
  digit: "0-9",
  graph: "!-~",
  lower: "a-z",
  print: " -~",
  punct: "!-/:-@[-`{-~",
  space: " \t-\r",
  upper: "A-Z",
  xdigit: "0-9a-fA-F",
};

/** An unfinished class or escape has an empty body, and as in git, matches nothing. */
function classTest(body: string): (char: string) => boolean {
  const negated = /^[!^]/.test(body);
  const spelled = body.slice(negated ? 1 : 0).replace(/\[:([a-z]+):\]/g, (_, name) => NAMED_CLASSES[name] ?? "");
  const ranges = [...spelled.matchAll(/\\?(.)(?:-\\?(.))?/gs)];
  return (char) => ranges.some(([, low = "", high = low]) => low <= char && char <= high) !== negated;
}
