// Fills a task's `sandbox`. A value names one path, host or variable, and can never stand for more.
import { literalGlob } from "../../../core/policy/glob.js";
import type { SandboxLimits } from "../../../core/protocol/grant.js";
import { readHost, readVariable } from "../permissions/layer.js";
import { repositoryGlob } from "../permissions/paths.js";
import type { Data } from "../read/data.js";
import { quoted } from "../read/problem.js";
import { Template, type Values } from "./template.js";

type Filler = (values: Values) => string;
type Lists = Data<SandboxLimits | undefined>;

/** A list of the task's replaces that of the defaults, but what either hides is hidden. */
export function sandboxFiller(root: string, own: Lists, defaults: Lists, known: readonly string[]) {
  const glob = (item: Data<string>) => globFiller(root, item, known);
  const fillers = {
    write: glob,
    hide: glob,
    network: (item: Data<string>) => nameFiller(new Template(item, known), readHost),
    env: (item: Data<string>) => nameFiller(new Template(item, known), readVariable),
  };
  const lists = (Object.keys(fillers) as (keyof SandboxLimits)[]).flatMap((key) => {
    const present = [defaults, own].filter(({ value }) => value?.[key]).slice(key === "hide" ? 0 : -1);
    return present.length > 0 ? { key, items: present.flatMap((one) => one.at(key).items().map(fillers[key])) } : [];
  });
  return (values: Values): SandboxLimits =>
    Object.fromEntries(lists.map(({ key, items }) => [key, items.map((fill) => fill(values))]));
}

function globFiller(root: string, item: Data<string>, known: readonly string[]): Filler {
  const written = new Template(item, known);
  if (written.names.length === 0) {
    const glob = repositoryGlob({ root }, item.with(written.with(() => "")));
    return () => glob;
  }
  const template = new Template(item.with(repositoryGlob({ root }, item)), known);
  const refusal = (what: string, why: string) => item.error(`${quoted(what)} cannot stand in ${item.name}: ${why}`);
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

function nameFiller(template: Template, read: (data: Data<string>) => string): Filler {
  const { data } = template;
  const checked = (value: string) => {
    if (/^\w[\w.:-]*$/.test(value)) return value;
    throw data.error(`${quoted(value.replace(/=.*/s, "=…"))} cannot stand in ${data.name}. Give one plain name.`);
  };
  return (values) => read(data.with(template.fill(values, checked)));
}
