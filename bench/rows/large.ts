// A task that writes 540 MB, which cannot be compressed, in one command.
import { bash, report } from "../../test/support/script.js";
import { openWorld } from "../../test/support/stage.js";
import { figure, type Row } from "../figures.js";
import { processesFrom, totalMb } from "../meters.js";

const TOTAL_MB = 540;
/** Weighing a large process takes tens of milliseconds, and holds it up meanwhile. */
const SAMPLE_MS = 100;

export const large: Row = async () => {
  const figures = [];
  for (const files of [6, 540]) {
    const { ms, peakMb, besideMb } = await write(files);
    figures.push(
      figure(`${files} files of ${TOTAL_MB / files} MB`, ms, "ms"),
      figure("  peak memory", peakMb, "MB"),
      figure("  peak memory beside Redis's one copy", besideMb, "MB", { atMost: 500 }),
    );
  }
  return figures;
};

async function write(files: number) {
  const command = `for n in $(seq ${files}); do head -c ${TOTAL_MB / files}M /dev/urandom > $n.bin; done`;
  const world = await openWorld({ scripts: { root: [bash(command), report("Done.", { file: "1.bin" })] } });
  const began = performance.now();
  const { child, done } = world.start(["run", "@@root", "--json", "--proof", "off"]);
  let [peakMb, besideMb, copyMb] = [0, 0, 0];
  const sampler = setInterval(() => {
    const all = processesFrom(child.pid ?? 0);
    // Redis has the copy for only a part of the run.
    const heldMb = Math.min(TOTAL_MB, totalMb(all.filter(({ program }) => program === "redis-server")));
    peakMb = Math.max(peakMb, totalMb(all));
    besideMb = Math.max(besideMb, totalMb(all) - heldMb);
    copyMb = Math.max(copyMb, heldMb);
  }, SAMPLE_MS);
  const { code, json, stderr } = await done.finally(() => clearInterval(sampler));
  const ms = performance.now() - began;
  if (code !== 0 || json.files.length !== files) throw new Error(`The task exited ${code}:\n${stderr.slice(-2000)}`);
  if (copyMb < TOTAL_MB) throw new Error("No sample found the files in Redis, so the peak may have been missed.");
  world.close();
  return { ms, peakMb, besideMb };
}
