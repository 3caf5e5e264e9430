import { readdirSync } from "node:fs";
import { expect, test } from "vitest";
import { agent, agentFile, bash, call, makeCalls, report, resultsOf, world } from "../run/fixture.js";

const POSTGRES = `/usr/lib/postgresql/${readdirSync("/usr/lib/postgresql").at(-1)}/bin`;
const config = (services) => ({ "cordon.yaml": JSON.stringify({ services }) });
const done = report("Done.", { file: "README.md" });

test("PostgreSQL and Redis are up for a task, and new for verify", async () => {
  const sql = `${POSTGRES}/psql -h 127.0.0.1 -d postgres -At -c`;
  const files = config({
    db: {
      run: `${POSTGRES}/initdb --no-sync -D /tmp/db && exec ${POSTGRES}/postgres -F -D /tmp/db -k /tmp`,
      ready: `${POSTGRES}/pg_isready -h 127.0.0.1`,
    },
    cache: { run: "redis-server --dir /tmp --daemonize yes", ready: "redis-cli ping" },
  });
  const { json, said } = await makeCalls(
    { use: bash(`${sql} 'create table t (n int)' && redis-cli incr n && echo more >>README.md`) },
    {
      files,
      ending: done,
      flags: ["--proof", "off", "--verify", `${sql} 'create table t (n int)' && test $(redis-cli incr n) = 1`],
    },
  );
  expect([said.use, json.status, json.files]).toEqual(["CREATE TABLE\n1", "completed", ["README.md"]]);
}, 120_000);

test.each([
  [{ run: "echo no such table; exit 3", ready: "false" }, /db exited 3 before it was ready.*no such table/s],
  [{ run: "echo warming; sleep 99", ready: "echo busy; false", timeout: 2 }, /after 2 seconds.*busy.*warming/s],
])("a service that does not start stops the run with its log, before the model is asked", async (db, message) => {
  const w = await world({ files: config({ db }) });
  const { code, stdout, stderr } = await w.run("root");
  expect([code, w.model.requests.length]).toEqual([2, 0]);
  expect(stdout + stderr).toMatch(message);
});

test("a change that breaks a service fails verify, and leaves a child its shell", async () => {
  const w = await world({
    files: { ...config({ web: { run: "sh serve", ready: "test -e /tmp/up" } }), serve: "touch /tmp/up\n" },
    scripts: {
      root: [bash("echo 'echo broken; exit 1' >serve"), agent("child"), done, done, done],
      child: [bash("echo works"), report("Done.")],
    },
  });
  const { json } = await w.run("root", "--verify", "true");
  expect(resultsOf(w, "child")[0].text).toContain("works");
  expect(w.model.steps("child")[1].raw).toContain("The service web exited 1");
  expect([json.status, json.verify.output]).toEqual(["failed", expect.stringMatching(/web exited 1.*broken/s)]);
});

test("a child's services are up for the commands of an extension's tool", async () => {
  const tool = "{ description: 'Looks.', run: async (_, { bash }) => (await bash('cat /tmp/up')).output }";
  const services = { web: { run: "echo serving >/tmp/up", ready: "test -s /tmp/up" } };
  const w = await world({
    files: {
      "cordon.yaml": JSON.stringify({ services, extensions: ["look.js"] }),
      "look.js": `export default { tools: { Look: ${tool} } };`,
      "agents/looker.md": agentFile("looker", "tools: Look"),
    },
    scripts: { root: [agent("child", { subagent_type: "looker" }), done], child: [call("Look", {}), done] },
  });
  await w.run("root", "--trust");
  expect(resultsOf(w, "child")[0].text).toContain("serving");
});

test("a granted loopback port leads to the host's, for those that hold the grant", async () => {
  const ping = () => bash(`redis-cli -p ${port} incr n`);
  const w = await world({
    scripts: {
      root: [ping, agent("child", { sandbox: { network: [] } }), report("Done.")],
      child: [ping, report("Done.")],
    },
  });
  const redis = await w.redis();
  const { port } = new URL(redis.url);
  await w.run("root", "--allow-host", `localhost:${port}`);
  expect([resultsOf(w)[0].text, resultsOf(w, "child")[0].text, redis.cli("get", "n")]).toEqual([
    expect.stringMatching(/^1\b/),
    expect.stringContaining("Connection refused"),
    "1",
  ]);
  expect(await w.trace()).toContainEqual(expect.objectContaining({ type: "network.decided", port: Number(port) }));
});
