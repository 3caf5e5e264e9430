import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http2";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { agent, bash, hang, httpError, inTurn, report, world } from "../support/world.js";
import { outline, startCollector } from "./collector.js";

const [TRACE, PARENT] = ["0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"];
const TRACEPARENT = `00-${TRACE}-${PARENT}-01`;
const CHAT = "chat claude-sonnet-5-6";
const scripts = { root: [bash("echo private-$((6*7))"), report("A private summary.")] };
const distinct = (spans, pick) => [...new Set(spans.map(pick))];

test("a run on two workers is one trace, whose figures are the report's", async () => {
  const collector = await startCollector();
  // Each worker has one slot, so the children can meet only on different ones.
  const meet = (other: string) => async () => (await w.model.reached(other)) && bash("exit 3");
  const team = { one: [meet("two"), report("Done.")], two: [meet("one"), report("Done.")] };
  const w = await world({ scripts: { root: [[agent("one"), agent("two")], report("Done.")], ...team } });
  await Promise.all(["a", "b"].map((name) => w.worker(name, "--concurrency", "1")));
  const env = { ...collector.env, OTEL_EXPORTER_OTLP_HEADERS: "x-team=a%20b", OTEL_RESOURCE_ATTRIBUTES: "team=core" };
  const { json } = await w.start(["run", "@@root", "--json", "--redis", (await w.redis()).url], env).done;
  expect(json.status).toBe("completed");

  const { spans, requests } = collector;
  const child = [
    "invoke_agent implementer",
    ...[CHAT, "execute_tool Bash", CHAT, "execute_tool Report"].map((name) => `  ${name}`),
  ];
  const delegation = ["  execute_tool Agent", ...child.map((name) => `    ${name}`)];
  expect(outline(spans).toSorted()).toEqual(
    [
      "invoke_agent orchestrator",
      `  ${CHAT}`,
      ...delegation,
      ...delegation,
      `  ${CHAT}`,
      "  execute_tool Report",
    ].sort(),
  );
  expect(distinct(spans, (span) => span.spanId)).toHaveLength(16);
  expect(distinct(spans, (span) => span.traceId)).toHaveLength(1);
  const chats = spans.filter(({ name }) => name === CHAT);
  expect(distinct(chats, (span) => span.attributes["cordon.worker"])).toHaveLength(2);
  const sum = (key: string) => chats.reduce((total, { attributes }) => total + attributes[key], 0);
  expect(sum("gen_ai.usage.input_tokens")).toBe(json.usage.inputTokens);
  expect(sum("cordon.usd")).toBeCloseTo(json.usage.usd, 9);
  expect(chats[0]).toMatchObject({
    kind: 3,
    attributes: { "gen_ai.operation.name": "chat", "gen_ai.provider.name": "anthropic", "cordon.run": json.run },
    resource: { "service.name": "cordon", team: "core" },
  });
  expect(spans.find(({ name }) => name === "execute_tool Bash")).toMatchObject({
    status: { code: 2 },
    attributes: { "cordon.exit": 3, "error.type": "error" },
  });
  expect(requests[0]).toMatchObject({ url: "/v1/traces", headers: { "x-team": "a b" } });
});

test("no text is sent unless it is asked for", async () => {
  const collector = await startCollector();
  const failing = inTurn(httpError(500, "api_error", { "retry-after": "0" }, "A private fault."), scripts.root[0]);
  const w = await world({ scripts: { root: [failing, scripts.root[1]] }, env: collector.env });
  await w.cordon("run", "@@root A private prompt.");
  expect(collector.spans.map(({ attributes }) => attributes["error.type"])).toContain("transient");
  expect(collector.text()).not.toContain("private");

  await w.start(["run", "@@root A private prompt."], { OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT: "true" })
    .done;
  for (const text of ["private prompt", "echo private", "private-42", "private summary"])
    expect(collector.text()).toContain(text);
});

test("a killed run and its follow-up stay in the trace of TRACEPARENT, with each span once", async () => {
  const collector = await startCollector();
  const w = await world({ scripts: { root: [bash("true"), inTurn(hang, hang, report("Done."))] }, env: collector.env });
  const first = w.start(["run", "@@root"], { TRACEPARENT });
  await w.model.reached("root", 1);
  const id = (await w.cordon("show", "--json")).json.run;
  const mark = () => JSON.parse(readFileSync(join(w.state, "runs", id, "trace.json"), "utf8"));
  await vi.waitUntil(() => collector.spans.length === 2 && mark().sent > 0, 30_000);
  first.killGroup();
  await first.done;
  expect((await w.cordon("resume")).code).toBe(0);
  await w.cordon("send", "last", "Once more.");
  await w.cordon("watch");

  const { spans } = collector;
  await vi.waitUntil(() => spans.filter(({ name }) => name.startsWith("invoke_agent")).length === 3, 30_000);
  expect(distinct(spans, (span) => span.traceId)).toEqual([TRACE]);
  const later = ["  invoke_agent orchestrator", `    ${CHAT}`, "    execute_tool Report"];
  expect(outline(spans, PARENT)).toEqual([
    "invoke_agent orchestrator",
    ...[CHAT, "execute_tool Bash", CHAT].map((name) => `  ${name}`),
    ...later,
    ...later,
  ]);
  expect(distinct(spans, (span) => span.spanId)).toHaveLength(10);
  expect(spans.find((span) => span.parentSpanId === PARENT).attributes["error.type"]).toBe("interrupted");
});

