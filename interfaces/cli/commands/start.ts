// The commands that start work: run, batch, mcp and worker.

import { type Command, Option } from "commander";
import type { WorkflowChoice } from "../../../orchestrator/run/start/workflow-root.js";
import { forkRun, planBatch, startBatch, startRun, startWorker } from "../../api/index.js";
import { runService } from "../../mcp/service.js";
import { followWithOutputs, type OutputFlags, outputFlags, shipFlags } from "../ci/outputs.js";
import type { WideningFlags } from "../flags.js";
import {
  type AccessFlags,
  aboveZero,
  accessFlags,
  approvalMode,
  approvalsFlag,
  attachFlag,
  attemptsOf,
  branchFlag,
  budgetFromFlags,
  detachFlag,
  duration,
  type HostFlags,
  hostFlags,
  hostOptions,
  issueNumber,
  jsonFlag,
  jsonValue,
  limitFlags,
  list,
  memorySize,
  nonEmpty,
  proofFlags,
  type RunFlags,
  runFlags,
  runOptions,
  wholeNumber,
  wideningFlags,
  wideningOf,
  withDescriptions,
} from "../flags.js";
import { attachments, jsonObjectFile, textArgument, withoutInput } from "../input.js";
import { note, print, printJson } from "../output.js";
import { onStop } from "../terminal.js";
import { planView } from "../views/plan.js";
import { styleOf } from "../views/style.js";

type JobFlags = RunFlags & OutputFlags & { outputSchema?: string; attach?: string[]; issue?: number } & WorkflowChoice;

export const runCommand = (command: Command) =>
  shipFlags(outputFlags(attachFlag(runFlags(command))))
    .argument("[prompt]", "the job in your words, /skill and its arguments, or - to read standard input")
    .option("--issue <n>", "attach this issue, through gh or glab; the prompt may then be left out", issueNumber)
    .option("--output-schema <file>", "a JSON Schema for the data of the report", nonEmpty)
    .option("--plan", "show a plan first, and change nothing until you approve it")
    .option("--attempts <n>", "try n times, or once on each model of a list, and land the best", attemptsOf)
    .option(
      "--workflow <name>",
      "run this workflow, or the script in this file; the prompt may then be left out",
      nonEmpty,
    )
    .option("--args <json>", "the workflow's args", jsonValue)
    .action(async (words: string | undefined, { issue, plan, attempts, workflow, args, ...flags }: JobFlags) => {
      if (words === undefined && !issue && !workflow) command.error("missing required argument 'prompt'");
      const output = flags.outputSchema === undefined ? undefined : await jsonObjectFile(flags.outputSchema);
      const attach = await attachments(flags.attach, words);
      const typed = words ?? (issue && `Resolve issue ${issue}, which is attached.`);
      const job =
        typed === undefined && workflow
          ? { workflow }
          : { workflow, prompt: await textArgument(typed || "", "prompt") };
      // Nobody is at a detached run's terminal, and its plan must still be answered.
      const approvals = flags.approvals ?? (plan && flags.detach ? "wait" : undefined);
      const options = { ...runOptions({ ...flags, approvals }), ...job, output, attach, issue, plan, attempts, args };
      const run = () => followWithOutputs(() => startRun(options), flags);
      await ([words, ...(flags.attach ?? [])].includes("-") ? run() : withoutInput(run));
    });

export const forkCommand = (command: Command) => {
  const all = [
    branchFlag,
    approvalsFlag,
    limitFlags,
    wideningFlags,
    hostFlags,
    detachFlag,
    jsonFlag,
    outputFlags,
    shipFlags,
  ];
  for (const add of all) add(command);
  return command
    .argument("<task@receipt>", "where to go back to, such as last@r3 or last.2@r7")
    .argument("<text>", "what to do from there, or - to read standard input")
    .action(async (ref: string, words: string, flags: RunFlags & WideningFlags & OutputFlags) => {
      const text = await textArgument(words, "message");
      const settings = { branch: flags.branch, approvals: approvalMode(flags), budget: budgetFromFlags(flags) };
      await followWithOutputs(
        () => forkRun(ref, text, { ...hostOptions(flags), ...wideningOf(flags), ...settings }),
        flags,
      );
    });
};

const BATCH_DESCRIPTIONS = {
  "--agent": "the agent of tasks that name none (default: implementer)",
  "--model": "the model of tasks that name none",
  "--verify": "a command that must pass on the merged tree",
  "--approvals": "for calls that need a person; a batch never prompts, so ask denies (default: deny)",
};

