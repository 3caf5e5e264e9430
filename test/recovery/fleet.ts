// A world with a shared Redis and real worker processes, and ways to stop them at a chosen point.
import { randomInt } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { eventually, testRedis } from "../store/fixture.js";
import { openProxy } from "../store/redis.js";
import { bash, report, world } from "../support/world.js";

export { eventually };

export const done = report("done", { file: "log.txt" });
export const log = (text) => bash(`echo ${text} >> log.txt`);

/** `redis` gives the flags of a new server, unless `server` is one to use. `address` gives the URL that reaches it. */
export async function fleet({ redis: flags, server, address = (redis) => redis.url, ...options } = {}) {
  const redis = server ?? (await testRedis(flags));
  const w = await world(options);
  const url = address(redis);
  let hired = 0;

  /** Each has a state folder of its own, unless it takes the `name` of an earlier one. */
  function hire({ name = hired++, via = url, lease = "1s", flags = [], env = {} } = {}) {
    const args = ["worker", "--redis", via, "--lease", lease, ...flags];
    return w.start(args, { CORDON_HOME: join(w.root, `worker-${name}`), ...env });
  }

  async function worker(settings?) {
    const started = hire(settings);
    await started.line(/Worker ready/);
    return started;
  }

  const begin = (script, ...flags) => w.start(["run", `@@${script}`, "--json", "--redis", url, ...flags]);
  const expectNoKeys = () => eventually(async () => expect(await redis.leftKeys()).toEqual([]));
  return { w, redis, url, hire, worker, begin, expectNoKeys };
}

/** A shell command that stands still until the test opens it. */
export function gate() {
  const seconds = `600.${randomInt(1e9)}`;
  const passed = new Set();
  const waiting = () =>
    readdirSync("/proc").filter((pid) => {
      try {
        return readFileSync(`/proc/${pid}/cmdline`, "utf8") === `sleep\0${seconds}\0`;
      } catch {
        return false;
      }
    });
  return {
    command: `sleep ${seconds}`,
    /** A call that runs `command` and then waits here. */
    after: (command) => bash(`${command}; sleep ${seconds} || true`, { timeout: 600_000 }),
    waiting,
    /** Resolves when `count` commands wait here that an earlier call has not seen. */
    async reached(count = 1) {
      const fresh = () => waiting().filter((pid) => !passed.has(pid));
      await eventually(() => expect(fresh().length).toBeGreaterThanOrEqual(count));
      for (const pid of fresh()) passed.add(pid);
    },
    open() {
      for (const pid of waiting()) process.kill(Number(pid), "SIGKILL");
    },
  };
}

/** A script entry that holds its reply back until the test releases it. */
export function held(reply) {
  let release;
  const released = new Promise((resolve) => {
    release = resolve;
  });
  return { entry: () => released.then(() => reply), release };
}

export const stepsOf = (w, script) => w.model.steps(script).map(({ step }) => step);
export const ofType = (events, type) => events.filter((event) => event.type === type);

/** Resolves once the last run's journals hold `count` events that match. */
export const journaled = (w, matches, count = 1) =>
  eventually(async () => expect((await w.trace()).filter(matches).length).toBeGreaterThanOrEqual(count));

/** A primary and its replica behind one address. `failOver` swaps their roles, and moves the address once that is done. */
export async function replicated() {
  const flags = () => ["--repl-diskless-sync-delay", "0", "--auto-aof-rewrite-percentage", "0"];
  const pair = { primary: await testRedis(flags), replica: await testRedis(flags) };
  const proxy = await openProxy(pair.primary.port);
  onTestFinished(proxy.close);
  const says = (server, text) => eventually(async () => expect(await server.admin.info()).toContain(text));

  async function follow() {
    // A replica refuses this while it loads what its primary sent.
    await eventually(() => pair.replica.admin.replicaof("127.0.0.1", pair.primary.port));
    await says(pair.primary, "state=online");
    await says(pair.replica, "master_link_status:up");
    // A replica writes its own log anew after it has synced, and a restart before that would find none.
    for (const idle of ["aof_rewrite_scheduled:0", "aof_rewrite_in_progress:0"]) await says(pair.replica, idle);
  }
  async function failOver() {
    await follow();
    await pair.primary.admin.call("FAILOVER");
    await says(pair.primary, "master_failover_state:no-failover");
    await says(pair.replica, "role:master");
    [pair.primary, pair.replica] = [pair.replica, pair.primary];
    proxy.moveTo(pair.primary.port);
  }
  return { pair, proxy, failOver };
}
