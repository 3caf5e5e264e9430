// What it costs Redis to remove a run, alone and beside a long queue of another run's tasks.
import { newRunId } from "../../core/protocol/ids.js";
import type { Run } from "../../core/protocol/run.js";
import { connectStore } from "../../core/store/connect.js";
import type { Store } from "../../core/store/store.js";
import { openWorld } from "../../test/support/stage.js";
import { figure, inTurns, type Row } from "../figures.js";

const [SMALL, LARGE, OTHERS] = [100, 1000, 50_000];

export const removal: Row = async (laps) => {
  const [empty, crowded] = [await fleetWith(0), await fleetWith(OTHERS)];
  const { alone, beside, large } = await inTurns(laps, {
    alone: () => empty.remove(SMALL),
    beside: () => crowded.remove(SMALL),
    large: () => crowded.remove(LARGE),
  });
  await Promise.all([empty.close(), crowded.close()]);
  return [
    figure(`Removing a run of ${SMALL} queued tasks`, alone.ms, "ms"),
    figure(`The same, beside ${OTHERS} of another run`, beside.ms, "ms"),
    figure("  against alone", beside.ms / alone.ms, "times", { atMost: 2 }),
    figure(`A run of ${LARGE}, beside those`, large.ms, "ms"),
  ];
};

/** It has no worker, so every task stays in the queue. */
async function fleetWith(queued: number) {
  const world = await openWorld();
  const { url, cli } = await world.redis();
  const store = await connectStore(url);
  const starter = world.start(["run", "@@root", "--redis", url]);
  await starter.line(/No worker is listening/);
  starter.killGroup();
  const [id = ""] = await store.runs();
  const run = await store.run(id);
  if (!run) throw new Error(`The run did not start:\n${starter.stderr}`);
  await enqueue(store, run, queued);

  const remove = async (tasks: number) => {
    const id = await enqueue(store, run, tasks);
    cli("config", "resetstat");
    await store.remove(id, 1);
    const scripts = cli("info", "commandstats").matchAll(/cmdstat_eval(?:sha)?:calls=\d+,usec=(\d+)/g);
    if ((await store.fleet()).shareOf(id).queued > 0) throw new Error("The run's tasks are still queued.");
    return { ms: Array.from(scripts, ([, usec]) => Number(usec) / 1000).reduce((sum, ms) => sum + ms) };
  };
  return { remove, close: () => store.close().finally(world.close) };
}

/** Makes a copy of the run that has so many tasks besides its root. */
async function enqueue(store: Store, like: Run, tasks: number): Promise<string> {
  const id = newRunId();
  await store.create({ ...like, id, root: { ...like.root, id } }, new Map());
  for (let from = 0; from < tasks; from += SMALL)
    await Promise.all(Array.from({ length: SMALL }, (_, n) => store.wake(`${id}.${from + n}`)));
  return id;
}
