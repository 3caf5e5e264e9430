import ignore, { type Ignore } from "ignore";
import { decodeName } from "../../core/names.js";

/** Git's ignore rules as they stand in one folder. Each folder remembers those beneath it between scans. */
export class Ignores {
  readonly #patterns: readonly string[];
  readonly #beneath = new Map<string, { text: Buffer; ignores: Ignores }>();
  #matcher?: Ignore;

  static of(exclude: string): Ignores {
    return new Ignores([]).within("", Buffer.from(exclude));
  }

  private constructor(patterns: readonly string[]) {
    this.#patterns = patterns;
  }

  /** These rules, followed by those of a folder's `.gitignore`. */
  within(folder: string, text: Buffer | undefined): Ignores {
    if (!text) return this;
    const known = this.#beneath.get(folder);
    if (known?.text.equals(text)) return known.ignores;
    const ignores = new Ignores([...this.#patterns, ...patternsIn(text).map((line) => fromTop(folder, line))]);
    this.#beneath.set(folder, { text, ignores });
    return ignores;
  }

  /** A folder's path ends in a slash. */
  covers(path: string): boolean {
    this.#matcher ??= ignore({ ignorecase: false, allowRelativePaths: true }).add(this.#patterns);
    return this.#matcher.ignores(path);
  }
}

const patternsIn = (text: Buffer): string[] =>
  text
    .toString("latin1")
    .replace(/^\xef\xbb\xbf/, "")
    .split(/\r?\n/)
    .filter((line) => !/^(#|!?\/? *$)/.test(line))
    .map((line) => decodeName(Buffer.from(line, "latin1")));

/** The pattern that means at the top of the repository what `line` means in `folder`. */
function fromTop(folder: string, line: string): string {
  if (!folder) return line;
  const negation = line.startsWith("!") ? "!" : "";
  const pattern = line.slice(negation.length);
  const anchored = /\/./s.test(pattern.trimEnd());
  return `${negation}/${folder.replace(/[\\*?[\]]/g, "\\$&")}/${anchored ? pattern.replace(/^\//, "") : `**/${pattern}`}`;
}
