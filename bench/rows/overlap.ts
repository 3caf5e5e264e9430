// A reply that starts with a slow test command, and then takes as long again to write its other calls.
import { bash, call, report } from "../../test/support/script.js";
import { openWorld } from "../../test/support/stage.js";
import { figure, inTurns, type Row } from "../figures.js";
import { replyMs, startPacedModel, TOKENS_PER_SECOND } from "../paced-model.js";

const SECONDS = 5;
const FILES = 4;
const BYTES_PER_TOKEN = 4;

const command = bash(`sleep ${SECONDS}`);
const content = "x".repeat((SECONDS * TOKENS_PER_SECOND * BYTES_PER_TOKEN) / FILES - 80);
const writes = Array.from({ length: FILES }, (_, index) => call("Write", { file_path: `${index}.txt`, content }));

export const overlap: Row = async (laps) => {
  const world = await openWorld();
  async function lap() {
    const arrivals: number[] = [];
    const model = await startPacedModel(({ step, at }) => {
      arrivals.push(at);
      return step === 0 ? [command, ...writes] : report("Done.", { file: "0.txt" });
    });
    const { done } = world.start(["run", "@@root", "--json"], { ANTHROPIC_BASE_URL: model.url });
    const { code, json, stderr } = await done.finally(model.close);
    if (code !== 0 || json.files.length !== FILES) throw new Error(`The task exited ${code}:\n${stderr.slice(-2000)}`);
    const [first = 0, second = 0] = arrivals;
    return { ms: second - first - replyMs(command) };
  }
  const { step } = await inTurns(Math.min(laps, 3), { step: lap });
  const inTurnMs = SECONDS * 1000 + replyMs([command, ...writes]) - replyMs(command);
  return [
    figure("From the command's block to the next request", step.ms, "ms"),
    figure("  the command and the rest of the reply, one after the other", inTurnMs, "ms"),
    figure("The first against the second", step.ms / inTurnMs, "times", { atMost: 0.55 }),
  ];
};
