import { rmSync } from "node:fs";
import { get } from "node:http";
import { join } from "node:path";
import { expect, test } from "vitest";
import { agent, bash, call, hang, report, world } from "../support/world.js";
import { dashboard, savedPage } from "./fixture.js";

test("it answers only to its token, its own host and its own origin", async () => {
  const w = await world({ scripts: { root: [hang] } });
  const { run } = (await w.run("root", "--detach")).json;
  const { ui, url, origin, token, headers, ask } = await dashboard(w);
  const status = async (response) => (await response).status;
  const withHost = (host) =>
    new Promise((resolve) => get(url, { headers: { host } }, (response) => resolve(response.resume().statusCode)));
  const cancel = (headers) =>
    ask(`/${run}/actions`, { method: "POST", headers, body: JSON.stringify({ kind: "cancel", task: run }) });

  expect(origin).toMatch(/^http:\/\/127\.0\.0\.1:\d+$/);
  const page = await fetch(url);
  expect(page.headers.get("content-security-policy")).toMatch(/^default-src 'none'; script-src 'sha256-[^' ]+';/);
  expect(await page.text()).not.toContain(token);
  for (const path of ["/", "/?token=wrong", "/api/runs", `/api/runs/${run}/overview?token=${token}`]) {
    expect(await status(fetch(origin + path)), path).toBe(401);
  }
  expect(await withHost("localhost:8080")).toBe(200);
  expect(await withHost("127.0.0.1.example.com")).toBe(403);
  expect(await status(ask("", { headers: { ...headers, origin: "http://127.0.0.1:1" } }))).toBe(403);
  expect(await status(cancel({ ...headers, origin: "null" }))).toBe(403);
  expect(await status(cancel({ authorization: headers.authorization }))).toBe(403);
  expect(await status(cancel({ origin }))).toBe(401);
  expect((await w.cordon("show", "--json")).json.status).toBe("running");

  expect(await status(cancel(headers))).toBe(200);
  expect((await w.cordon("watch", "--json")).json.status).toBe("cancelled");
  ui.kill("SIGINT");
  expect((await ui.done).code).toBe(0);
});

test("bad input gets an error that says what is wrong", async () => {
  const w = await world({ scripts: { root: ["Done."] } });
  const { run } = (await w.run("root")).json;
  const { origin, ask, order } = await dashboard(w);
  const said = (asked) => asked.then(async (response) => `${response.status} ${await response.text()}`);
  expect(await said(ask("/zzzzzzzz/overview"))).toMatch(/^400 This repository has no run/);
  expect(await said(ask(`/${run}/detail/${run}.9`))).toMatch(/^400 .* has no task/);
  expect(await said(ask(`/${run}/output/${run}/r9`))).toMatch(/^400 .* has no receipt/);
  expect(await said(order(run, { kind: "apply" }))).toMatch(/^400 .* does not know/);
  for (const more of [
    { trust: true },
    { allowHosts: ["127.0.0.1"] },
    { allowEnv: ["HOME"] },
    { env: {} },
    { cwd: "." },
  ]) {
    const body = JSON.stringify({ kind: "start", prompt: "@@root", ...more });
    expect(await said(ask("", { method: "POST", body }))).toMatch(/^400 .* does not know/);
    expect(await said(order(run, { kind: "resume", ...more }))).toMatch(/^400 .* does not know/);
  }
  expect(await said(order(run, { kind: "send", task: run, text: " " }))).toMatch(/^400 .*empty/);
  expect(await said(order(run, { kind: "send", task: run, text: "x".repeat(5e6) }))).toMatch(/^413/);
  expect(await said(order(run, { kind: "answer", question: `${run}@1`, answer: "once" }))).toMatch(/^400 No question/);

  for (const [args, complaint] of [
    [["ui", "--port", new URL(origin).port], "is in use"],
    [["ui", "--port", "70000"], "Give a port"],
    [["ui", "nothing"], "has no run"],
    [["show", "--html", "--json"], "cannot be used with"],
    [["show", "last", "r1", "--html"], "Leave out the receipt"],
  ]) {
    expect(await w.cordon(...args)).toMatchObject({ code: 2, stderr: expect.stringContaining(complaint) });
  }
});

