// One batch of ten thousand tasks, to show any cost that grows with the number that have landed.
import { bash, report } from "../../test/support/script.js";
import { openWorld } from "../../test/support/stage.js";
import { figure, type Row } from "../figures.js";
import { startLeanModel } from "../model.js";

const TASKS = 10_000;
const PART = TASKS / 10;

export const batch: Row = async () => {
  const starts: number[] = [];
  let lastRequestAt = 0;
  const model = await startLeanModel(({ script, step, at }) => {
    lastRequestAt = at;
    if (step > 0) return report("Done.", { file: `${script}.txt` });
    starts.push(at);
    return bash(`echo done > ${script}.txt`);
  });
  const each = Array.from({ length: TASKS }, (_, index) => `job${index}`);
  const world = await openWorld({
    files: { "batch.json": JSON.stringify({ tasks: [{ id: "jobs", each, prompt: "@@{{item}}" }] }) },
    env: { ANTHROPIC_BASE_URL: model.url },
  });
  const { code, json, stderr } = await world.cordon("batch", "batch.json", "--json", "--max-usd", "100000");
  const endMs = performance.now() - lastRequestAt;
  model.close();
  if (code !== 0 || json.files.length !== TASKS)
    throw new Error(`The batch was not done (exit ${code}):\n${stderr.slice(-2000)}`);

  const spanFrom = (first: number) => (starts[first + PART - 1] ?? 0) - (starts[first] ?? 0);
  const [firstMs, lastMs] = [spanFrom(0), spanFrom(TASKS - PART)];
  return [
    figure("The first 1,000 tasks of 10,000", firstMs, "ms"),
    figure("The last 1,000", lastMs, "ms"),
    figure("The last against the first", lastMs / firstMs, "times", { atMost: 1.1 }),
    figure("From the last reply to the exit, git included", endMs / 1000, "s", { atMost: 20 }),
  ];
};
