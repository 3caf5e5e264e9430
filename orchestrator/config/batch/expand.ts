// From a batch file's entries to its tasks, with every placeholder filled.
import { DEFAULTS } from "../../../core/protocol/grant.js";
import { MOST_PLANNED, type Planned } from "../../../core/protocol/run.js";
import { formatList, oneLine } from "../../../core/util/text.js";
import { type Located, quoted } from "../read/located.js";
import { nearest } from "../read/spelling.js";
import { commandFiller } from "./command.js";
import { type BatchContext, expandEach } from "./each.js";
import type { BatchFile, Entry } from "./file.js";
import { sandboxFiller, Template, type Values } from "./template.js";

const SUBJECT_CHARACTERS = 72;
const MAX_CHARACTERS = { prompt: 1_000_000, plan: 100_000_000 };

/** A flag overrides `defaults`, and a task's own setting overrides both. */
export interface Flags {
  agent?: string;
  model?: string;
  engine?: Planned["engine"];
}

export interface Expanded {
  task: Planned;
  /** Where a key of the task was written, or else the task itself. */
  placeOf(key: "agent" | "model"): Located;
}

/** Each task comes after those that it needs. Throws `FileError`. */
export async function expand(batch: Located<BatchFile>, flags: Flags, context: BatchContext): Promise<Expanded[]> {
  const entries = sortByNeeds(batch.at("tasks").items());
  const nameFor = taskNamer(entries.map(({ id }) => id));
  const tasks: Expanded[] = [];
  let characters = 0;
  for (const named of entries) {
    const { id, entry } = named;
    const { names, values: items } = await expandEach(entry.at("each"), context);
    const total = tasks.length + items.length;
    if (total > MOST_PLANNED) {
      throw entry.error(`This brings the batch to ${total} tasks, and the limit is ${MOST_PLANNED}. Split the batch.`);
    }
    const { fill, placeOf } = entryFiller(named, batch, flags, names, context.root);
    for (const [index, values] of items.entries()) {
      const item = names.map((name) => values.get(name)).find(Boolean) ?? "";
      const task = { name: entry.value.each ? nameFor(id, item, index) : id, ...fill(values, item) };
      characters += JSON.stringify(task).length;
      checkSize(entry.at("prompt"), task, characters);
      tasks.push({ task, placeOf });
    }
  }
  return tasks;
}

function entryFiller(
  { id, entry }: NamedEntry,
  batch: Located<BatchFile>,
  flags: Flags,
  names: string[],
  root: string,
) {
  const defaults = batch.at("defaults");
  const template = (data: Located<string | undefined>) =>
    data.value === undefined ? undefined : new Template(data.with(data.value), names);
  const byDefault = (key: "agent" | "model" | "verify") =>
    entry.value[key] === undefined && (key === "verify" || !flags[key]) && defaults.value?.[key] !== undefined;
  const placeOf = (key: "agent" | "model" | "verify") => (byDefault(key) ? defaults.at(key) : entry.at(key));

  const prompt = new Template(entry.at("prompt"), names);
  const [agent, model, command] = (["agent", "model", "verify"] as const).map((key) => template(placeOf(key)));
  const description = template(entry.at("description"));
  const verify = command && commandFiller(command);
  const sandbox = sandboxFiller(root, entry.at("sandbox"), defaults.at("sandbox"), names);
  const from = `${entry.file}:${entry.line}`;
  const needs = [...new Set(entry.value.needs)];

  function fill(values: Values, item: string): Omit<Planned, "name"> {
    const text = prompt.fill(values);
    const isSubject = text.length <= SUBJECT_CHARACTERS && !text.includes("\n") && (!item || text.includes(item));
    const subject = description?.fill(values).trim() || (isSubject ? text : `${id}: ${item || text}`);
    return {
      entry: id,
      needs,
      agent: agent?.fill(values) ?? flags.agent ?? DEFAULTS.childAgent,
      description: oneLine(subject, description ? 200 : SUBJECT_CHARACTERS),
      prompt: text,
      model: model?.fill(values) || flags.model,
      engine: entry.value.engine ?? flags.engine ?? defaults.value?.engine,
      layer: { kind: "call", from, ...sandbox(values) },
      budget: { ...defaults.value?.budget, ...entry.value.budget },
      verify: verify?.(values),
    };
  }
  return { fill, placeOf };
}