test("an overview sends only the rows that changed, and leaves out the time between turns", async () => {
  const w = await world({ scripts: { root: [agent("child"), "Done."], child: ["Done."] } });
  const { run } = (await w.run("root")).json;
  const { read } = await dashboard(w);
  const first = await read(`/${run}/overview`);
  expect(first.rows.map(({ state }) => state)).toEqual(["completed", "completed"]);
  expect((await read(`/${run}/overview?since=${first.revision}`)).rows).toEqual([]);
  await w.cordon("send", run, "More.");
  const second = await read(`/${run}/overview?since=${first.revision}`);
  expect(second.rows.map(({ id }) => id)).toEqual([run]);
  expect(second.run.zero).toBeGreaterThan(first.run.zero);
});

test("a diff tells of binary, deleted, executable and very long files", async () => {
  const command = "printf 'a\\0b' > blob; rm gone; chmod +x tool; seq 3000 > long; echo '++ b' >> notes";
  const files = { gone: "1\n", tool: "1\n", notes: "a\n" };
  const w = await world({ files, scripts: { root: [bash(command), report("Done.", { file: "blob" })] } });
  const { run } = (await w.run("root")).json;
  const diff = await (await dashboard(w)).read(`/${run}/diff/${run}`);
  expect(diff).toMatchObject([
    { path: "blob", change: "added", lines: [], notes: ["A binary file."] },
    { path: "gone", change: "deleted", removed: 1 },
    { path: "long", added: 3000, notes: [expect.stringContaining("1001 more lines")] },
    { path: "notes", added: 1, lines: ["@@ -1 +1,2 @@", " a", "+++ b"] },
    { path: "tool", notes: ["Its mode went from 100644 to 100755."] },
  ]);
});

test("a claim about a hidden file shows nothing of it", async () => {
  const files = { "cordon.yaml": 'sandbox: { hide: ["secret"] }\n', secret: "hunter2\n" };
  const w = await world({ files, scripts: { root: [report("It is there.", { file: "secret" })] } });
  await w.run("root");
  const { html } = await savedPage(w);
  expect(html).toContain("The repository has no file secret");
  expect(html).not.toContain("hunter2");
});

test("a batch shows what landed and what was skipped", async () => {
  const batch =
    "tasks:\n  - { id: a, prompt: '@@good' }\n  - { id: b, prompt: '@@bad' }\n  - { id: c, prompt: '@@good', needs: [b] }\n";
  const bad = [call("Report", { status: "failed", summary: "No." })];
  const w = await world({ files: { "batch.yaml": batch }, scripts: { good: ["Done."], bad } });
  const { run } = (await w.cordon("batch", "batch.yaml", "--json")).json;
  const { read } = await dashboard(w);
  expect((await read(`/${run}/overview`)).rows).toMatchObject([
    { state: "failed", doing: "1 of 3 landed" },
    { state: "completed" },
    { state: "failed" },
    { state: "skipped", spans: [] },
  ]);
  expect(await read(`/${run}/diff/${run}.c`)).toEqual([]);
  expect((await read(`/${run}/detail/${run}.c`)).reason).toContain("b");
});

test("a page is still saved when the repository is gone, and names none of its folders", async () => {
  const w = await world({ scripts: { root: [bash("echo more >> README.md"), report("Done.", { receipt: "r1" })] } });
  const { run } = (await w.run("root")).json;
  rmSync(join(w.repo, ".git"), { recursive: true });
  const { html, stderr } = await savedPage(w, run);
  expect(stderr).toContain("The page is incomplete.");
  expect(html).toContain("echo more");
  expect(html).not.toContain(w.root);
});
