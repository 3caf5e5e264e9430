// The job of most rows: a parent starts children, each of which appends lines to a file of its own.
import type { Env } from "../core/util/places.js";
import type { Outcome, Process } from "../test/support/process.js";
import { agent, bash, type Content, report } from "../test/support/script.js";
import type { World } from "../test/support/stage.js";
import { busyMs, memoryOf } from "./meters.js";
import { type Step, startLeanModel } from "./model.js";

export interface Entrant {
  start(world: World, env: Env, children: number): Process;
  /** Added to the input of each `Agent` call. */
  delegation?: object;
  ending(path: string): Content;
  /** A file as the job left it. */
  result(world: World, outcome: Outcome<unknown>, path: string): string | undefined;
}

export const cordon = (...flags: string[]): Entrant => ({
  start: (world, env, children) =>
    world.start(["run", "@@root", "--json", "--concurrency", `${children}`, "--max-usd", "1000", ...flags], env),
  ending: (file) => report("Done.", { file }),
  result: (world, { stdout }, path) => world.landed(JSON.parse(stdout), path),
});

export interface Job {
  children?: number;
  steps?: number;
  env?: Env;
  /** Default: a model that answers at once. */
  serve?: typeof startLeanModel;
  /** Sees each request, and may hold its reply back. */
  onStep?(step: Step, started: Process): void | Promise<void>;
}

/** Rejects unless the entrant did all the work. */
export async function lap(world: World, entrant: Entrant, job: Job = {}) {
  const { children = 16, steps = 10, env, serve = startLeanModel, onStep } = job;
  const names = Array.from({ length: children }, (_, index) => `job${index}`);
  let firstRequestAt = Infinity;
  const model = await serve(async (request) => {
    const { script, step, at } = request;
    firstRequestAt = Math.min(firstRequestAt, at);
    await onStep?.(request, started);
    if (script !== "root")
      return step < steps ? bash(`echo ${step} >> ${script}.txt`) : entrant.ending(`${script}.txt`);
    return step === 0 ? names.map((name) => agent(name, entrant.delegation)) : entrant.ending("job0.txt");
  });
  const [began, busy] = [performance.now(), busyMs()];
  const started = entrant.start(world, { ...env, ANTHROPIC_BASE_URL: model.url }, children);
  started.child.stdin.end();
  const outcome = await started.done.finally(model.close);
  const endedAt = performance.now();
  const times = { endedAt, ms: endedAt - began, cpuMs: busyMs() - busy, firstRequestMs: firstRequestAt - began };

  const lines = Array.from({ length: steps }, (_, step) => `${step}\n`).join("");
  if (outcome.code !== 0 || names.some((name) => entrant.result(world, outcome, `${name}.txt`) !== lines)) {
    throw new Error(`The job was not done (exit ${outcome.code}):\n${outcome.stderr.slice(-2000)}`);
  }
  world.git("clean", "-fdxq");
  return times;
}

/** The memory of all the entrant's processes, in MB, while every child waits for its last reply. */
export async function weigh(world: World, entrant: Entrant, children: number): Promise<number> {
  const steps = 10;
  const waiting: (() => void)[] = [];
  let memory = 0;
  const onStep: Job["onStep"] = async ({ script, step }, { child }) => {
    if (script === "root" || step !== steps) return;
    await new Promise<void>((resolve) => {
      if (waiting.push(resolve) < children) return;
      memory = memoryOf(child.pid ?? 0);
      for (const release of waiting) release();
    });
  };
  await lap(world, entrant, { children, steps, onStep });
  return memory;
}