function checkSize(place: Located, { name, prompt }: Planned, characters: number): void {
  if (!prompt.trim()) throw place.error(`The prompt of ${name} is empty. Fill in its item.`);
  const advice = "Put the material in a file and name that.";
  if (prompt.length > MAX_CHARACTERS.prompt)
    throw place.error(`The prompt of ${name} is over a million characters. ${advice}`);
  if (characters > MAX_CHARACTERS.plan) throw place.error(`The tasks hold over 100 million characters. ${advice}`);
}

interface NamedEntry {
  id: string;
  entry: Located<Entry>;
}

/** They keep the file's order as far as `needs` allows. Throws for an id that is taken, unknown or in a cycle. */
function sortByNeeds(entries: Located<Entry>[]): NamedEntry[] {
  const byId = new Map<string, NamedEntry>();
  for (const [index, entry] of entries.entries()) {
    const id = entry.value.id ?? `task-${index + 1}`;
    // Ids become the names of refs, which some file systems hold in one letter case.
    const taken = byId.get(id.toLowerCase());
    if (taken) throw entry.at("id").error(`The task at line ${taken.entry.line} has the id ${id} too. Change one.`);
    byId.set(id.toLowerCase(), { id, entry });
  }

  const needed = (need: Located<string>): NamedEntry => {
    const named = byId.get(need.value.toLowerCase());
    if (named?.id === need.value) return named;
    const ids = Array.from(byId.values(), ({ id }) => id);
    const guess = nearest(need.value, ids);
    const advice = guess ? `Did you mean ${guess}?` : `Choose from ${formatList(ids)}.`;
    throw need.error(`No task has the id ${quoted(need.value)}. ${advice}`);
  };

  // An explicit stack, since a chain of 10,000 needs would overflow the call stack.
  const stack: { named: NamedEntry; needs: Located<string>[] }[] = [];
  const [entered, done] = [new Set<NamedEntry>(), new Set<NamedEntry>()];
  const enter = (named: NamedEntry) => {
    entered.add(named);
    stack.push({ named, needs: named.entry.at("needs").items().reverse() });
  };
  for (const start of byId.values()) {
    if (!entered.has(start)) enter(start);
    for (let top = stack.at(-1); top; top = stack.at(-1)) {
      const need = top.needs.pop();
      if (!need) {
        done.add(top.named);
        stack.pop();
        continue;
      }
      const next = needed(need);
      if (!entered.has(next)) enter(next);
      else if (!done.has(next)) {
        const ids = stack.slice(stack.findIndex(({ named }) => named === next)).map(({ named }) => named.id);
        const shown = ids.length > 12 ? [...ids.slice(0, 6), "…", ...ids.slice(-5)] : ids;
        throw need.error(`These tasks need each other in a cycle: ${[...shown, next.id].join(" → ")}. Remove a need.`);
      }
    }
  }
  return [...done];
}

const ITEM_CHARACTERS = 32;

/** A readable name for an item, as in `types-packages-api`. A long path keeps its end, which is the most specific. */
function slugify(item: string): string {
  const words = item.normalize("NFKD").replace(/\p{M}/gu, "").match(/\w+/g) ?? [];
  const slug = words.join("-");
  if (slug.length <= ITEM_CHARACTERS) return slug;
  return item.includes("/")
    ? slug.slice(-ITEM_CHARACTERS - 1).replace(/^\w*-|^\w/, "")
    : slug.slice(0, ITEM_CHARACTERS + 1).replace(/-\w*$|\w$/, "");
}

/** Gives names that differ in any letter case, from each other and from all of `ids`. */
function taskNamer(ids: string[]): (id: string, item: string, index: number) => string {
  const taken = new Set(ids.map((id) => id.toLowerCase()));
  const repeats = new Map<string, number>();
  return (id, item, index) => {
    const stem = `${id}-${slugify(item) || index + 1}`;
    let [name, repeat] = [stem, repeats.get(stem.toLowerCase()) ?? 1];
    while (taken.has(name.toLowerCase())) name = `${stem}-${++repeat}`;
    repeats.set(stem.toLowerCase(), repeat);
    taken.add(name.toLowerCase());
    return name;
  };
}
