// What a task and a step cost on each backend. It runs under scripts/with-docker.
import { execFileSync } from "node:child_process";
import { openWorld } from "../../test/support/stage.js";
import { cordon, type Job, lap } from "../fan-out.js";
import { figure, inTurns, type Row } from "../figures.js";

const FEW = { children: 1, steps: 10 };
const [MORE_TASKS, MORE_STEPS] = [8, 180];

export const docker: Row = async (laps) => {
  const world = await openWorld({ env: { DOCKER_HOST: process.env.DOCKER_HOST } });
  const costsOn = async (name: string, ...flags: string[]) => {
    const run = (job: Job) => async () => {
      const since = Date.now();
      // One slot, so that the costs add up and do not overlap.
      const { ms } = await lap(world, cordon("--sandbox", name, "--concurrency", "1", ...flags), job);
      return { ms, execs: execsSince(since) };
    };
    await run(FEW)();
    const { few, tasks, steps } = await inTurns(laps, {
      few: run(FEW),
      tasks: run({ ...FEW, children: FEW.children + MORE_TASKS }),
      steps: run({ ...FEW, steps: FEW.steps + MORE_STEPS }),
    });
    const stepMs = (steps.ms - few.ms) / MORE_STEPS;
    const figures = [
      figure(`${name}: a run with one child of 10 steps`, few.ms, "ms"),
      figure("  each task more, its steps aside", (tasks.ms - few.ms) / MORE_TASKS - FEW.steps * stepMs, "ms"),
      figure("  each step more", stepMs, "ms"),
    ];
    return { figures, stepExecs: (steps.execs - few.execs) / MORE_STEPS };
  };
  const contained = await costsOn("docker", "--image", "cordon-test/node");
  const wrapped = await costsOn("bubblewrap");
  return [
    ...contained.figures,
    figure("  execs for each step more", contained.stepExecs, "", { atMost: 0 }),
    ...wrapped.figures,
  ];
};

/** The engine keeps only its latest events, so this counts too few in a run of many tasks. */
function execsSince(since: number): number {
  const span = ["--since", `${since / 1000}`, "--until", `${Date.now() / 1000}`];
  const events = execFileSync("docker", ["events", ...span, "--format", "{{.Action}}"], { encoding: "utf8" });
  return events.match(/^exec_create/gm)?.length ?? 0;
}
