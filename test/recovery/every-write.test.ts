// Kills a real worker at each journal write of one run. A proxy in front of Redis picks the moment.
import { expect, onTestFinished, test } from "vitest";
import { startRun } from "../../interfaces/api/index.js";
import { storeAt } from "../store/fixture.js";
import { openProxy } from "../store/redis.js";
import { agent, bash, call, report } from "../support/world.js";
import { fleet, ofType } from "./fleet.js";

const scripts = {
  root: [
    bash("echo before >> root.txt"),
    [agent("left"), agent("right")],
    bash("cat left.txt right.txt shared.txt >> root.txt"),
    report("done", { receipt: "r4" }),
  ],
  left: [
    [bash("echo left >> left.txt; rm old.txt"), call("Read", { file_path: "shared.txt" })],
    call("Edit", { file_path: "shared.txt", old_string: "top", new_string: "top top" }),
    report("done", { file: "left.txt" }),
  ],
  right: [
    bash("echo right >> right.txt; echo end >> shared.txt; chmod +x right.txt"),
    report("done", { receipt: "r1" }),
  ],
};
const files = { "shared.txt": "top\n\n\n\nbottom\n", "old.txt": "old\n" };

/** What must happen equally often, whatever happens to the workers. */
const ONCE = [
  "model.responded",
  "tool.completed",
  "subagent.started",
  "subagent.merged",
  "turn.started",
  "turn.stopped",
];

const holdsEvents = (request) => /"seq":\d/.test(request.toString("latin1"));

test.each([
  ["just before", "drop"],
  ["just after", "deafen"],
])(
  "a worker killed %s any one journal write changes nothing in the result",
  { timeout: 900_000 },
  async (when, verdict) => {
    const { w, redis, url, hire, expectNoKeys } = await fleet({ scripts, files });
    const store = await storeAt(url);
    let [writes, fatal, deaths] = [0, 0, 0];
    let dying = false;
    const proxy = await openProxy(redis.port, (request) => {
      if (dying) return "drop";
      if (!holdsEvents(request) || ++writes !== fatal) return "pass";
      dying = true;
      worker.kill();
      return verdict;
    });
    onTestFinished(proxy.close);

    const serve = () => hire({ name: "only", via: proxy.url, lease: "1m", flags: ["--concurrency", "1"] });
    let worker = serve();

    async function runUntilWrite(number) {
      [writes, fatal] = [0, number];
      const run = await startRun({
        prompt: "@@root",
        verify: "test -x right.txt",
        redis: url,
        cwd: w.repo,
        env: w.env,
      });
      const ended = run.wait();
      await Promise.race([ended, worker.done]);
      if (dying) {
        await worker.done;
        await store.reclaim();
        [dying, worker] = [false, serve()];
        deaths++;
      }
      const { status, branch, tasks } = await ended;
      const events = [];
      for await (const event of run.events({ follow: false })) events.push(event);
      return {
        statuses: [status, ...tasks.map((task) => task.status)],
        tree: branch && w.git("rev-parse", `${branch}^{tree}`),
        text: w.landed({ branch }, "root.txt"),
        counts: Object.fromEntries(ONCE.map((type) => [type, ofType(events, type).length])),
      };
    }

    const calm = await runUntilWrite(0);
    expect(calm).toMatchObject({
      statuses: Array(4).fill("completed"),
      text: "before\nleft\nright\ntop top\n\n\n\nbottom\nend\n",
      counts: { "model.responded": 9 },
    });
    for (let number = 1; deaths === number - 1; number++) {
      expect(await runUntilWrite(number), `killed ${when} write ${number}`).toEqual(calm);
    }
    expect(deaths).toBeGreaterThan(20);
    console.log(`Killed a worker ${when} each of ${deaths} writes.`);
    await expectNoKeys();
  },
);
