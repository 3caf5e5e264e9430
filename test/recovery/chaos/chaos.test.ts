// `npm run chaos` runs the long form, and `npm test` the short one. CHAOS_SEED chooses other faults.
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { engine, IMAGES, leftovers } from "../../docker/engine.js";
import { eventually, fleet, ofType } from "../fleet.js";
import { LEASE_MS, MODEL_FAULTS, PROCESS_FAULTS, planFaults } from "./faults.js";
import { jobOf } from "./job.js";

const long = import.meta.env.MODE === "chaos";
const size = long
  ? { leads: 10, leaves: 19, workers: 4, faults: 140 }
  : { leads: 2, leaves: 6, workers: 2, faults: 14 };
const seed = Number(process.env.CHAOS_SEED ?? 1);
/** Under scripts/with-docker, the sandboxes are containers. */
const inDocker = process.env.DOCKER_HOST === engine.DOCKER_HOST;

test(`chaos, seed ${seed}: no effect is lost or doubled, and nothing is left`, { timeout: 3_600_000 }, async () => {
  const job = jobOf(size);
  const plan = planFaults({ ...size, seed, requests: Math.floor(job.steps * 0.9) });
  const struck = {};
  let requests = 0;

  /** A fault on a process holds its request back until it strikes, so that it finds the run still going. */
  async function answer(reply) {
    const fault = plan.get(requests++);
    if (!fault) return reply;
    if (fault.kind in PROCESS_FAULTS) await strike(fault);
    struck[fault.kind] = (struck[fault.kind] ?? 0) + 1;
    return MODEL_FAULTS[fault.kind]?.(reply) ?? reply;
  }

  /** Faults overlap, but each process takes one at a time. Resolves when this one begins. */
  const busy = new Map();
  function strike({ kind, seat, length, delayMs }) {
    const target = kind === "Redis restart" ? redis : seats[seat];
    const free = Promise.all([busy.get(target), sleep(delayMs)]);
    busy.set(
      target,
      free.then(() => PROCESS_FAULTS[kind]({ redis, seat: target, length })),
    );
    return kind === "drain" ? undefined : free;
  }

  const faulty = Object.entries(job.scripts).map(([name, replies]) => [
    name,
    replies.map((reply) => () => answer(reply)),
  ]);
  const { w, redis, hire, begin, expectNoKeys } = await fleet({
    scripts: Object.fromEntries(faulty),
    env: inDocker ? engine : {},
  });
  const flags = ["--concurrency", "4", ...(inDocker ? ["--sandbox", "docker", "--image", IMAGES.node] : [])];
  const everyWorker = [];

  async function seatOf(name) {
    /** A worker that starts while Redis is away says so and exits, to be started again. */
    async function fill() {
      seat.worker = hire({ name, lease: `${LEASE_MS}ms`, flags });
      everyWorker.push(seat.worker);
      if (/Cannot reach Redis/.test(await seat.worker.line(/Worker ready|Cannot reach Redis/))) await fill();
    }
    async function vacate(signal) {
      seat.worker.kill(signal);
      const { code, stderr } = await seat.worker.done;
      expect(code, stderr).toBe(signal === "SIGTERM" ? 0 : null);
    }
    const seat = { worker: undefined, vacate, replace: (signal) => vacate(signal).then(fill) };
    await fill();
    return seat;
  }
  const seats = await Promise.all(Array.from({ length: size.workers }, (_, name) => seatOf(name)));

  const began = Date.now();
  const { json, stderr } = await begin("root", "--max-usd", "1000").done;
  const seconds = Math.round((Date.now() - began) / 1000);
  await Promise.all(busy.values());

  expect(
    json.tasks.filter(({ status }) => status !== "completed").map(({ id, reason }) => [id, reason]),
    stderr.slice(-2000),
  ).toEqual([]);
  expect(Object.values(struck).reduce((sum, count) => sum + count)).toBe(size.faults);
  expect(Object.fromEntries(json.files.map((path) => [path, w.landed(json, path)]))).toEqual(job.files);

  const trace = await w.trace();
  const tasks = Object.keys(job.scripts).length;
  const once = {
    "turn.started": tasks,
    "turn.stopped": tasks,
    "subagent.merged": tasks - 1,
    "model.responded": job.steps,
  };
  expect(Object.fromEntries(Object.keys(once).map((type) => [type, ofType(trace, type).length]))).toEqual(once);
  const receipts = ofType(trace, "tool.completed").map(({ task, receipt }) => `${task} ${receipt}`);
  expect(new Set(receipts).size).toBe(receipts.length);
  const charged = ofType(trace, "model.responded").length + ofType(trace, "model.failed").length;
  expect(charged, "every request that the model saw is in the bill").toBeGreaterThanOrEqual(requests);

  await expectNoKeys();
  await Promise.all(seats.map((seat) => seat.vacate("SIGTERM")));
  await eventually(() => expect(w.processes()).toEqual([]));
  if (inDocker) await eventually(async () => expect(await leftovers()).toBe(""));
  expect(
    everyWorker.flatMap((one) => one.stderr.match(/.*\n\s+at .*/g) ?? []),
    "stack traces",
  ).toEqual([]);

  const takeovers = ofType(trace, "task.activated").filter(({ crashes }) => crashes > 0);
  console.log({ seed, tasks, seconds, struck, steps: job.steps, requests, takeovers: takeovers.length });
});
