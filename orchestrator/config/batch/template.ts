// Text with {{placeholders}}. A value is put in once, and is never read as a template itself.
import { formatList } from "../../../core/util/text.js";
import type { Data } from "../read/data.js";
import { nearest, spelled } from "../read/spelling.js";

/** One item of an `each`, by placeholder. */
export type Values = ReadonlyMap<string, string>;

const BRACES = /\\\{\{|\{\{([^{}\n]{1,200})\}\}/g;

export class Template {
  /** The placeholders, in the order in which they stand. */
  readonly names: string[] = [];
  /** The text around them, so one more than there are names. */
  readonly texts: string[] = [];

  constructor(
    readonly data: Data<string>,
    known: readonly string[],
  ) {
    let [text, at] = ["", 0];
    for (const { 0: whole, 1: inside, index } of data.value.matchAll(BRACES)) {
      const name = inside === undefined ? undefined : placeholderIn(inside.trim(), known, data);
      text += data.value.slice(at, index);
      at = index + whole.length;
      if (name === undefined) text += inside === undefined ? "{{" : whole;
      else {
        this.texts.push(text);
        this.names.push(name);
        text = "";
      }
    }
    this.texts.push(text + data.value.slice(at));
  }

  /** With whatever `put` gives in each placeholder's place. */
  with(put: (name: string, place: number) => string): string {
    return this.names.reduce((text, name, at) => text + put(name, at) + this.texts[at + 1], this.texts[0] ?? "");
  }

  fill(values: Values, spell: (value: string, place: number) => string = (value) => value): string {
    return this.with((name, place) => spell(values.get(name) ?? "", place));
  }
}

/** Braces around code, as in `style={{color: "red"}}`, are only text. Anything like a name must be a known one. */
function placeholderIn(written: string, known: readonly string[], data: Data<string>): string | undefined {
  const name = spelled(written, known);
  if (name) return name;
  const head = /^([\p{L}\p{N}_-]+) *[.|[]/u.exec(written)?.[1] ?? "";
  if (!/^[\p{L}\p{N}_ -]+$/u.test(written) && !spelled(head, [...known, "item"])) return undefined;

  const guess = nearest(written, known);
  const choices = known.length > 0 ? `Use ${formatList(known.map(braced))}` : "Only a task with `each` has any";
  const cure = guess ? `Did you mean ${braced(guess)}?` : `${choices}. For the braces themselves, write \\{{.`;
  throw data.error(`${data.name} has the unknown placeholder ${braced(written)}. ${cure}`);
}

const braced = (name: string): string => `{{${name}}}`;
