// A batch of a thousand tasks on one worker and on four. It is long enough to need only one lap.
import { availableParallelism } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { bash, report } from "../../test/support/script.js";
import { openWorld } from "../../test/support/stage.js";
import { figure, type Row } from "../figures.js";
import { busyMs } from "../meters.js";
import { startLeanModel } from "../model.js";

const TASKS = 1000;
const MODEL_MS = 200;
/** Few enough that four workers do not fill two cores. */
const SLOTS = 2;

export const fleet: Row = async () => {
  const [one, four] = [await batchOn(1), await batchOn(4)];
  return [
    figure(`1 worker of ${SLOTS} slots`, one.rate, "tasks/s"),
    figure("  share of the cores in use", one.busy, "%"),
    figure(`4 workers of ${SLOTS} slots`, four.rate, "tasks/s"),
    figure("  share of the cores in use", four.busy, "%"),
    figure("4 against 1", four.rate / one.rate, "times", { atLeast: 3.5 }),
  ];
};

async function batchOn(workers: number) {
  const model = await startLeanModel(async ({ script, step }) => {
    await sleep(MODEL_MS);
    return step === 0 ? bash(`echo done > ${script}.txt`) : report("Done.", { file: `${script}.txt` });
  });
  const each = Array.from({ length: TASKS }, (_, index) => `job${index}`);
  const world = await openWorld({
    files: { "batch.json": JSON.stringify({ tasks: [{ id: "jobs", each, prompt: "@@{{item}}" }] }) },
    env: { ANTHROPIC_BASE_URL: model.url },
  });
  const { url } = await world.redis();
  for (let n = 0; n < workers; n++)
    await (await world.worker(`${n}`, "--concurrency", `${SLOTS}`)).line(/Worker ready/);

  const [began, busy] = [performance.now(), busyMs()];
  const outcome = await world.cordon("batch", "batch.json", "--json", "--redis", url, "--max-usd", "100000");
  const [ms, cpuMs] = [performance.now() - began, busyMs() - busy];
  model.close();
  world.close();
  if (outcome.code !== 0 || outcome.json.files.length !== TASKS) {
    throw new Error(`The batch was not done (exit ${outcome.code}):\n${outcome.stderr.slice(-2000)}`);
  }
  return { rate: TASKS / (ms / 1000), busy: (100 * cpuMs) / ms / availableParallelism() };
}
