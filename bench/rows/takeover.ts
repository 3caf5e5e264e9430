// How soon a dead worker's task goes on with default settings, and whether a worker that is only busy keeps its tasks.
import { EventEmitter, once } from "node:events";
import { availableParallelism } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { bash, report } from "../../test/support/script.js";
import { openWorld, type World } from "../../test/support/stage.js";
import { figure, median, type Row } from "../figures.js";
import { busyMs } from "../meters.js";
import { startLeanModel } from "../model.js";

/** The kills are spread over this time, so that they fall at different points between two renewals of the lease. */
const SPREAD_MS = 2000;
/** Every slot of two workers. */
const BUSY = { tasks: 32, seconds: 30 };

const LEAST_LOCK_MS = `
local least = math.huge
for _, lock in ipairs(redis.call('KEYS', 'cordon:tasks:*:lock')) do least = math.min(least, redis.call('PTTL', lock)) end
return least < math.huge and least or false`;

export const takeover: Row = async (laps) => {
  const seconds: number[] = [];
  for (let lap = 0; lap < laps; lap++) seconds.push(await secondsAfterKill((SPREAD_MS * lap) / laps));
  const busy = await underLoad();
  return [
    figure("From a worker's death to its task's next request", median(seconds), "s"),
    figure("  the longest", Math.max(...seconds), "s", { atMost: 10 }),
    figure(`False takeovers, while ${BUSY.tasks} tasks spin for ${BUSY.seconds} s`, busy.takeovers, "", { atMost: 0 }),
    figure("  share of the cores in use", busy.share, "%", { atLeast: 90 }),
    figure("  the least that was left of a lease", busy.leastMs / 1000, "s"),
  ];
};

async function readyWorker(world: World, name: string) {
  const worker = await world.worker(name);
  await worker.line(/Worker ready/);
  return worker;
}

async function secondsAfterKill(delayMs: number): Promise<number> {
  const requests = new EventEmitter();
  let killedAt = 0;
  const model = await startLeanModel(async ({ step, at }) => {
    if (step === 0) return bash("echo 1 >> log.txt");
    requests.emit("second", at);
    if (!killedAt) await once(requests, "second");
    return report("Done.", { file: "log.txt" });
  });
  const world = await openWorld({ env: { ANTHROPIC_BASE_URL: model.url } });
  const first = await readyWorker(world, "first");
  const running = world.run("root", "--redis", (await world.redis()).url);
  await once(requests, "second");
  await Promise.all([readyWorker(world, "second"), sleep(SPREAD_MS + delayMs)]);
  first.killGroup();
  killedAt = performance.now();
  const [at] = await once(requests, "second");
  const { json, stderr } = await running;
  const landed = world.landed(json, "log.txt");
  model.close();
  world.close();
  if (landed !== "1\n") throw new Error(`The task was not done:\n${stderr.slice(-2000)}`);
  return (at - killedAt) / 1000;
}

async function underLoad() {
  const spin = bash(`while ((SECONDS < ${BUSY.seconds})); do :; done`);
  const model = await startLeanModel(({ step }) => (step === 0 ? spin : report("Done.", { file: "README.md" })));
  const each = Array.from({ length: BUSY.tasks }, (_, index) => `job${index}`);
  const world = await openWorld({
    files: { "batch.json": JSON.stringify({ tasks: [{ id: "jobs", each, prompt: "@@{{item}}" }] }) },
    env: { ANTHROPIC_BASE_URL: model.url },
  });
  const redis = await world.redis();
  await Promise.all([readyWorker(world, "first"), readyWorker(world, "second")]);

  const [began, busy] = [performance.now(), busyMs()];
  let leastMs = Number.POSITIVE_INFINITY;
  const sampling = setInterval(() => {
    leastMs = Math.min(leastMs, Number(redis.cli("eval", LEAST_LOCK_MS, "0") || leastMs));
  }, 250);
  const { code, stderr } = await world.cordon("batch", "batch.json", "--redis", redis.url, "--max-usd", "1000");
  clearInterval(sampling);
  const share = (100 * (busyMs() - busy)) / (performance.now() - began) / availableParallelism();
  const takeovers = (await world.trace()).filter(({ type, crashes }) => type === "task.activated" && crashes).length;
  model.close();
  world.close();
  if (code !== 0) throw new Error(`The batch exited ${code}:\n${stderr.slice(-2000)}`);
  return { takeovers, share, leastMs };
}
