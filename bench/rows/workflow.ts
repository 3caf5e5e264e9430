// The same 1,000 agents, from a script and from a batch file.
import { bash, report } from "../../test/support/script.js";
import { openWorld, type World } from "../../test/support/stage.js";
import { figure, inTurns, type Row } from "../figures.js";
import { startLeanModel } from "../model.js";

const AGENTS = 1000;
const names = Array.from({ length: AGENTS }, (_, index) => `job${index}`);

const files = {
  "batch.json": JSON.stringify({ tasks: [{ id: "t", each: names, prompt: "@@{{item}}" }] }),
  "workflows/all.js": `export const meta = {};\nawait pipeline(${JSON.stringify(names)}, (name) => agent("@@" + name));\n`,
};

async function lap(world: World, command: string[]) {
  const model = await startLeanModel(({ script, step }) =>
    step === 0 ? bash(`echo done > ${script}.txt`) : report("Done.", { file: `${script}.txt` }),
  );
  const began = performance.now();
  const started = world.start([...command, "--json", "--max-usd", "1000"], { ANTHROPIC_BASE_URL: model.url });
  const { json, stderr } = await started.done.finally(model.close);
  if (json.status !== "completed" || json.files.length !== AGENTS)
    throw new Error(`The job was not done:\n${stderr.slice(-2000)}`);
  return { ms: (performance.now() - began) / AGENTS };
}

export const workflow: Row = async (laps) => {
  const world = await openWorld({ files });
  const { batch, script } = await inTurns(Math.min(laps, 3), {
    batch: () => lap(world, ["batch", "batch.json"]),
    script: () => lap(world, ["run", "--workflow", "all"]),
  });
  return [
    figure("Each of 1,000 agents in a batch", batch.ms, "ms"),
    figure("Each of 1,000 agents in a workflow", script.ms, "ms"),
    figure("Workflow against batch", script.ms / batch.ms, "times", { atMost: 1 }),
  ];
};
