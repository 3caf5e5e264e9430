// `npm run chaos` runs the long form, and `npm run test:all` the short one. CHAOS_SEED chooses other faults,
// CHAOS_FAULTS how many the long form has, and CHAOS_LEASE_MS the lease, which the faults' lengths follow.
import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { engine, IMAGES, leftovers } from "../../docker/engine.js";
import { eventually, fleet, ofType, replicated } from "../fleet.js";
import { LEASE_MS, MODEL_FAULTS, planFaults, REDIS_FAULTS, WORKER_FAULTS } from "./faults.js";
import { jobOf } from "./job.js";

const faults = Number(process.env.CHAOS_FAULTS ?? 0);
/** The long job has about four steps for each fault. The short one meets each kind of fault once or twice. */
const size = faults
  ? { leads: Math.ceil(faults / 21), leaves: 19, workers: 4, faults }
  : { leads: 2, leaves: 6, workers: 2 };
const CALL_LOST = /The sandbox died during this call/g;
const seed = Number(process.env.CHAOS_SEED ?? 1);
/** Under scripts/with-docker, the sandboxes are containers. */
const inDocker = process.env.DOCKER_HOST === engine.DOCKER_HOST;

test(`chaos, seed ${seed}: no effect is lost or doubled, and nothing is left`, { timeout: 3_600_000 }, async () => {
  const job = jobOf(size);
  const tasks = Object.keys(job.scripts).length;
  const plan = planFaults({ ...size, seed, steps: job.steps });
  const struck = {};
  let requests = 0;

  /** A fault on a process holds its request back until it strikes, so that it finds the run still going. */
  async function answer(reply) {
    const fault = plan.get(requests++);
    if (!fault) return reply;
    if (!(fault.kind in MODEL_FAULTS)) await strike(fault);
    struck[fault.kind] = (struck[fault.kind] ?? 0) + 1;
    return MODEL_FAULTS[fault.kind]?.(reply) ?? reply;
  }

  /** Faults overlap, but each process takes one at a time. Resolves when this one begins. */
  const busy = new Map();
  function strike({ kind, seat, length, delayMs }) {
    const target = kind in REDIS_FAULTS ? redis : seats[seat];
    const act = REDIS_FAULTS[kind] ?? WORKER_FAULTS[kind];
    const free = Promise.all([busy.get(target), sleep(delayMs)]);
    busy.set(
      target,
      free.then(() => act({ redis, seat: target, length, untilRecovered, onThaw })),
    );
    return kind === "drain" ? undefined : free;
  }

  /** The times around each rewind. A request made then may be in neither Redis nor the archive, and so in no bill. */
  const rewinds = [];
  const isNearRewind = (at) => rewinds.some(({ from, to }) => from <= at && at <= to);
  /** A worker that froze at such a time sends its requests only now. */
  function onThaw(since) {
    if (isNearRewind(since)) rewinds.push({ from: Date.now(), to: Date.now() + LEASE_MS / 2 });
  }
  async function untilRecovered(rewind) {
    const span = { from: Date.now() - LEASE_MS, to: Number.POSITIVE_INFINITY };
    rewinds.push(span);
    await rewind();
    const runs = join(w.state, "runs");
    const archived = () => statSync(join(runs, readdirSync(runs)[0], "journal.jsonl")).size;
    const before = archived();
    // Once the archive grows again, the host and Redis agree.
    void eventually(() => expect(archived()).toBeGreaterThan(before)).then(
      () => Object.assign(span, { to: Date.now() }),
      () => {},
    );
  }

  const faulty = Object.entries(job.scripts).map(([name, replies]) => [
    name,
    // Like a real model, it makes a call again when it is told that the call was lost with its sandbox.
    [({ step, raw }) => answer(replies[Math.min(step - (raw.match(CALL_LOST)?.length ?? 0), replies.length - 1)])],
  ]);
  const redis = await replicated();
  const { w, hire, begin } = await fleet({
    files: { ...job.committed, "cordon.yaml": `budget: { tasks: ${tasks} }\n` },
    server: redis.pair.primary,
    address: () => redis.proxy.url,
    scripts: Object.fromEntries(faulty),
    env: inDocker ? engine : {},
  });
  const flags = ["--concurrency", "4", ...(inDocker ? ["--sandbox", "docker", "--image", IMAGES.node] : [])];
  const everyWorker = [];

  async function seatOf(name) {
    /** A worker that starts while Redis is away or failing over says so and exits, to be started again. */
    async function fill() {
      seat.worker = hire({ name, lease: `${LEASE_MS}ms`, flags });
      everyWorker.push(seat.worker);
      if (!/Worker ready/.test(await seat.worker.line(/Worker ready|Cannot reach Redis|is a replica/))) await fill();
    }
    async function vacate(signal) {
      seat.worker.kill(signal);
      const { code, stderr } = await seat.worker.done;
      expect(code, stderr).toBe(signal === "SIGTERM" ? 0 : null);
    }
    const cache = join(w.root, `worker-${name}`, "cache");
    const seat = { worker: undefined, cache, vacate, replace: (signal) => vacate(signal).then(fill) };
    await fill();
    return seat;
  }
  const seats = await Promise.all(Array.from({ length: size.workers }, (_, name) => seatOf(name)));

  const began = Date.now();
  const { json, stderr } = await begin("root", "--max-usd", "1000").done;
  const seconds = Math.round((Date.now() - began) / 1000);
  expect(json.status, json.reason).toBe("completed");
  await Promise.all(busy.values());

  expect(
    json.tasks.filter(({ status }) => status !== "completed").map(({ id, reason }) => [id, reason]),
    stderr.slice(-2000),
  ).toEqual([]);
  expect(Object.values(struck).reduce((sum, count) => sum + count)).toBe(plan.size);
  expect(Object.fromEntries(json.files.map((path) => [path, w.landed(json, path)]))).toEqual(job.files);

  const trace = await w.trace();
  const lostCalls = ofType(trace, "tool.completed").filter((event) => JSON.stringify(event).match(CALL_LOST)).length;
  const once = {
    "turn.started": tasks,
    "turn.stopped": tasks,
    "subagent.merged": tasks - 1,
    "model.responded": job.steps + lostCalls,
  };
  expect(Object.fromEntries(Object.keys(once).map((type) => [type, ofType(trace, type).length]))).toEqual(once);
  const receipts = ofType(trace, "tool.completed").map(({ task, receipt }) => `${task} ${receipt}`);
  expect(new Set(receipts).size).toBe(receipts.length);
  const charged = [...ofType(trace, "model.responded"), ...ofType(trace, "model.failed")];
  const due = w.model.requests.filter(({ at }) => !isNearRewind(at));
  const underbilled = json.tasks.filter(({ id, parent, description }) => {
    const made = due.filter(({ script }) => script === (parent ? description : "root"));
    return charged.filter(({ task }) => task === id).length < made.length;
  });
  expect(underbilled, "every request that the model saw is in its task's bill").toEqual([]);

  await eventually(async () => expect(await redis.pair.primary.leftKeys()).toEqual([]));
  await Promise.all(seats.map((seat) => seat.vacate("SIGTERM")));
  await eventually(() => expect(w.processes()).toEqual([]));
  if (inDocker) await eventually(async () => expect(await leftovers()).toBe(""));
  expect(
    everyWorker.flatMap((one) => one.stderr.match(/.*\n\s+at .*/g) ?? []),
    "stack traces",
  ).toEqual([]);

  const takeovers = ofType(trace, "task.activated").filter(({ crashes }) => crashes > 0);
  const bill = { requests, due: due.length, charged: charged.length };
  const restores = stderr.match(/carries on from its archive/g)?.length ?? 0;
  console.log({
    seed,
    tasks,
    seconds,
    struck,
    steps: job.steps,
    bill,
    takeovers: takeovers.length,
    restores,
    lostCalls,
  });
});
