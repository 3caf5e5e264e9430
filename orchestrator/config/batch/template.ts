// Text with {{placeholders}}. A value is put in once, and is never read as a template itself.

import { literalGlob } from "../../../core/policy/glob.js";
import type { SandboxLimits } from "../../../core/protocol/grant.js";
import { formatList } from "../../../core/util/text.js";
import { repositoryGlob } from "../permissions/paths.js";
import { readHost, readVariable } from "../permissions/rules.js";
import { type Located, quoted } from "../read/located.js";
import { matchSpelling, nearest } from "../read/spelling.js";

/** One item of an `each`, by placeholder. */
export type Values = ReadonlyMap<string, string>;

const BRACES = /\\\{\{|\{\{([^{}\n]{1,200})\}\}/g;

export class Template {
  /** The placeholders, in the order in which they stand. */
  readonly names: string[] = [];
  /** The text around them, so one more than there are names. */
  readonly texts: string[] = [];

  constructor(
    readonly data: Located<string>,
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

  fill(values: Values, encode: (value: string, place: number) => string = (value) => value): string {
    return this.with((name, place) => encode(values.get(name) ?? "", place));
  }
}

/** Braces around code, as in `style={{color: "red"}}`, are only text. Anything like a name must be a known one. */
function placeholderIn(written: string, known: readonly string[], data: Located<string>): string | undefined {
  const name = matchSpelling(written, known);
  if (name) return name;
  const head = /^([\p{L}\p{N}_-]+) *[.|[]/u.exec(written)?.[1] ?? "";
  if (!/^[\p{L}\p{N}_ -]+$/u.test(written) && !matchSpelling(head, [...known, "item"])) return undefined;

  const guess = nearest(written, known);
  const choices = known.length > 0 ? `Use ${formatList(known.map(braced))}` : "Only a task with `each` has any";
  const advice = guess ? `Did you mean ${braced(guess)}?` : `${choices}. For the braces themselves, write \\{{.`;
  throw data.error(`${data.name} has the unknown placeholder ${braced(written)}. ${advice}`);
}

const braced = (name: string): string => `{{${name}}}`;

type Filler = (values: Values) => string;
type Lists = Located<SandboxLimits | undefined>;

/** Fills a task's `sandbox`, escaping each value. The task's lists replace the defaults, except that `hide` adds to them. */
export function sandboxFiller(root: string, own: Lists, defaults: Lists, known: readonly string[]) {
  const glob = (item: Located<string>) => globFiller(root, item, known);
  const fillers = {
    write: glob,
    hide: glob,
    network: (item: Located<string>) => nameFiller(new Template(item, known), readHost),
    env: (item: Located<string>) => nameFiller(new Template(item, known), readVariable),
  };
  const lists = (Object.keys(fillers) as (keyof SandboxLimits)[]).flatMap((key) => {
    const present = [defaults, own].filter(({ value }) => value?.[key]).slice(key === "hide" ? 0 : -1);
    return present.length > 0 ? { key, items: present.flatMap((one) => one.at(key).items().map(fillers[key])) } : [];
  });
  return (values: Values): SandboxLimits =>
    Object.fromEntries(lists.map(({ key, items }) => [key, items.map((fill) => fill(values))]));
}

function globFiller(root: string, item: Located<string>, known: readonly string[]): Filler {
  const written = new Template(item, known);
  if (written.names.length === 0) {
    const glob = repositoryGlob({ root }, item.with(written.with(() => "")));
    return () => glob;
  }
  const template = new Template(item.with(repositoryGlob({ root }, item)), known);
  const refusal = (what: string, why: string) => item.error(`${quoted(what)} cannot be used in ${item.name}: ${why}`);
  return (values) => {
    const glob = template.fill(values, (value) => {
      if (/^[./\s]*$/.test(value)) throw refusal(value, "it names no path, so the glob would cover others. Give one.");
      return literalGlob(value);
    });
    if (glob.split("/").includes(".."))
      throw refusal(glob, 'it holds "..". Give the path from the repository\'s root.');
    return glob;
  };
}

function nameFiller(template: Template, read: (data: Located<string>) => string): Filler {
  const { data } = template;
  const checked = (value: string) => {
    if (/^\w[\w.:-]*$/.test(value)) return value;
    throw data.error(`${quoted(value.replace(/=.*/s, "=…"))} cannot be used in ${data.name}. Give one plain name.`);
  };
  return (values) => read(data.with(template.fill(values, checked)));
}
