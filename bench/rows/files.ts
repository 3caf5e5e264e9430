// The race in a repository of 20,000 files.
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { openWorld, type World } from "../../test/support/stage.js";
import { cordon, lap } from "../fan-out.js";
import { figure, inTurns, type Row } from "../figures.js";

const FILES = 20_000;

export const files: Row = async (laps) => {
  const content = (n: number) => [`src/${n % 100}/${n}.js`, `export const value = ${n};\n`.repeat(100)];
  const small = await openWorld();
  const large = await openWorld({ files: Object.fromEntries(Array.from({ length: FILES }, (_, n) => content(n))) });
  // As a clone has them.
  large.git("gc", "--quiet");
  await Promise.all([lap(small, cordon()), lap(large, cordon())]);

  let made = 0;
  const fresh = (world: World) => join(world.root, `fresh-${made++}`);
  const settled = (timed: () => Promise<{ ms: number }>) => () => {
    execFileSync("sync", ["--file-system", large.root]);
    return timed();
  };
  const { base, warm, cold, checkout } = await inTurns(laps, {
    base: settled(() => lap(small, cordon())),
    warm: settled(() => lap(large, cordon())),
    cold: settled(() => lap(large, cordon(), { env: { CORDON_HOME: fresh(large) } })),
    checkout: settled(async () => {
      const began = performance.now();
      large.git("worktree", "add", "--quiet", "--detach", fresh(large));
      return { ms: performance.now() - began };
    }),
  });
  return [
    figure("1 file", base.ms, "ms"),
    figure("20,000 files, warm", warm.ms, "ms"),
    figure("20,000 files, with no state folder yet", cold.ms, "ms"),
    figure("git worktree add", checkout.ms, "ms"),
    figure("Warm against 1 file", warm.ms / base.ms, "times", { atMost: 1.5 }),
    figure("What cold adds to warm", (cold.ms - warm.ms) / checkout.ms, "checkouts", { atMost: 1 }),
  ];
};
