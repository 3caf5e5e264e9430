// Cordon as an MCP server: each tool is a few calls on a `RunService`.

import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { ErrorCode, LATEST_PROTOCOL_VERSION, McpError } from "@modelcontextprotocol/sdk/types.js";
import { UsageError } from "../../core/util/errors.js";
import { packageVersion } from "../../core/util/places.js";
import { oneLine } from "../../core/util/text.js";
import type { RunHandle } from "../api/types.js";
import { digestOf, jsonResult, pageResult, reportForClient, runningDigestOf, taskDigestOf } from "./results.js";
import type { RunService } from "./service.js";
import { INSTRUCTIONS, TOOLS } from "./tools.js";
import { type WaitOptions, waitForRun } from "./wait.js";

const LISTED_RUNS = 20;
const CANCEL_SECONDS = 20;
const NEWER_PROTOCOL = `Cordon speaks MCP up to ${LATEST_PROTOCOL_VERSION}, which starts with initialize. If this client speaks only a newer revision, let it fall back to that one.`;

/** Resolves when the client hangs up. Standard output is the protocol's alone until then. */
export async function serveMcp(service: RunService, notify: (text: string) => void): Promise<void> {
  const server = new McpServer({ name: "cordon", version: packageVersion() }, { instructions: INSTRUCTIONS });
  addSteering(server, service);
  addReading(server, service);
  server.server.onerror = (error) => notify(`A message from the client was ignored: ${oneLine(error.message)}`);
  server.server.fallbackRequestHandler = async ({ method }) => {
    // A newer client asks this first. The code for an unsupported version would keep it from falling back.
    const isNewer = method === "server/discover";
    if (isNewer) notify(NEWER_PROTOCOL);
    throw new McpError(ErrorCode.MethodNotFound, isNewer ? NEWER_PROTOCOL : "Method not found");
  };
  await new Promise<void>((resolve, reject) => {
    server.server.onclose = resolve;
    // The SDK's transport notices neither.
    process.stdin.once("end", resolve);
    process.stdout.once("error", () => resolve());
    server.connect(new StdioServerTransport()).catch(reject);
  });
}

function addSteering(server: McpServer, service: RunService): void {
  const shown = new Set<string>();
  async function reportAfter(run: RunHandle, options: Omit<WaitOptions, "shown">) {
    const progress = await waitForRun(run, { ...options, shown });
    const report = await reportForClient(run);
    if (!options.signal.aborted) for (const { id } of report.approvals) shown.add(id);
    if (report.status !== "running") return jsonResult(digestOf(report));
    return jsonResult({ ...runningDigestOf(report), progress });
  }

  server.registerTool("start_run", TOOLS.start_run, async (input) => {
    const { prompt, agent, verify, sandbox, deny, budget, read_only: readOnly, output_schema: output } = input;
    const narrow = { ...sandbox, permissions: { deny }, budget, verify };
    const { id, info } = await service.start({ prompt, agent, readOnly, narrow, output });
    const settings = { agent: info.agent, model: info.model, budget: info.budget, verify: info.verify };
    return jsonResult({ run: id, ...settings, warnings: info.warnings, advice: "Call wait_run for its report." });
  });

  server.registerTool("wait_run", TOOLS.wait_run, async ({ run, seconds }, { signal, _meta, sendNotification }) => {
    const progressToken = _meta?.progressToken;
    let progress = 0;
    function onProgress(message: string): void {
      if (progressToken === undefined) return;
      const params = { progressToken, progress: ++progress, message };
      sendNotification({ method: "notifications/progress", params }).catch(() => {});
    }
    return reportAfter(await service.open(run), { seconds, signal, onProgress });
  });

  server.registerTool("cancel_run", TOOLS.cancel_run, async ({ run: ref, task }, { signal }) => {
    const run = await service.open(ref);
    const target = task ?? (ref.includes(".") ? ref : undefined);
    await run.cancel(target);
    if (target && target !== run.id) return jsonResult({ task: target, advice: "It stops, and the run goes on." });
    for (const { id } of (await run.report()).approvals) shown.add(id);
    return reportAfter(run, { seconds: CANCEL_SECONDS, signal });
  });
}

function addReading(server: McpServer, service: RunService): void {
  server.registerTool("list_agents", TOOLS.list_agents, async ({ offset }) => {
    const lines = (await service.agents()).map(({ name, description }) => `${name}: ${oneLine(description, 300)}`);
    return pageResult({ agents: lines.length }, lines.join("\n"), offset);
  });

  server.registerTool("list_runs", TOOLS.list_runs, async () => {
    const runs = (await service.list()).slice(0, LISTED_RUNS).map(({ id, createdAt, status, prompt, branch }) => {
      return { run: id, started: new Date(createdAt).toISOString(), status, prompt: oneLine(prompt), branch };
    });
    return jsonResult({ runs });
  });

  server.registerTool("read_report", TOOLS.read_report, async ({ run, task, full, offset }) => {
    const report = await reportForClient(await service.open(run));
    if (full || offset !== undefined) return pageResult({ status: report.status }, JSON.stringify(report), offset);
    return jsonResult(task ? taskDigestOf(report, task) : digestOf(report));
  });

  server.registerTool("read_diff", TOOLS.read_diff, async ({ run, task, offset }) =>
    pageResult({}, await (await service.open(run)).diff(task), offset),
  );

  server.registerTool("open_evidence", TOOLS.open_evidence, async ({ run: ref, task, receipt, file, offset }) => {
    const run = await service.open(ref);
    if (receipt && !file) {
      const { tool, command, outcome, exit, timedOut, undone, output } = await run.receipt(receipt, task);
      return pageResult({ receipt, tool, outcome, exit, timedOut, command, undone }, output, offset);
    }
    if (!file || receipt) throw new UsageError("Give either receipt or file, as the claim's evidence names it.");
    const content = await run.file(file, task);
    if (content.includes(0)) return jsonResult({ file, binary: true, bytes: content.length });
    return pageResult({ file }, content.toString(), offset);
  });
}
