// From a batch file's entries to its tasks, with every placeholder filled.

import { DEFAULTS } from "../../../core/protocol/grant.js";
import { MOST_PLANNED, type Planned } from "../../../core/protocol/run.js";
import { oneLine } from "../../../core/util/text.js";
import type { Data } from "../read/data.js";
import { commandFiller } from "./command.js";
import { itemsOf, type Surroundings } from "./each.js";
import { sandboxFiller } from "./grant.js";
import { namer } from "./names.js";
import { inOrder, type Named } from "./order.js";
import type { BatchFile } from "./schema.js";
import { Template, type Values } from "./template.js";

const SUBJECT_CHARACTERS = 72;
const MOST_CHARACTERS = { prompt: 1_000_000, plan: 100_000_000 };

/** A flag beats `defaults`, and a task's own word beats both. */
export interface Flags {
  agent?: string;
  model?: string;
}

export interface Expanded {
  task: Planned;
  /** Where a key of the task was written, or else the task itself. */
  placeOf(key: "agent" | "model"): Data;
}

/** Each task comes after those that it needs. Throws `FileError`. */
export async function expand(batch: Data<BatchFile>, flags: Flags, around: Surroundings): Promise<Expanded[]> {
  const entries = inOrder(batch.at("tasks").items());
  const nameFor = namer(entries.map(({ id }) => id));
  const tasks: Expanded[] = [];
  let characters = 0;
  for (const named of entries) {
    const { id, entry } = named;
    const { names, values: items } = await itemsOf(entry.at("each"), around);
    const total = tasks.length + items.length;
    if (total > MOST_PLANNED) {
      throw entry.error(`This brings the batch to ${total} tasks, and the limit is ${MOST_PLANNED}. Split the batch.`);
    }
    const { fill, placeOf } = entryFiller(named, batch, flags, names, around.root);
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

function entryFiller({ id, entry }: Named, batch: Data<BatchFile>, flags: Flags, names: string[], root: string) {
  const defaults = batch.at("defaults");
  const template = (data: Data<string | undefined>) =>
    data.value === undefined ? undefined : new Template(data.with(data.value), names);
  const byDefault = (key: "agent" | "model" | "verify") =>
    entry.value[key] === undefined && (key === "verify" || !flags[key]) && defaults.value?.[key] !== undefined;
  const placeOf = (key: "agent" | "model" | "verify") => (byDefault(key) ? defaults.at(key) : entry.at(key));

  const prompt = new Template(entry.at("prompt"), names);
  const [agent, model, gate] = (["agent", "model", "verify"] as const).map((key) => template(placeOf(key)));
  const description = template(entry.at("description"));
  const verify = gate && commandFiller(gate);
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
      layer: { kind: "call", from, ...sandbox(values) },
      budget: { ...defaults.value?.budget, ...entry.value.budget },
      verify: verify?.(values),
    };
  }
  return { fill, placeOf };
}

function checkSize(place: Data, { name, prompt }: Planned, characters: number): void {
  if (!prompt.trim()) throw place.error(`The prompt of ${name} is empty. Fill in its item.`);
  const cure = "Put the material in a file and name that.";
  if (prompt.length > MOST_CHARACTERS.prompt)
    throw place.error(`The prompt of ${name} is over a million characters. ${cure}`);
  if (characters > MOST_CHARACTERS.plan) throw place.error(`The tasks hold over 100 million characters. ${cure}`);
}
