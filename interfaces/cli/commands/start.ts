// The commands that start work: run, fork, batch and mcp.

import { type Command, Option } from "commander";
import type { WorkflowChoice } from "../../../orchestrator/run/start/workflow-root.js";
import { forkRun, planBatch, startBatch, startRun } from "../../api/index.js";
import { runService } from "../../mcp/service.js";
import { followWithOutputs, type OutputFlags, outputFlags, shipFlags } from "../ci/outputs.js";
import type { WideningFlags } from "../flags.js";
import {
  accessFlags,
  approvalMode,
  approvalsFlag,
  attachFlag,
  attemptsOf,
  branchFlag,
  budgetFromFlags,
  detachFlag,
  hostFlags,
  hostOptions,
  issueNumber,
  jsonFlag,
  jsonValue,
  limitFlags,
  list,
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
