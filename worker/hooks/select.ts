// Which hooks bind a task, and which of them an event concerns.
import { distinctHooks, findAgent, type Hook, type HookEvent } from "../../core/protocol/config.js";
import { UsageError } from "../../core/util/errors.js";
import { memo } from "../../core/util/memo.js";
import { oneLine } from "../../core/util/text.js";
import type { Task } from "../runtime/task.js";
import { isSubagent } from "../runtime/task-info.js";
import { testWithinLimit } from "../tools/time-limit.js";

const CALL_EVENTS: HookEvent[] = ["PreToolUse", "PermissionRequest", "PostToolUse", "PostToolUseFailure"];
const SESSION_EVENTS: HookEvent[] = ["SessionStart", "SessionEnd"];

/** The run's hooks, those of the agents above the task, and its own agent's, each once. */
const hooksOf = memo((task: Task): Hook[] => {
  const of = (agent: string) => findAgent(task.config, agent)?.hooks ?? [];
  const child = isSubagent(task);
  const own = of(task.brief.agent).map(
    (hook): Hook => (child && hook.event === "Stop" ? { ...hook, event: "SubagentStop", matcher: "" } : hook),
  );
  const all = [...task.config.hooks, ...task.brief.above.flatMap(of), ...own].filter(
    ({ event }) => !(child && SESSION_EVENTS.includes(event)),
  );
  return distinctHooks(all);
});

/** Each call asks several times, and each timed match starts a thread or a process. */
const matchCache = memo((_: Hook) => new Map<string, boolean | undefined>());

/** Claude Code's matchers: a list of exact names, or else a regular expression. */
function matches(hook: Hook, subject: string): boolean {
  const { matcher, from } = hook;
  if (matcher === "" || matcher === "*") return true;
  if (/^[\w ,|-]*$/.test(matcher)) return matcher.split(/[|,]/).some((name) => name.trim() === subject);
  const cache = matchCache(hook);
  if (!cache.has(subject)) cache.set(subject, testWithinLimit(matcher, subject));
  const found = cache.get(subject);
  if (found === undefined) {
    throw new UsageError(`The hook matcher ${oneLine(matcher, 80)} in ${from} takes too long to match. Simplify it.`);
  }
  return found;
}

/** `subjects` are the names that a matcher may select. An event that has none ignores matchers. */
export const hooksFor = (task: Task, event: HookEvent, subjects: string[] = []): Hook[] =>
  hooksOf(task).filter(
    (hook) => hook.event === event && (subjects.length === 0 || subjects.some((name) => matches(hook, name))),
  );

/** Whether any hook or extension sees a tool's calls. Hooks can write and call the model, so such calls run one at a time. */
export const isHooked = (task: Task, tool: string): boolean =>
  task.config.extensions.length > 0 ||
  hooksOf(task).some((hook) => CALL_EVENTS.includes(hook.event) && matches(hook, tool));
