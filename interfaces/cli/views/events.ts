// Each event in a few words, for the trace and for plain progress lines.
import type { Event } from "../../../core/protocol/events.js";
import { textOf } from "../../../core/protocol/messages.js";
import { dollars, formatList, oneLine, plural } from "../../../core/util/text.js";
import { callInBrief, dotted, elapsed, figure, type State, shortId } from "./style.js";

export interface Telling {
  kind: string;
  text: string;
  /** Set where something ended or went wrong. */
  state?: State;
}

const tell = (kind: string, text: string, state?: State): Telling => ({ kind, text: oneLine(text, 400), state });
const tokens = (n: number) => `${figure(n)} tokens`;
const took = (ms: number) => (ms < 1000 ? `${Math.round(ms)}ms` : elapsed(ms));
const after = (event: Event, at: number) => elapsed(at - event.at + 999);

/** Undefined for bookkeeping, and for what another event tells. */
export function tellingOf(event: Event): Telling | undefined {
  switch (event.type) {
    case "task.created":
      return tell("task", dotted(event.brief.agent, event.brief.model, event.brief.description));
    case "task.activated":
      return event.crashes > 0
        ? tell("worker", `${event.worker} took over after ${event.crashes} lost`, "interrupted")
        : tell("worker", event.worker);
    case "task.parked":
      return tell("waits", dotted(`for ${event.waitsFor}`, event.until !== undefined && after(event, event.until)));
    case "turn.started":
      return tell("turn", `${event.turn} starts on a ${event.cause}`);
    case "turn.stopped":
      return tell(event.status, event.reason, event.status);
    case "context.built":
      return tell(
        "context",
        formatList(
          event.manifest.map(({ source, tokens, cut }) => `${source} ${tokens}${cut ? ` (${cut} cut)` : ""}`),
          20,
        ),
      );
    case "message.appended": {
      const { role, content } = event.message;
      const text = textOf(content.filter(({ type }) => type === "text"));
      if (!text.trim()) return undefined;
      return role === "assistant" ? tell("says", text) : tell("told", `${event.source}: ${text}`);
    }
    case "compaction.started":
      return tell("compacts", dotted(tokens(event.tokens), event.reason));
    case "compaction.completed":
      return tell("compacted", `to ${tokens(event.tokens)} by ${event.kind}`);
    case "model.requested":
      return tell("model", dotted(event.model, event.purpose !== "step" && event.purpose, event.why));
    case "model.responded": {
      const { inputTokens, outputTokens, cacheReadTokens } = event.tokens;
      const cached = cacheReadTokens > 0 ? ` (${figure(cacheReadTokens)} cached)` : "";
      const sizes = `${figure(inputTokens)} in${cached}, ${figure(outputTokens)} out`;
      return tell("reply", dotted(sizes, dollars(event.usd), event.stop !== "done" && event.stop));
    }
    case "model.failed":
      return event.retryAt
        ? tell("model", `trying again in ${after(event, event.retryAt)}: ${event.error}`, "interrupted")
        : tell("model", event.error);
    case "model.tool_requested":
      return tell("call", `${event.receipt} ${callInBrief(event.tool, event.input)}`);
    case "permission.decided":
      if (event.effect === "allow" && event.rule === "default") return undefined;
      return event.effect === "deny"
        ? tell("denied", dotted(`${event.receipt} ${callInBrief(event.tool, event.input)}`, event.rule), "failed")
        : tell(event.effect, dotted(event.receipt, event.rule));
    case "approval.requested":
      return tell("asks", `${event.id} ${callInBrief(event.tool, event.input)}`, "blocked");
    case "approval.answered":
      return tell("answer", `${event.id} ${event.answer}`);
    case "network.decided":
      return event.allowed
        ? tell("network", `${event.host}:${event.port}`)
        : tell("denied", dotted(`${event.host}:${event.port}`, event.reason), "failed");
    case "hook.completed": {
      const text = dotted(event.event, event.outcome, took(event.ms), event.handler, event.from);
      return tell("hook", text, event.outcome === "ok" ? undefined : "blocked");
    }
    case "prompt.rewritten":
      return tell("prompt", `rewritten to ${event.text}`);
    case "tool.completed": {
      const { receipt, tool, outcome, exit, timedOut, undone, ms } = event;
      const status = tool === "Bash" && !!exit && `exit ${exit}`;
      // The time for which a task was parked is no part of `ms`.
      const ending = dotted(outcome, status, timedOut && "timed out", tool !== "Agent" && took(ms));
      const text = dotted(`${receipt} ${tool}`, ending, !!undone?.length && `undone: ${formatList(undone)}`);
      return tell("result", text, outcome === "ok" && !undone?.length ? undefined : "failed");
    }
    case "files.changed":
      return event.changes.length > 0 ? tell("files", formatList(event.changes.map(({ path }) => path))) : undefined;
    case "todo.updated":
      return tell(
        "todo",
        `${event.todos.filter(({ status }) => status === "completed").length} of ${event.todos.length} done`,
      );
    case "memory.written":
      return tell("memory", `${event.agent} keeps ${plural(event.text.length, "character")}`);
    case "subagent.started":
      return tell("delegates", dotted(`${shortId(event.child)} ${event.agent}`, event.description));
    case "subagent.continued":
      return tell("continues", dotted(shortId(event.child), event.cause));
    case "subagent.returned":
      return tell("returned", `${shortId(event.child)} ${event.outcome.status}`);
    case "subagent.merged":
      return event.conflicts.length > 0
        ? tell(
            "conflict",
            `${shortId(event.child)} in ${formatList(event.conflicts.map(({ path }) => path))}`,
            "blocked",
          )
        : tell("merged", shortId(event.child));
    case "queue.opened":
      return tell("queue", plural(event.tasks, "task"));
    case "queue.verified": {
      const { tasks, verify } = event;
      const tree = tasks.length > 0 ? `with ${formatList(tasks.map(shortId), 5)}` : "on the tree as it stands";
      return tell("verify", `exit ${verify.exit} ${tree}`, verify.exit === 0 ? "completed" : "failed");
    }
    case "queue.rejected": {
      const fault = event.cause === "conflict" ? `conflicts in ${formatList(event.paths)}` : "breaks the merged tree";
      return tell("sent back", `${shortId(event.child)} ${fault}`, "blocked");
    }
    case "queue.dropped":
      return tell(
        event.status === "skipped" ? "skipped" : "dropped",
        `${shortId(event.child)}: ${event.reason}`,
        event.status,
      );
    case "verification.completed": {
      const { status, claims, verify, problems, final } = event;
      if (!final && problems.length > 0) return tell("sent back", problems.join(" "), "unverified");
      return tell(
        "checked",
        dotted(status, plural(claims.length, "claim"), !!verify && `${verify.command} exit ${verify.exit}`),
      );
    }
    case "warning":
      return tell("warning", event.text, "blocked");
    default:
      return undefined;
  }
}
