// Cordon against the peer, with its sandbox and without.
import { openWorld } from "../../test/support/stage.js";
import { cordon, type Entrant, lap } from "../fan-out.js";
import { figure, inTurns, type Row } from "../figures.js";
import { memoryOf } from "../meters.js";
import { peer } from "../peer.js";

export const race: Row = async (laps) => {
  const ours = await enter(cordon());
  const bare = await enter(peer({ sandboxed: false }));
  const boxed = await enter(peer({ sandboxed: true }));
  const times = await inTurns(laps, { ours: ours.lap, bare: bare.lap, boxed: boxed.lap });
  const all = [
    ["Cordon", { ...ours, ...times.ours }],
    ["The peer with no isolation", { ...bare, ...times.bare }],
    ["The peer with its sandbox", { ...boxed, ...times.boxed }],
  ] as const;
  return [
    ...all.flatMap(([name, { ms, cpuMs, firstRequestMs, requestKb, peakMb }]) => [
      figure(`${name}: 16 children of 10 steps`, ms, "ms"),
      figure("  CPU time", cpuMs, "ms"),
      figure("  start to first request", firstRequestMs, "ms"),
      figure("  a child's first request", requestKb, "KB", name === "Cordon" ? { atMost: 9 } : {}),
      figure("  peak memory", peakMb, "MB"),
    ]),
    figure("Speed against the peer with its sandbox", times.boxed.ms / times.ours.ms, "times", { atLeast: 5 }),
    figure("Speed against the peer with no isolation", times.bare.ms / times.ours.ms, "times", { atLeast: 1.5 }),
    figure("Start against the peer's", times.ours.firstRequestMs / times.bare.firstRequestMs, "times", { atMost: 3 }),
    figure("Different system prompts and tool lists among siblings", ours.prefixes, "", { atMost: 1 }),
  ];
};

/** The first lap warms the caches and takes the measures that would slow a timed one. */
async function enter(entrant: Entrant) {
  const world = await openWorld();
  const prefixes = new Set<string>();
  let [requestKb, peakMb] = [0, 0];
  await lap(world, entrant, {
    onStep({ script, step, body }, { child }) {
      peakMb = Math.max(peakMb, memoryOf(child.pid ?? 0));
      if (script === "root" || step > 0) return;
      const { system, tools } = JSON.parse(body);
      prefixes.add(JSON.stringify([system, tools]));
      requestKb = Math.max(requestKb, Buffer.byteLength(body) / 1000);
    },
  });
  return { requestKb, peakMb, prefixes: prefixes.size, lap: () => lap(world, entrant) };
}
