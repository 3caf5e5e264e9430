// Calls that start while their reply still streams. Each reply's end is held back until a file shows that they have.
import { spawnSync } from "node:child_process";
import { expect, test, vi } from "vitest";
import { CORDON, onTerminal } from "../cli/terminal.js";
import { bash, CHAT_MODEL, call, inTurn, KEY, ofType, report, resultsOf, world } from "./fixture.js";

const inSandbox = (w, name) => spawnSync("find", [w.root, "-name", name]).stdout.length > 0;
const written = (w, name) => vi.waitUntil(() => inSandbox(w, name), { timeout: 60_000, interval: 100 });
const done = report("Done.", { file: "README.md" });
const last = bash("echo last >> log.txt");
const edit = (old_string, new_string) => call("Edit", { file_path: "a.txt", old_string, new_string });

test.for(["sonnet", "gpt-6.2-sol", "local"])("calls of %s run early, and each has its own receipt", async (model) => {
  const blocks = [
    call("Read", { file_path: "a.txt" }),
    edit("one", "two"),
    edit("two", "three"),
    bash("cat a.txt | tee -a log.txt; touch /tmp/early"),
    last,
  ];
  const w = await world({
    files: { "a.txt": "one\n" },
    scripts: { root: [() => ({ blocks, until: written(w, "log.txt") }), done] },
  });
  const local = { provider: "openai", id: CHAT_MODEL, baseUrl: w.model.chatUrl };
  w.write({ "cordon.yaml": JSON.stringify({ models: { local } }) });
  Object.assign(w.env, { OPENAI_API_KEY: KEY, OPENAI_BASE_URL: w.model.chatUrl });
  const { json } = await w.run("root", "--trust", "--proof", "off", "--model", model);
  expect([json.status, w.landed(json, "log.txt")]).toEqual(["completed", "three\nlast\n"]);

  const trace = await w.trace();
  const receipts = ofType(trace, "tool.completed").slice(0, 5);
  expect(receipts.map(({ receipt, outcome, before, after }) => [receipt, outcome, before !== after])).toEqual(
    [false, true, true, true, true].map((changed, index) => [`r${index + 1}`, "ok", changed]),
  );
  expect(receipts.slice(1).map(({ before }) => before)).toEqual(receipts.slice(0, -1).map(({ after }) => after));
  expect(receipts[0].seq).toBeGreaterThan(ofType(trace, "model.responded")[0].seq);
});

test.for([{ fault: "broken" }, { stop: "max_tokens" }])("a reply that ends in %j is rolled back", async (ending) => {
  const undone = bash("echo lost >> log.txt; touch /tmp/lost lost.tmp; sleep 600");
  const look = bash("ls /tmp/lost lost.tmp; echo again >> log.txt");
  const broken = () => ({ blocks: [undone, last], until: written(w, "lost.tmp"), ...ending });
  const w = await world({
    files: { ".gitignore": "*.tmp\n" },
    scripts: { root: [inTurn(bash("echo first >> log.txt"), broken, look, done)] },
  });
  const { json } = await w.run("root", "--proof", "off");
  expect(w.landed(json, "log.txt")).toBe("first\nagain\n");
  expect(
    resultsOf(w)
      .at(-1)
      .text.match(/No such file/g),
  ).toHaveLength(2);
  expect(w.model.steps("root")[2].raw).toContain("Your sandbox was restarted");
});

test("a worker that dies during the reply leaves nothing of its early calls", async () => {
  const blocks = [bash("echo once >> log.txt"), last];
  const killed = () => ({ blocks, until: written(w, "log.txt").then(() => first.kill("SIGKILL")), fault: "silent" });
  const w = await world({ scripts: { root: [inTurn(killed, blocks, done)] } });
  const first = await w.worker("one", "--lease", "2s");
  const running = w.run("root", "--proof", "off", "--redis", (await w.redis()).url);
  await first.done;
  await w.worker("two", "--lease", "2s");
  expect(w.landed((await running).json, "log.txt")).toBe("once\nlast\n");
});

