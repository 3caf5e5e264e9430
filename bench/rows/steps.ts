// One task of a thousand steps, each of which rewrites a file and leaves a large one alone.
import { request as post } from "node:http";
import { bash, report } from "../../test/support/script.js";
import { agentFile, openWorld } from "../../test/support/stage.js";
import { figure, inTurns, median, type Row } from "../figures.js";
import { startLeanModel } from "../model.js";

/** A step's time is the median of those this near it. */
const NEAR = 8;
const [EARLY, LATE] = [10, 1000];

export const steps: Row = async (laps) => {
  const { task } = await inTurns(laps, { task: longTask });
  return [
    figure("Step 10, from a reply to the next request", task.earlyMs, "ms"),
    figure("  of which the request's own size", task.earlyRequestMs, "ms"),
    figure("  traffic with Redis", task.earlyKb, "KB"),
    figure("Step 1,000", task.lateMs, "ms"),
    figure("  of which the request's own size", task.lateRequestMs, "ms"),
    figure("  traffic with Redis", task.lateKb, "KB"),
    figure(
      "Step 1,000 against step 10, the request's size aside",
      (task.lateMs - task.lateRequestMs) / (task.earlyMs - task.earlyRequestMs),
      "times",
      { atMost: 1.2 },
    ),
    figure("The same for traffic", task.lateKb / task.earlyKb, "times", { atMost: 1.2 }),
  ];
};

async function longTask() {
  const last = LATE + 3 * NEAR;
  const world = await openWorld({ files: { "agents/long.md": agentFile("long", `maxTurns: ${last + 1}`) } });
  const redis = await world.redis();
  const trafficKb = () => {
    const counts = redis.cli("info", "stats").matchAll(/total_net_(?:in|out)put_bytes:(\d+)/g);
    return Array.from(counts, ([, bytes]) => Number(bytes) / 1000).reduce((sum, one) => sum + one);
  };
  const [gaps, traffic, bodies] = [new Map<number, number>(), new Map<number, number>(), new Map<number, string>()];
  let repliedAt = 0;
  const model = await startLeanModel(({ step, at, body }) => {
    gaps.set(step, at - repliedAt);
    if (step === EARLY || step === LATE) bodies.set(step, body);
    // Asking Redis takes time, so traffic is counted just after the steps that are timed.
    if ([EARLY, LATE].some((mark) => step === mark + NEAR || step === mark + 3 * NEAR)) traffic.set(step, trafficKb());
    repliedAt = performance.now();
    if (step === last) return report("Done.", { file: "count.txt" });
    return bash(step === 0 ? "head -c 1000000 /dev/urandom > large.bin" : `echo ${step} > count.txt`);
  });
  Object.assign(world.env, { ANTHROPIC_BASE_URL: model.url });
  await world.worker("one");
  const flags = ["--agent", "long", "--redis", redis.url, "--max-usd", "100000", "--proof", "off"];
  const { code, stderr } = await world.run("root", ...flags);
  model.close();
  world.close();
  if (code !== 0) throw new Error(`The task exited ${code}:\n${stderr.slice(-2000)}`);

  const ms = (step: number) => median(Array.from({ length: 2 * NEAR + 1 }, (_, n) => gaps.get(step - NEAR + n) ?? 0));
  const kb = (step: number) => ((traffic.get(step + 3 * NEAR) ?? 0) - (traffic.get(step + NEAR) ?? 0)) / (2 * NEAR);
  const requestMs = (step: number) => sendingMs(bodies.get(step) ?? "");
  return {
    ...{ earlyMs: ms(EARLY), earlyKb: kb(EARLY), earlyRequestMs: await requestMs(EARLY) },
    ...{ lateMs: ms(LATE), lateKb: kb(LATE), lateRequestMs: await requestMs(LATE) },
  };
}

/** What any client would need to turn this request into JSON and get it to the model. */
async function sendingMs(body: string): Promise<number> {
  const request: unknown = JSON.parse(body);
  let arrivedAt = 0;
  const model = await startLeanModel(({ at }) => {
    arrivedAt = at;
    return "Done.";
  });
  const times: number[] = [];
  while (times.length < 30) {
    const began = performance.now();
    await new Promise((resolve, reject) =>
      post(`${model.url}/v1/messages`, { method: "POST" }, (reply) => reply.resume().on("end", resolve))
        .on("error", reject)
        .end(JSON.stringify(request)),
    );
    times.push(arrivedAt - began);
  }
  model.close();
  return median(times);
}
