// The runs of a shared Redis, whoever started them.

import type { Status } from "../../../core/protocol/report.js";
import type { Run } from "../../../core/protocol/run.js";
import { type Share, type Store, StoreDamaged } from "../../../core/store/store.js";
import { UsageError } from "../../../core/util/errors.js";
import { formatList } from "../../../core/util/text.js";
import { runPart } from "../archive/runs.js";

export interface FleetRunListing extends Share {
  id: string;
  owner: string | null;
  repository: string | null;
  createdAt: number;
  prompt: string;
  agent: string;
  /** `queued`: for a slot. `waiting`: for an answer, a rate limit or money. */
  status: "running" | "queued" | "waiting" | Status;
  usd: number;
  /** Whether a process is there to land its result. If not, the result stays until it is fetched. */
  hosted: boolean;
}

/** Newest first. A run that cannot be read is left out, with a notice. */
export async function listSharedRuns(store: Store, notify: (text: string) => void): Promise<FleetRunListing[]> {
  const [ids, fleet] = await Promise.all([store.runs(), store.fleet()]);
  const listings = ids.map((id) =>
    listingOf(store, id, fleet.shareOf(id)).catch((error: unknown) => {
      if (!(error instanceof StoreDamaged)) throw error;
      notify(`Run ${id} is left out. ${error.message}`);
    }),
  );
  return (await Promise.all(listings)).flatMap((one) => one ?? []).sort((a, b) => b.createdAt - a.createdAt);
}

async function listingOf(store: Store, id: string, share: Share): Promise<FleetRunListing | undefined> {
  const [run, status, usd, { hosted }] = await Promise.all([
    store.run(id),
    statusOf(store, id, share),
    store.spentBy(id),
    store.followers(id),
  ]);
  if (!run) return undefined;
  const { user: owner = null, repository = null, createdAt, root } = run;
  const prompt = root.fork?.text ?? root.prompt;
  return { id, owner, repository, createdAt, prompt, agent: root.agent, status, usd, hosted, ...share };
}

async function statusOf(store: Store, id: string, { slots, queued }: Share): Promise<FleetRunListing["status"]> {
  if (slots > 0) return "running";
  if (queued > 0) return "queued";
  const last = (await store.journal(id)).findLast(({ type }) => type === "turn.started" || type === "turn.stopped");
  return last?.type === "turn.stopped" ? last.status : "waiting";
}

/** `ref` is a run's id or a unique prefix, or the id of one of its tasks. */
export async function findSharedRun(store: Store, ref: string): Promise<Run | undefined> {
  const name = runPart(ref);
  const [id, ...others] = name ? (await store.runs()).filter((one) => one.startsWith(name)) : [];
  if (id && others.length > 0)
    throw new UsageError(`${name} starts several runs: ${formatList([id, ...others])}. Give more of the id.`);
  return id === undefined ? undefined : store.run(id);
}
