// Kills a real worker at each journal write of one run. A proxy in front of Redis picks the moment.
import { expect, onTestFinished, test } from "vitest";
import { startRun } from "../../interfaces/api/index.js";
import { storeAt } from "../store/fixture.js";
import { openProxy } from "../store/redis.js";
import { fleet, ofType } from "./fleet.js";

/** What must happen equally often, whatever happens to the workers. */
const ONCE = [
  "model.responded",
  "tool.completed",
  "subagent.started",
  "subagent.merged",
  "turn.started",
  "turn.stopped",
  "workflow.settled",
  "workflow.noted",
];

const holdsEvents = (request) => /"seq":\d/.test(request.toString("latin1"));

const VERDICTS = { "just before": "drop", "just after": "deafen" };

/** `expected.text` is that of result.txt on the run's branch. */
export function testEveryWrite(what, { scripts, files, job, expected }) {
  test.each(Object.keys(VERDICTS))(
    `a worker killed %s any one journal write of ${what} changes nothing in the result`,
    { timeout: 900_000 },
    async (when) => {
      const verdict = VERDICTS[when];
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
          ...job,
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
        // With no worker the run would wait for ever.
        const lost = worker.done.then(({ stderr }) => expect.unreachable(`The worker stopped by itself. ${stderr}`));
        const { status, branch, tasks } = await Promise.race([ended, lost]);
        const events = [];
        for await (const event of run.events({ follow: false })) events.push(event);
        return {
          statuses: [status, ...tasks.map((task) => task.status)],
          tree: branch && w.git("rev-parse", `${branch}^{tree}`),
          text: w.landed({ branch }, "result.txt"),
          counts: Object.fromEntries(ONCE.map((type) => [type, ofType(events, type).length])),
        };
      }

      const calm = await runUntilWrite(0);
      expect(calm).toMatchObject(expected);
      for (let number = 1; deaths === number - 1; number++) {
        expect(await runUntilWrite(number), `killed ${when} write ${number}`).toEqual(calm);
      }
      expect(deaths).toBeGreaterThan(20);
      console.log(`Killed a worker ${when} each of ${deaths} writes.`);
      await expectNoKeys();
    },
  );
}