test("a call that a crash cut short has a span in each turn", async () => {
  const collector = await startCollector();
  const team = { root: [agent("child"), report("Done.")], child: [inTurn(hang, report("Done."))] };
  const w = await world({ scripts: team, env: collector.env });
  const first = w.start(["run", "@@root"]);
  await w.model.reached("child");
  first.killGroup();
  await first.done;
  expect((await w.cordon("resume")).code).toBe(0);
  const spans = [...new Map(collector.spans.map((span) => [span.spanId, span])).values()];
  const calls = spans.filter(({ name }) => name === "execute_tool Agent");
  expect(calls.map(({ attributes }) => attributes["error.type"])).toEqual(["interrupted", undefined]);
  expect(outline(spans)).toHaveLength(spans.length);
});

test("a batch is a workflow, with its tasks beneath it", async () => {
  const collector = await startCollector();
  const files = { "plan.yaml": "tasks: [{ id: a, prompt: '@@root' }]" };
  const w = await world({ files, scripts, env: collector.env });
  await w.cordon("batch", "plan.yaml");
  expect(outline(collector.spans).slice(0, 2)).toEqual(["invoke_workflow batch", "  invoke_agent implementer"]);
});

test("a workflow's script is not named a batch", async () => {
  const collector = await startCollector();
  const files = { "workflows/one.js": 'export const meta = { name: "one", description: "" };\nreturn 1;' };
  const w = await world({ files, scripts, env: collector.env });
  await w.cordon("run", "--workflow", "one");
  expect(outline(collector.spans)).toEqual(["invoke_workflow script"]);
});

test("protobuf is the default, and gRPC works too", async () => {
  const collector = await startCollector();
  const w = await world({ scripts });
  await w.start(["run", "@@root"], { OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: `${collector.url}/mine`, TRACEPARENT }).done;
  expect(collector.requests[0]).toMatchObject({ url: "/mine", headers: { "content-type": "application/x-protobuf" } });
  expect(collector.requests[0].body.includes(Buffer.from(TRACE, "hex"))).toBe(true);

  let received = "";
  const server = createServer(async (request, response) => {
    received += request.url + Buffer.concat(await request.toArray());
    response.writeHead(200, { "content-type": "application/grpc" }).addTrailers({ "grpc-status": "0" });
    response.end(Buffer.alloc(5));
  });
  onTestFinished(() => void server.close());
  await once(server.listen(0, "127.0.0.1"), "listening");
  const env = {
    OTEL_EXPORTER_OTLP_ENDPOINT: `http://127.0.0.1:${server.address().port}`,
    OTEL_EXPORTER_OTLP_PROTOCOL: "grpc",
  };
  const { stderr } = await w.start(["run", "@@root"], env).done;
  expect(received).toMatch(/TraceService\/Export.*invoke_agent orchestrator/s);
  expect(stderr).not.toContain("trace was not sent");
});

test.each(["silent", "dead", 401] as const)(
  "a collector that is %s fails no run, and gets the spans later",
  async (fault) => {
    let answer: typeof fault | 200 = fault;
    const collector = await startCollector(() => answer);
    // If the run waited for the exporter, the test would time out.
    const w = await world({ scripts, env: { ...collector.env, OTEL_EXPORTER_OTLP_TIMEOUT: "600000" } });
    const { code, stderr } = await w.run("root");
    expect(code).toBe(0);
    expect(stderr.match(/trace was not sent in full/g)).toHaveLength(1);
    answer = 200;
    await w.cordon("send", "last", "Once more.");
    await vi.waitUntil(() => outline(collector.spans).length === 8, 30_000);
    expect(distinct(collector.spans, (span) => span.traceId)).toHaveLength(1);
  },
);

test("a bad setting is told and fails no run, and an unsampled run sends nothing", async () => {
  const collector = await startCollector();
  const w = await world({ scripts, env: collector.env });
  const run = (env) => w.start(["run", "@@root"], env).done;
  expect(await run({ OTEL_EXPORTER_OTLP_PROTOCOL: "pigeon" })).toMatchObject({
    code: 0,
    stderr: expect.stringContaining("http/protobuf, http/json or grpc"),
  });
  await run({ TRACEPARENT: `00-${TRACE}-${PARENT}-00` });
  await run({ OTEL_TRACES_SAMPLER: "traceidratio", OTEL_TRACES_SAMPLER_ARG: "0" });
  expect(collector.requests).toEqual([]);
  await run({ TRACEPARENT: "nonsense" });
  expect(outline(collector.spans)).toHaveLength(5);
});

test("the SDK is loaded only when tracing is on", async () => {
  const collector = await startCollector();
  const w = await world({ scripts });
  const list = join(w.root, "loaded");
  const spy = `process.on("exit", () => require("fs").writeFileSync(${JSON.stringify(list)}, Object.keys(require.cache).join()));`;
  w.write({ "spy.cjs": spy }, w.root);
  const loads = async (env) => {
    await w.start(["run", "@@root"], { ...env, NODE_OPTIONS: `--require ${join(w.root, "spy.cjs")}` }).done;
    return /@opentelemetry\/(?!api\/)/.test(readFileSync(list, "utf8"));
  };
  expect(await loads(collector.env)).toBe(true);
  expect(await loads({})).toBe(false);
  expect(await loads({ ...collector.env, OTEL_SDK_DISABLED: "TRUE" })).toBe(false);
  expect(await loads({ ...collector.env, OTEL_TRACES_EXPORTER: "none" })).toBe(false);
});
