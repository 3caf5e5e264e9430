import { stringify } from "yaml";
import type { Report } from "../../core/protocol/report.js";
import type { WorldOptions } from "../support/stage.js";
import { bash, type Entry, report, type World, world } from "../support/world.js";

/** A task whose id is also its script's name. */
export const task = (id: string, more: object = {}) => ({ id, prompt: `@@${id}`, ...more });

/** Runs a command that writes `file`, and reports, as often as it is asked. */
export const writes = (file: string, command = `echo ${file} > ${file}`): Entry[] => [
  bash(command),
  report(`wrote ${file}`, { file }),
];

export async function batchWorld(batch: object | string, { files, ...options }: WorldOptions = {}) {
  const text = typeof batch === "string" ? batch : stringify(batch);
  const w = await world({ ...options, files: { "batch.yaml": text, ...files } });
  return { ...w, batch: (...flags: string[]) => w.cordon("batch", "batch.yaml", "--json", ...flags) };
}

/** Each task's status, by its name in the batch. */
export const statuses = ({ run, tasks }: Report) =>
  Object.fromEntries(tasks.slice(1).map(({ id, status }) => [id.slice(run.length + 1), status]));

export const taskOf = ({ run, tasks }: Report, name: string) => tasks.find(({ id }) => id === `${run}.${name}`);

export const eventsOf = async (w: World, type: string) => (await w.trace()).filter((event) => event.type === type);
