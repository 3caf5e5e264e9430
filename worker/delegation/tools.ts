// The tools that come with Agent.
import * as z from "zod";
import { formatList } from "../../core/util/text.js";
import { hasUnmergedChanges } from "../task/children.js";
import { defineTool, type Tool, ToolError } from "../tools/tool.js";
import { agent } from "./agent.js";
import { awaitChild, childOf } from "./await.js";
import { messageChild } from "./follow-up.js";
import { inspect } from "./inspect.js";
import { listConflicts, mergeFacts, tryMerge } from "./merge.js";
import { HOW_TO_RESOLVE } from "./rework.js";

const Named = z.object({ task: z.string() });
const access = ({ task }: z.infer<typeof Named>) => ({ name: task });

const merge = defineTool({
  name: "Merge",
  description:
    "Takes the changes of a finished child that were not merged for you. Conflicts arrive as markers for you to resolve.",
  input: Named,
  access,
  async run({ task: id }, { task, facts }) {
    const child = childOf(task, id);
    if (!child.outcome) throw new ToolError(`${child.id} is still running. Wait for it with AwaitAgent, or stop it.`);
    if (!hasUnmergedChanges(child)) return `${child.id} has no changes that you lack.`;
    await task.box.catchUp();
    const merged = await tryMerge(task, child);
    facts.push(...mergeFacts(task, child, merged));
    if (merged.conflicts.length === 0) return `Merged: ${formatList(child.outcome.files, 20)}.`;
    return { text: `Merged, with conflicts:\n${listConflicts(merged.conflicts)}\n${HOW_TO_RESOLVE}`, exit: 1 };
  },
});

const sendMessage = defineTool({
  name: "SendMessage",
  description:
    "Steers a running child at its next step. A finished child takes another turn, with its own history and files, and you get its new report.",
  input: z.object({ to: z.string(), message: z.string().min(1), run_in_background: z.boolean().optional() }),
  access: ({ to }) => ({ name: to }),
  async start({ to, message, run_in_background }, { task, receipt }) {
    const child = childOf(task, to);
    if (child.outcome) await task.worker.store.clearCancellation(child.id);
    messageChild(task, child, { from: "parent", text: message }, run_in_background ? undefined : receipt);
  },
  async run({ to }, use) {
    const child = childOf(use.task, to);
    if (child.receipt === use.receipt) return awaitChild(child, use);
    return { text: `Sent. You will be told when ${child.id} returns.`, exit: null };
  },
});

const awaitAgent = defineTool({
  name: "AwaitAgent",
  description: "Waits for a background child, at no cost, and gives its report.",
  input: Named,
  access,
  start: async ({ task: id }, { task }) => void childOf(task, id),
  run: ({ task: id }, use) => awaitChild(childOf(use.task, id), use),
});

const stopAgent = defineTool({
  name: "StopAgent",
  description: "Stops a background child and all beneath it. Its changes so far are kept for Merge.",
  input: Named,
  access,
  async start({ task: id }, { task }) {
    const child = childOf(task, id);
    await task.journal.flush();
    if (!child.outcome) await task.worker.store.cancel(child.id, "Its parent stopped it.");
  },
  run: async ({ task: id }, use) => ({ ...(await awaitChild(childOf(use.task, id), use)), exit: 0 }),
});

export const delegationTools: Tool[] = [agent, inspect, merge, sendMessage, awaitAgent, stopAgent];
