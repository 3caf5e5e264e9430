// Runs the hooks of one event.

import { ruleMatches } from "../../core/policy/decide.js";
import type { Hook, HookHandler } from "../../core/protocol/config.js";
import { LeaseLost, StoreFull } from "../../core/store/store.js";
import { messageOf } from "../../core/util/errors.js";
import { formatList, oneLine } from "../../core/util/text.js";
import { SandboxDied } from "../../sandbox/sandbox.js";
import { Stop } from "../task/signals.js";
import type { Task } from "../task/task.js";
import { runCommand } from "./handlers/command.js";
import { post } from "./handlers/http.js";
import { callTool } from "./handlers/mcp.js";
import { askModel } from "./handlers/model.js";
import { type Firing, type Occasion, payloadOf } from "./payload.js";
import { HookFailed, type Verdict } from "./verdict.js";
import type { Answer } from "./weigh.js";

/** `restarted`: the sandbox died meanwhile. */
export async function runHooks(occasion: Occasion, matched: Hook[]): Promise<{ answers: Answer[]; restarted?: true }> {
  const { task, event, about } = occasion;
  const hooks = await whoseConditionHolds(occasion, matched);
  if (hooks.length === 0) return { answers: [] };

  // By SessionEnd the files have been judged, so nothing that it writes is kept.
  const mayEdit = event !== "SessionEnd" && hooks.some(({ handler }) => ["command", "mcp_tool"].includes(handler.type));
  let answers = hooks.map((hook): Answer => ({ ...listenerOf(hook), ms: 0, failure: "lost its sandbox." }));
  try {
    // What the agent's background processes have made must not pass for a hook's log.
    if (mayEdit && task.state.usedShell) await task.box.settle();
    answers = await runAll(occasion, hooks);
    if (mayEdit) await keepEdits(task);
    return { answers };
  } catch (error) {
    // Within a call, the road deals with it.
    if (about || !(error instanceof SandboxDied)) throw error;
    await task.box.close();
    return { answers, restarted: true };
  }
}

async function whoseConditionHolds({ about, fields }: Occasion, hooks: Hook[]): Promise<Hook[]> {
  const call = hooks.some((hook) => hook.if) ? await about?.describe(fields.tool_input) : undefined;
  const holds = await Promise.all(hooks.map((hook) => !hook.if || (call && ruleMatches(hook.if, call))));
  return hooks.filter((_, index) => holds[index]);
}

/** Side by side, except that a task makes one model call at a time. */
async function runAll(occasion: Occasion, hooks: Hook[]): Promise<Answer[]> {
  const payload = await payloadOf(occasion, await occasion.task.box.sandbox());
  let lastInLine: Promise<unknown> = Promise.resolve();
  const running = hooks.map((hook) => {
    if (!("prompt" in hook.handler)) return runOne(occasion, hook, payload);
    const answer = lastInLine.then(() => runOne(occasion, hook, payload));
    lastInLine = answer;
    return answer;
  });
  await Promise.allSettled(running);
  return Promise.all(running);
}

async function runOne({ task, event }: Occasion, hook: Hook, payload: Firing["payload"]): Promise<Answer> {
  const startedAt = Date.now();
  const answer = (part: Partial<Answer>) => ({ ...listenerOf(hook), ...part, ms: Date.now() - startedAt });
  // SessionEnd also follows a cancellation.
  const outer = event === "SessionEnd" ? AbortSignal.any([task.worker.closing, task.lease.lost]) : task.signal;
  const timeout = AbortSignal.timeout(Math.ceil(hook.timeoutSeconds * 1000));
  try {
    const verdict = await handle(hook.handler, { task, event, payload, signal: AbortSignal.any([outer, timeout]) });
    return answer({ verdict: hook.async ? {} : verdict });
  } catch (error) {
    outer.throwIfAborted();
    if (error instanceof LeaseLost || error instanceof StoreFull) throw error;
    if (error instanceof Stop) return answer({ failure: `could not run. ${error.message}`, ending: error.ending });
    if (timeout.aborted)
      return answer({ failure: `gave no answer in ${hook.timeoutSeconds} s. Raise its timeout, or mend it.` });
    return answer({ failure: error instanceof HookFailed ? error.message : `failed: ${messageOf(error)}` });
  }
}

function handle(handler: HookHandler, firing: Firing): Promise<Verdict> {
  switch (handler.type) {
    case "command":
      return runCommand(handler, firing);
    case "http":
      return post(handler, firing);
    case "mcp_tool":
      return callTool(handler, firing);
    default:
      return askModel(handler, firing);
  }
}

function listenerOf({ from, handler, onFailure, async }: Hook): Pick<Answer, "kind" | "from" | "name" | "guards"> {
  return { kind: "hook", from, name: oneLine(nameOf(handler), 120), guards: onFailure === "block" && !async };
}

function nameOf(handler: HookHandler): string {
  if (handler.type === "command") return [handler.command, ...(handler.args ?? [])].join(" ");
  // The rest of a webhook's address is often its secret.
  if (handler.type === "http") return URL.canParse(handler.url) ? new URL(handler.url).origin : handler.url;
  return handler.type === "mcp_tool" ? `mcp__${handler.server}__${handler.tool}` : `${handler.type}: ${handler.prompt}`;
}

async function keepEdits(task: Task): Promise<void> {
  const { undone } = await task.box.settle({ ignoreNew: true });
  if (undone.length > 0)
    task.warn(`A hook changed ${formatList(undone)}, which its task may not write. That was undone.`);
}
