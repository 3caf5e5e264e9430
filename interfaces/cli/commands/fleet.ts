// What commands show of a fleet: its workers, and everyone's runs.

import type { Command } from "commander";
import { UsageError } from "../../../core/util/errors.js";
import { dollars, oneLine, plural } from "../../../core/util/text.js";
import { archivesIn, runPart } from "../../../orchestrator/run/archive/runs.js";
import { processContext } from "../../../orchestrator/run/context.js";
import { ago, dotted } from "../../../orchestrator/run/view/format.js";
import {
  type FleetRunListing,
  type FleetWorker,
  listFleetRuns,
  openFleetRun,
  openRun,
  readFleet,
} from "../../api/index.js";
import { defaultRedis } from "../../api/options.js";
import type { HostOptions, ListOptions } from "../../api/types.js";
import type { OutputFlags } from "../ci/outputs.js";
import { type JsonFlag, jsonFlag, type RedisFlag, redisFlag, withDescriptions } from "../flags.js";
import { followRun } from "../follow.js";
import { note, print, printJson } from "../output.js";
import type { FollowedRun } from "../progress.js";
import { table } from "../views/layout.js";
import { mark, type Style, styleOf, tint } from "../views/style.js";

export const workersCommand = (command: Command) =>
  withDescriptions(jsonFlag(redisFlag(command)), { "--redis": "the fleet's Redis (default: CORDON_REDIS_URL)" }).action(
    async ({ json, redis }: JsonFlag & RedisFlag) => {
      const fleet = await readFleet({ redis });
      if (json) return printJson(fleet);
      const style = styleOf();
      const headings = ["WORKER", "STATE", "SLOTS", "SANDBOX", "VERSION", "STARTED", "CEILINGS"].map(style.dim);
      if (fleet.workers.length === 0) note("No worker is listening. Start one with cordon worker.");
      else print([...table(style, [headings, ...fleet.workers.map(workerRow)]), ""]);
      print([dotted(`${plural(fleet.queued, "task")} queued`, `${dollars(fleet.usdToday)} spent today (UTC)`)]);
    },
  );

const workerRow = ({ name, draining, busy, slots, sandbox, version, startedAt, maxUsd }: FleetWorker): string[] => [
  oneLine(name, 80),
  draining ? "draining" : "ready",
  `${busy}/${slots}`,
  oneLine(sandbox ?? "-"),
  oneLine(version ?? "-"),
  ago(Date.now() - startedAt),
  dotted(ceiling(maxUsd.perRun, "a run"), ceiling(maxUsd.perDay, "a day")) || "none",
];

const ceiling = (usd: number | undefined, per: string) => usd !== undefined && `${dollars(usd)} ${per}`;

export async function printFleetRuns({ json, redis, status, agent, since = 0 }: JsonFlag & RedisFlag & ListOptions) {
  const all = await listFleetRuns({ redis, onNotice: note });
  const runs = all.filter(
    (run) =>
      run.createdAt >= since &&
      (agent ?? run.agent) === run.agent &&
      (status?.includes(run.status === "queued" || run.status === "waiting" ? "running" : run.status) ?? true),
  );
  if (json) return printJson({ runs });
  if (runs.length === 0) return note(all.length > 0 ? "No run fits those filters." : "The fleet has no runs now.");
  const style = styleOf();
  const headings = ["RUN", "OWNER", "REPOSITORY", "STATUS", "SLOTS", "QUEUED", "STARTED", "COST", "PROMPT"];
  print(table(style, [headings.map(style.dim), ...runs.map((run) => runRow(style, run))]));
  if (runs.some(({ hosted }) => !hosted))
    note("\nA run with no host stays until it is fetched. In a clone of its repository: cordon watch RUN --fetch");
}

const runRow = (style: Style, run: FleetRunListing): string[] => [
  run.id,
  oneLine(run.owner ?? "-", 24),
  oneLine(run.repository ?? "-", 40),
  stateOf(style, run) + (run.hosted ? "" : ", no host"),
  String(run.slots),
  String(run.queued),
  ago(Date.now() - run.createdAt),
  dollars(run.usd),
  oneLine(run.prompt, 100),
];

function stateOf(style: Style, { status, ahead = 0 }: FleetRunListing): string {
  if (status === "queued") return `${mark(style, "waiting")} queued, ${ahead === 0 ? "next" : `${ahead} ahead`}`;
  return `${mark(style, status)} ${status === "waiting" ? status : tint(style, status)}`;
}

export function isHere(ref: string): boolean {
  const name = runPart(ref);
  return name === "last" || archivesIn(processContext({}).home).some(({ id }) => id.startsWith(name));
}

/** Whether `ref` can only mean someone else's run: there is a fleet to look in, and no run on this machine fits. */
export const isOthers = (ref: string, { redis = defaultRedis(process.env) }: RedisFlag): boolean =>
  redis !== undefined && !isHere(ref);

export async function withAnyRun(ref: string, options: HostOptions, use: (run: FollowedRun) => Promise<void>) {
  if (!isOthers(ref, options)) return use(await openRun(ref, options));
  const run = await openFleetRun(ref, options);
  await use(run).finally(() => run.close());
}

export async function watchOthers(ref: string, flags: JsonFlag & RedisFlag & OutputFlags): Promise<void> {
  if (flags.pr || flags.notify || flags.junit || flags.markdown)
    throw new UsageError("--pr, --notify, --junit and --markdown need the run on this machine. Add --fetch.");
  const opening = openFleetRun(ref, { redis: flags.redis });
  const report = await followRun(opening, { ...flags, watchOnly: true, unarchived: true });
  await (await opening).close();
  const left = (await listFleetRuns({ redis: flags.redis })).find(({ id, hosted }) => id === report?.run && !hosted);
  if (left) note(`\nIt has no host. To land it, in a clone of its repository: cordon watch ${left.id} --fetch`);
}