export const batchCommand = (command: Command) =>
  shipFlags(outputFlags(withDescriptions(runFlags(command), BATCH_DESCRIPTIONS)))
    .argument("<file>", "a batch file, in YAML or JSON")
    .option("--only <name>", "run only this task or id, with * for any text, and what it needs (repeatable)", list)
    .option("--limit <n>", "run only the first n tasks of each id", wholeNumber)
    .option("--dry-run", "print every task with its grant, and start nothing")
    .action(
      async (file: string, flags: RunFlags & OutputFlags & { dryRun?: boolean; only?: string[]; limit?: number }) => {
        // A batch never prompts: nobody could keep up with the questions of a hundred tasks.
        const approvals = flags.approvals === "wait" ? "wait" : "deny";
        const options = { ...runOptions({ ...flags, approvals }), file, only: flags.only, limit: flags.limit };
        if (!flags.dryRun) return followWithOutputs(() => startBatch(options), flags);
        const plan = await planBatch(options);
        if (flags.json) printJson(plan);
        else print(planView(styleOf(), plan));
      },
    );

const MAX_RUNS = 20;

// There is no --trust: it would hold for whatever the client writes into the repository's config later.
export const mcpCommand = (command: Command) =>
  proofFlags(hostFlags(accessFlags(limitFlags(command))))
    .description("Serve MCP on standard input and output. The flags are the most that a client's runs can have.")
    .option("--max-runs <n>", `how many runs the client may start (default: ${MAX_RUNS})`, wholeNumber)
    .option("--agent <name>", "the only agent that takes jobs (default: the client chooses)", nonEmpty)
    .option("--model <id>", "opus, sonnet, haiku or a model's id (default: sonnet)", nonEmpty)
    .option("--verify <command>", "a command that must pass on every run's final files", nonEmpty)
    .option("--read-only", "no run may change a file")
    .addOption(
      new Option("--approvals <mode>", "for calls that need a person").choices(["deny", "wait"]).default("deny"),
    )
    .option("--no-hooks", "run no hooks")
    .action(async ({ maxRuns = MAX_RUNS, ...flags }: RunFlags & { maxRuns?: number }) => {
      const service = runService(runOptions(flags), maxRuns);
      if (process.stdin.isTTY) note("This is for an MCP client to start, as with: claude mcp add cordon -- cordon mcp");
      // Loaded only here, since the MCP SDK would slow the start of every other command.
      const { serveMcp } = await import("../../mcp/server.js");
      await serveMcp(service, note);
      await service.settled();
    });

interface WorkerFlags extends HostFlags, AccessFlags {
  lease?: number;
  allowEndpoint?: string[];
  allowExtensions?: boolean;
  memory?: number;
  cpus?: number;
  processes?: number;
}

const WORKER_DESCRIPTIONS = {
  "--redis": "the shared Redis to serve (default: CORDON_REDIS_URL)",
  "--image": "the only Docker image that runs may have (default: any)",
  "--allow-host": "let runs ask for host, *.host or host:port (repeatable)",
  "--env": "let runs ask for this variable of the worker (repeatable)",
};

export const workerCommand = (command: Command) =>
  withDescriptions(accessFlags(hostFlags(command)), WORKER_DESCRIPTIONS)
    .option(
      "--allow-endpoint <url>",
      "let runs use this model endpoint; KEY_VARIABLE=URL adds a key (repeatable)",
      list,
    )
    .option("--allow-extensions", "let runs bring extensions, which run outside the sandbox")
    .option("--memory <size>", "the most memory for one task (default: 8g)", memorySize)
    .option("--cpus <n>", "the most processors for one task on Docker (default: all)", aboveZero)
    .option("--processes <n>", "the most processes in one task (default: 4096)", wholeNumber)
    .option("--lease <time>", "how long a silent worker keeps its tasks (default: 15s)", duration)
    .action(async ({ lease, allowHost, env, allowEndpoint, memory, cpus, processes, ...flags }: WorkerFlags) => {
      const resources = { memoryMb: memory, cpus, processes };
      const ceiling = { allowHosts: allowHost, allowEnv: env, allowEndpoints: allowEndpoint, resources };
      const worker = await startWorker({ ...flags, ...ceiling, leaseMs: lease, onNotice: note });
      await new Promise<void>((resolve, reject) => {
        const drain = () => {
          note("Draining: tasks go back to the queue as their steps end. A second signal stops at once.");
          worker.drain().then(resolve, reject);
        };
        onStop(drain, () => worker.close().then(resolve, reject));
        note(`Worker ready: sandbox ${worker.sandbox}, waiting for tasks.`);
      });
      note("Worker stopped.");
    });
