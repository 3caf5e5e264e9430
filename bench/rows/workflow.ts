// The same 1,000 agents, from a script and from a batch file.
import { bash, report } from "../../test/support/script.js";
import { openWorld, type World } from "../../test/support/stage.js";
import { cordon, lap } from "../fan-out.js";
import { figure, inTurns, type Row } from "../figures.js";
import { busyMs } from "../meters.js";
import { startLeanModel } from "../model.js";

const AGENTS = 1000;
const names = Array.from({ length: AGENTS }, (_, index) => `job${index}`);

const files = {
  "batch.json": JSON.stringify({ tasks: [{ id: "t", each: names, prompt: "@@{{item}}" }] }),
  "workflows/all.js": `export const meta = {};\nawait pipeline(${JSON.stringify(names)}, (name) => agent("@@" + name));\n`,
};

async function costOf(world: World, command: string[]) {
  const model = await startLeanModel(({ script, step }) =>
    step === 0 ? bash(`echo done > ${script}.txt`) : report("Done.", { file: `${script}.txt` }),
  );
  const [began, busy] = [performance.now(), busyMs()];
  const started = world.start([...command, "--json", "--max-usd", "1000"], { ANTHROPIC_BASE_URL: model.url });
  const { json, stderr } = await started.done.finally(model.close);
  if (json.status !== "completed" || json.files.length !== AGENTS)
    throw new Error(`The job was not done:\n${stderr.slice(-2000)}`);
  return { ms: (performance.now() - began) / AGENTS, cpuMs: (busyMs() - busy) / AGENTS };
}

export const workflow: Row = async (laps) => {
  const world = await openWorld({ files });
  // Otherwise the batch alone would pay for the cold caches.
  await lap(world, cordon(), { steps: 1 });
  const { batch, script } = await inTurns(Math.min(laps, 3), {
    batch: () => costOf(world, ["batch", "batch.json"]),
    script: () => costOf(world, ["run", "--workflow", "all"]),
  });
  return [
    figure("Each of 1,000 agents in a batch", batch.ms, "ms"),
    figure("  CPU time", batch.cpuMs, "ms"),
    figure("Each of 1,000 agents in a workflow", script.ms, "ms"),
    figure("  CPU time", script.cpuMs, "ms"),
    figure("Workflow against batch", script.ms / batch.ms, "times", { atMost: 1 }),
  ];
};
