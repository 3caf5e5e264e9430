// Runs the extensions and then the hooks of one event.

import { ruleMatches } from "../../core/policy/decide.js";
import type { Hook, HookEvent, HookHandler } from "../../core/protocol/config.js";
import { LeaseLost, StoreFull } from "../../core/store/store.js";
import { messageOf } from "../../core/util/errors.js";
import { formatList, oneLine } from "../../core/util/text.js";
import { SandboxDied } from "../../sandbox/sandbox.js";
import { note } from "../runtime/messages.js";
import { Stop } from "../runtime/signals.js";
import type { Task } from "../runtime/task.js";
import { SANDBOX_RESTARTED } from "../runtime/task-sandbox.js";
import { runHandler } from "./handlers.js";
import type { HookedCall, HookFields } from "./protocol.js";
import { type HandlerCall, HookFailed, type HookTrigger, payloadOf } from "./protocol.js";
import type { HookResult } from "./responses.js";
import { blocks, combineResponses, type HookResponse } from "./responses.js";
import { withOriginalScripts } from "./scripts.js";
import { hooksFor } from "./select.js";

/** It commits only warnings and model calls. The caller commits the result's events, with any changes to files. */
export async function runHooks(
  task: Task,
  event: HookEvent,
  fields: HookFields = {},
  call?: HookedCall,
): Promise<HookResult> {
  const hooks = hooksFor(task, event, subjectsOf(task, event, fields));
  const hasExtensions = task.config.extensions.length > 0;
  if (hooks.length === 0 && !hasExtensions) return { events: [] };

  const trigger = { task, event, fields, call };
  const first = hasExtensions
    ? await (await import("./extensions.js")).runExtensionHandlers(trigger)
    : { responses: [], fields };
  const { responses, restarted } = await runMatching(
    { ...trigger, fields: first.fields },
    first.responses.some(blocks) ? [] : hooks,
  );
  const result = combineResponses(trigger, [...first.responses, ...responses]);
  if (restarted) result.events.push(note("recovery", SANDBOX_RESTARTED));
  return result;
}

/** The names that a matcher may select for this event. */
function subjectsOf({ brief, config }: Task, event: HookEvent, fields: HookFields): string[] {
  if (event === "SubagentStart" || event === "SubagentStop") {
    return [brief.agent, ...Object.keys(config.aliases).filter((alias) => config.aliases[alias] === brief.agent)];
  }
  const subject = fields.tool_name ?? fields.source ?? fields.trigger ?? fields.reason;
  return subject === undefined ? [] : [subject];
}

/** `restarted`: the sandbox died meanwhile. */
async function runMatching(
  trigger: HookTrigger,
  matching: Hook[],
): Promise<{ responses: HookResponse[]; restarted?: true }> {
  const { task, event, call } = trigger;
  const hooks = await whoseConditionHolds(trigger, matching);
  if (hooks.length === 0) return { responses: [] };

  // By SessionEnd the files have been judged, so nothing that it writes is kept.
  const mayEdit = event !== "SessionEnd" && hooks.some(({ handler }) => ["command", "mcp_tool"].includes(handler.type));
  let responses = hooks.map((hook): HookResponse => ({ ...sourceOf(hook), ms: 0, failure: "lost its sandbox." }));
  try {
    // New files that a hook leaves are ignored, so those of the agent's background processes are captured first.
    if (mayEdit && task.state.usedShell) await task.sandbox.capture();
    const run = () => runAll(trigger, hooks);
    responses = await (hooks.some(({ handler }) => handler.type === "command")
      ? withOriginalScripts(task, run)
      : run());
    if (mayEdit) await captureEdits(task);
    return { responses };
  } catch (error) {
    // Within a call, the pipeline deals with it.
    if (call || !(error instanceof SandboxDied)) throw error;
    await task.sandbox.close();
    return { responses, restarted: true };
  }
}

async function whoseConditionHolds({ call, fields }: HookTrigger, hooks: Hook[]): Promise<Hook[]> {
  const request = hooks.some((hook) => hook.if) ? await call?.describe(fields.tool_input) : undefined;
  return hooks.filter((hook) => !hook.if || (request && ruleMatches(hook.if, request)));
}

/** Side by side, except that a task makes one model call at a time. */
async function runAll(trigger: HookTrigger, hooks: Hook[]): Promise<HookResponse[]> {
  const payload = await payloadOf(trigger, await trigger.task.sandbox.open());
  let lastModelHook: Promise<unknown> = Promise.resolve();
  const running = hooks.map((hook) => {
    if (!("prompt" in hook.handler)) return runOne(trigger, hook, payload);
    const response = lastModelHook.then(() => runOne(trigger, hook, payload));
    lastModelHook = response;
    return response;
  });
  await Promise.allSettled(running);
  return Promise.all(running);
}

async function runOne(
  { task, event }: HookTrigger,
  hook: Hook,
  payload: HandlerCall["payload"],
): Promise<HookResponse> {
  const startedAt = Date.now();
  const respond = (part: Partial<HookResponse>) => ({ ...sourceOf(hook), ...part, ms: Date.now() - startedAt });
  // SessionEnd also follows a cancellation.
  const outer = event === "SessionEnd" ? AbortSignal.any([task.worker.closing, task.lease.lost]) : task.signal;
  const timeout = AbortSignal.timeout(Math.ceil(hook.timeoutSeconds * 1000));
  try {
    const output = await runHandler(hook, { task, event, payload, signal: AbortSignal.any([outer, timeout]) });
    return respond({ output: hook.async ? {} : output });
  } catch (error) {
    outer.throwIfAborted();
    if (error instanceof LeaseLost || error instanceof StoreFull) throw error;
    if (error instanceof Stop) return respond({ failure: `could not run. ${error.message}`, ending: error.ending });
    if (timeout.aborted)
      return respond({ failure: `gave no answer in ${hook.timeoutSeconds} s. Raise its timeout, or fix it.` });
    return respond({ failure: error instanceof HookFailed ? error.message : `failed: ${messageOf(error)}` });
  }
}

const sourceOf = ({ from, handler, onFailure, async }: Hook): Omit<HookResponse, "ms"> => ({
  kind: "hook",
  from,
  name: oneLine(nameOf(handler), 120),
  failureBlocks: onFailure === "block" && !async,
});

function nameOf(handler: HookHandler): string {
  if (handler.type === "command") return [handler.command, ...(handler.args ?? [])].join(" ");
  // The rest of a webhook's address is often its secret.
  if (handler.type === "http") return URL.canParse(handler.url) ? new URL(handler.url).origin : handler.url;
  return handler.type === "mcp_tool" ? `mcp__${handler.server}__${handler.tool}` : `${handler.type}: ${handler.prompt}`;
}

async function captureEdits(task: Task): Promise<void> {
  const { undone } = await task.sandbox.capture({ ignoreNew: true });
  if (undone.length > 0)
    task.warn(`A hook changed ${formatList(undone)}, which its task may not write. That was undone.`);
}
