// One batch of ten thousand tasks, to show any cost that grows with the number that have landed.
import { bash, report } from "../../test/support/script.js";
import { openWorld } from "../../test/support/stage.js";
import { figure, type Row } from "../figures.js";
import { cpuMsOf } from "../meters.js";
import { startLeanModel } from "../model.js";

const TASKS = 10_000;
const PART = TASKS / 10;

export const batch: Row = async () => {
  const starts: { ms: number; cpuMs: number }[] = [];
  let lastRequestAt = 0;
  const model = await startLeanModel(({ script, step, at }) => {
    lastRequestAt = at;
    if (step > 0) return report("Done.", { file: `${script}.txt` });
    starts.push({ ms: at, cpuMs: cpuMsOf(child.pid ?? 0) });
    return bash(`echo done > ${script}.txt`);
  });
  const each = Array.from({ length: TASKS }, (_, index) => `job${index}`);
  const world = await openWorld({
    files: { "batch.json": JSON.stringify({ tasks: [{ id: "jobs", each, prompt: "@@{{item}}" }] }) },
    env: { ANTHROPIC_BASE_URL: model.url },
  });
  const { child, done } = world.start(["batch", "batch.json", "--json", "--max-usd", "100000"]);
  const { code, json, stderr } = await done.finally(model.close);
  const endMs = performance.now() - lastRequestAt;
  if (code !== 0 || json.files.length !== TASKS || starts.length !== TASKS)
    throw new Error(`The batch was not done (exit ${code}):\n${stderr.slice(-2000)}`);

  const costOf = (part: number, of: "ms" | "cpuMs") =>
    (starts[(part + 1) * PART - 1]?.[of] ?? 0) - (starts[part * PART]?.[of] ?? 0);
  const last = TASKS / PART - 1;
  return [
    figure("The first 1,000 tasks of 10,000", costOf(0, "ms"), "ms"),
    figure("The last 1,000", costOf(last, "ms"), "ms"),
    figure("The last against the first", costOf(last, "ms") / costOf(0, "ms"), "times", { atMost: 1.1 }),
    // The first also pay for compiling the code, which could hide a cost that grows.
    figure("  against the second, in CPU time", costOf(last, "cpuMs") / costOf(1, "cpuMs"), "times"),
    figure("From the last reply to the exit, git included", endMs / 1000, "s", { atMost: 20 }),
  ];
};
