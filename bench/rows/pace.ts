// The race with a model at a real pace, against the time that the model and the commands take by themselves.
import { execFileSync } from "node:child_process";
import { openWorld, type World } from "../../test/support/stage.js";
import { cordon, lap } from "../fan-out.js";
import { figure, inTurns, type Row } from "../figures.js";
import type { Answer, Step } from "../model.js";
import { replyMs, startPacedModel } from "../paced-model.js";
import { cachedShare } from "../prefix-cache.js";

const STEPS = 10;

export const pace: Row = async (laps) => {
  const world = await openWorld();
  await lap(world, cordon(), { steps: 1 });
  const { job } = await inTurns(Math.min(laps, 3), { job: () => pacedLap(world) });
  return [
    figure("16 children of 10 steps, at a real pace", job.ms, "ms"),
    figure("  the model's and the commands' own time", job.ownMs, "ms"),
    figure("  start to first request", job.firstRequestMs, "ms"),
    figure("  from the parent's reply to the last child's first request", job.spawnMs, "ms"),
    figure("  from the last reply to the exit", job.endMs, "ms"),
    figure("The job against its own time", job.ms / job.ownMs, "times", { atMost: 1.03 }),
    figure("Input tokens that a prefix cache would serve", 100 * job.cached, "%"),
    figure("A child's first request", job.requestKb, "KB", { atMost: 9 }),
  ];
};

async function pacedLap(world: World) {
  const requests: (Step & { ms: number })[] = [];
  const serve = (answer: Answer) =>
    startPacedModel(async (request) => {
      const content = await answer(request);
      requests.push({ ...request, ms: replyMs(content) });
      return content;
    });
  const { ms, firstRequestMs, endedAt } = await lap(world, cordon(), { steps: STEPS, serve });

  const of = (name: string) => requests.filter(({ script }) => script === name);
  const modelMs = (name: string) => of(name).reduce((sum, request) => sum + request.ms, 0);
  const children = requests.filter(({ script, step }) => script !== "root" && step === 0);
  const [spawned = 0, reported = 0] = of("root").map((request) => request.at + request.ms);
  return {
    ms,
    ownMs: modelMs("root") + Math.max(...children.map(({ script }) => modelMs(script))) + commandsMs(world),
    firstRequestMs,
    spawnMs: Math.max(...children.map(({ at }) => at)) - spawned,
    endMs: endedAt - reported,
    cached: cachedShare(requests),
    requestKb: Math.max(...children.map(({ body }) => Buffer.byteLength(body))) / 1000,
  };
}

/** One child's commands, with no sandbox. Given a socket as its input, bash would read `.bashrc` first. */
function commandsMs({ root }: World): number {
  const began = performance.now();
  for (let step = 0; step < STEPS; step++)
    execFileSync("bash", ["-c", `echo ${step} >> own.txt`], { cwd: root, stdio: "ignore" });
  return performance.now() - began;
}