const hooks = { PreToolUse: [{ matcher: "Write", hooks: [{ type: "command", command: "true" }] }] };
test.for([
  ["has a hook", { hooks }, []],
  ["is denied", { permissions: { deny: ["Write(held.txt)"] } }, []],
  ["can reach outside", {}, ["--allow-host", "example.test"]],
])("a call that %s waits for the reply, and so do those after it", async ([, settings, flags]) => {
  const blocks = [call("Write", { file_path: "held.txt", content: "x" }), bash("touch next.txt"), last];
  // No event shows that nothing happens, so the reply waits as long as another run takes to do as much.
  const other = await world({ scripts: { root: [[bash("touch a"), bash("touch b")], done] } });
  let early: boolean[];
  const look = () => (early = ["held.txt", "next.txt"].map((name) => inSandbox(w, name)));
  const w = await world({
    files: { ".claude/settings.json": JSON.stringify(settings) },
    scripts: { root: [() => ({ blocks, until: other.run("root", "--proof", "off").then(look) }), done] },
  });
  const { json } = await w.run("root", "--trust", "--proof", "off", ...flags);
  expect([early, w.landed(json, "next.txt")]).toEqual([[false, false], ""]);
});

test("nobody is asked to open a host for a call until its reply is whole", async () => {
  const fetch = (name) => bash(`touch ${name}; curl -s --noproxy '' ${site.url}/${name}`);
  const reply = (name, fault?) => () => ({ blocks: [fetch(name), last], until: written(w, name), fault });
  const w = await world({ scripts: { root: [inTurn(reply("lost", "broken"), last, reply("kept"), done)] } });
  const site = await w.site();
  const terminal = onTerminal(w, [...CORDON, "run", "@@root", "--proof", "off"]);
  await terminal.shows(/Allow it\?/);
  terminal.type("y\r");
  expect((await terminal.done).code).toBe(0);
  expect(site.visits.map(({ url }) => url)).toEqual(["/kept"]);
  const order = (await w.trace())
    .map(({ type }) => type)
    .filter((type) => /^(network|model.responded|approval.req|tool.started)/.test(type));
  expect(order.slice(0, 4)).toEqual(["model.responded", "model.responded", "approval.requested", "tool.started"]);
});

test("nor is anybody asked for what an early call has left running", async () => {
  // The request starts once the next call shows that this one has ended, and the reply breaks once it has given up.
  const fetch = () => `until test -e next; do sleep 0.1; done; sleep 1; curl -s -m 2 --noproxy '' ${site.url}`;
  const blocks = () => [bash(`(${fetch()}; touch tried) >/dev/null 2>&1 &`), bash("touch next"), last];
  const broken = () => ({ blocks: blocks(), until: written(w, "tried"), fault: "broken" });
  const w = await world({ scripts: { root: [inTurn(broken, done)] } });
  const site = await w.site();
  const terminal = onTerminal(w, [...CORDON, "run", "@@root", "--proof", "off"]);
  expect((await terminal.done).code).toBe(0);
  expect(ofType(await w.trace(), "approval.requested")).toEqual([]);
});

test("images that were read early count against the room of the later ones", async () => {
  const pixel = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";
  const reads = Array.from({ length: 21 }, (_, n) => call("Read", { file_path: `/tmp/${n}.png` }));
  const draw = bash(`for n in $(seq 0 ${reads.length}); do echo ${pixel} | base64 -d > /tmp/$n.png; done`);
  const blocks = [draw, ...reads.slice(1), bash("touch read.txt"), reads[0]];
  const w = await world({ scripts: { root: [() => ({ blocks, until: written(w, "read.txt") }), done] } });
  await w.run("root", "--proof", "off");
  const failed = ofType(await w.trace(), "tool.completed").filter(({ outcome }) => outcome !== "ok");
  expect(failed.map(({ result }) => result.content[0].text)).toEqual([expect.stringMatching(/0\.png.*no room/)]);
});
