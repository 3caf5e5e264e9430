// A task's steps on a worker that is far from Redis, and on one that is beside it.
import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { join } from "node:path";
import { bash, report } from "../../test/support/script.js";
import { openWorld } from "../../test/support/stage.js";
import { figure, inTurns, median, type Row } from "../figures.js";
import { startLeanModel } from "../model.js";

const ROUND_TRIP_MS = 30;
const STEPS = 40;

export const distance: Row = async (laps) => {
  const { near, far } = await inTurns(laps, { near: () => stepsAt(0), far: () => stepsAt(ROUND_TRIP_MS) });
  return [
    figure("A step beside Redis, from a reply to the next request", near.ms, "ms"),
    figure(`The same, ${ROUND_TRIP_MS} ms from Redis`, far.ms, "ms"),
    figure("  round trips", far.trips, "a step", { atMost: 3 }),
  ];
};

async function stepsAt(roundTripMs: number) {
  const world = await openWorld();
  const { url } = await world.redis();
  const link = await openLink(Number(new URL(url).port), roundTripMs);
  const steps: { ms: number; trips: number }[] = [];
  let last = { at: 0, trips: 0 };
  const model = await startLeanModel(({ step, at }) => {
    if (step > 0) steps.push({ ms: at - last.at, trips: link.trips() - last.trips });
    last = { at: performance.now(), trips: link.trips() };
    return step === STEPS ? report("Done.", { file: "count.txt" }) : bash(`echo ${step} > count.txt`);
  });
  const env = { ANTHROPIC_BASE_URL: model.url, CORDON_HOME: join(world.root, "worker") };
  await world.start(["worker", "--redis", link.url], env).line(/Worker ready/);
  const { code, stderr } = await world.run("root", "--redis", url);
  model.close();
  world.close();
  link.close();
  if (code !== 0) throw new Error(`The task exited ${code}:\n${stderr.slice(-2000)}`);
  return { ms: median(steps.map(({ ms }) => ms)), trips: median(steps.map(({ trips }) => trips)) };
}

/** A proxy that holds each request back. One that is sent while another is held shares its round trip. */
async function openLink(port: number, roundTripMs: number) {
  let [trips, held] = [0, 0];
  const server = createServer({ noDelay: true }, (client) => {
    const redis = connect({ port, host: "127.0.0.1", noDelay: true });
    const endWith = (socket: Socket, other: Socket) => socket.on("error", () => {}).on("close", () => other.destroy());
    endWith(client, redis);
    endWith(redis, client).pipe(client);
    if (roundTripMs === 0) return void client.pipe(redis);
    client.on("data", (request) => {
      if (held++ === 0) trips++;
      setTimeout(() => {
        held--;
        redis.write(request);
      }, roundTripMs);
    });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const url = `redis://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return { url, trips: () => trips, close: () => server.close() };
}
