// Each event and each call in a few words, for the trace, the progress lines and the dashboard.
import { ASK } from "../../../core/protocol/ask.js";
import { engineName, isExternal } from "../../../core/protocol/engines.js";
import type { Event } from "../../../core/protocol/events.js";
import { textOf } from "../../../core/protocol/messages.js";
import type { TaskReport } from "../../../core/protocol/report.js";
import { isRecord } from "../../../core/util/json.js";
import { attempt } from "../../../core/util/paths.js";
import { dollars, formatList, oneLine, plural } from "../../../core/util/text.js";
import { findingsOf } from "./findings.js";
import { dotted, elapsed, figure, shortId } from "./format.js";

interface EventSummary {
  kind: string;
  text: string;
  /** Set where something ended or went wrong. */
  state?: TaskReport["status"];
}

const summary = (kind: string, text: string, state?: TaskReport["status"]): EventSummary => ({
  kind,
  text: oneLine(text, 600),
  state,
});
const tokens = (n: number) => `${figure(n)} tokens`;
const took = (ms: number) => (ms < 1000 ? `${Math.round(ms)}ms` : elapsed(ms));
const after = (event: Event, at: number) => elapsed(at - event.at + 999);

/** A call of an engine's own tool. Its input is stored as text, which is JSON unless it was cut or is free-form. */
export function summarizeEngineCall({ name, input }: Event<"engine.replied">["calls"][number]): string {
  const fields: unknown = attempt(() => JSON.parse(String(input)));
  return isRecord(fields) ? summarizeCall(name, fields) : oneLine(`${name} ${input}`);
}

/** Undefined for bookkeeping events, and for those that another event covers. */
export function summarizeEvent(event: Event): EventSummary | undefined {
  switch (event.type) {
    case "task.created": {
      const { agent, engine, model, description } = event.brief;
      return summary("task", dotted(agent, isExternal(engine) && engineName(engine), model, description));
    }
    case "task.activated":
      return event.crashes > 0
        ? summary("worker", `${event.worker} took over after ${event.crashes} lost`, "interrupted")
        : summary("worker", event.worker);
    case "task.parked":
      return summary("waits", dotted(`for ${event.waitsFor}`, event.until !== undefined && after(event, event.until)));
    case "turn.started":
      return summary("turn", `${event.turn} starts on a ${event.cause}`);
    case "turn.stopped":
      return summary(event.status, event.reason, event.status);
    case "context.built":
      return summary(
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
      return role === "assistant" ? summary("says", text) : summary("told", `${event.source}: ${text}`);
    }
    case "compaction.started":
      return summary("compacts", dotted(tokens(event.tokens), event.reason));
    case "compaction.completed":
      return summary("compacted", `to ${tokens(event.tokens)} by ${event.kind}`);
    case "model.requested":
      return summary("model", dotted(event.model, event.purpose !== "step" && event.purpose, event.why));
    case "model.responded": {
      const { inputTokens, outputTokens, cacheReadTokens } = event.tokens;
      const cached = cacheReadTokens > 0 ? ` (${figure(cacheReadTokens)} cached)` : "";
      const sizes = `${figure(inputTokens)} in${cached}, ${figure(outputTokens)} out`;
      return summary("reply", dotted(sizes, dollars(event.usd), event.stop !== "done" && event.stop));
    }
    case "model.failed":
      return event.retryAt
        ? summary("model", `trying again in ${after(event, event.retryAt)}: ${event.error}`, "interrupted")
        : summary("model", event.error);
    case "model.tool_requested":
      return summary("call", `${event.receipt} ${summarizeCall(event.tool, event.input)}`);
    case "engine.replied": {
      const calls = event.calls.map(summarizeEngineCall);
      if (calls.length > 0) return summary("call", dotted(event.text, ...calls));
      return event.text.trim() ? summary("says", event.text) : undefined;
    }
    case "engine.failed":
      return summary("engine", event.error, "interrupted");
    case "permission.decided":
      if (event.effect === "allow" && event.rule === "default") return undefined;
      return event.effect === "deny"
        ? summary("denied", dotted(`${event.receipt} ${summarizeCall(event.tool, event.input)}`, event.rule), "failed")
        : summary(event.effect, dotted(event.receipt, event.rule));
    case "approval.requested":
      return summary(
        "asks",
        `${event.id} ${event.tool === ASK ? event.reason : summarizeCall(event.tool, event.input)}`,
        "blocked",
      );
    case "approval.answered":
      return summary("answer", `${event.id} ${event.answer}`);
    case "network.decided":
      return event.allowed
        ? summary("network", `${event.host}:${event.port}`)
        : summary("denied", dotted(`${event.host}:${event.port}`, event.reason), "failed");
    case "hook.completed": {
      const text = dotted(event.event, event.outcome, took(event.ms), event.handler, event.from);
      return summary("hook", text, event.outcome === "ok" ? undefined : "blocked");
    }
    case "prompt.rewritten":
      return summary("prompt", `rewritten to ${event.text}`);
    case "tool.completed": {
      const { receipt, tool, outcome, exit, timedOut, undone, ms } = event;
      const status = tool === "Bash" && !!exit && `exit ${exit}`;
      // The time for which a task was parked is no part of `ms`.
      const ending = dotted(outcome, status, timedOut && "timed out", tool !== "Agent" && took(ms));
      const text = dotted(`${receipt} ${tool}`, ending, !!undone?.length && `undone: ${formatList(undone)}`);
      return summary("result", text, outcome === "ok" && !undone?.length ? undefined : "failed");
    }
    case "command.ended":
      return summary(
        "result",
        dotted(`${event.receipt} Bash`, "ended", `exit ${event.exit}`),
        event.exit ? "failed" : undefined,
      );
    case "files.changed":
      return event.changes.length > 0 ? summary("files", formatList(event.changes.map(({ path }) => path))) : undefined;
    case "todo.updated":
      return summary(
        "todo",
        `${event.todos.filter(({ status }) => status === "completed").length} of ${event.todos.length} done`,
      );
    case "memory.written":
      return summary("memory", `${event.agent} keeps ${plural(event.text.length, "character")}`);
    case "subagent.started":
      if (event.review) return summary("reviewing", dotted(shortId(event.child), event.description));
      return summary("delegates", dotted(`${shortId(event.child)} ${event.agent}`, event.description));
    case "subagent.continued":
      return summary("continues", dotted(shortId(event.child), event.cause));
    case "subagent.returned":
      return summary("returned", `${shortId(event.child)} ${event.outcome.status}`);
    case "subagent.merged":
      return event.conflicts.length > 0
        ? summary(
            "conflict",
            `${shortId(event.child)} in ${formatList(event.conflicts.map(({ path }) => path))}`,
            "blocked",
          )
        : summary("merged", shortId(event.child));
    case "subagent.dropped":
      return summary("dropped", `${shortId(event.child)}, on request`, "skipped");
    case "queue.opened":
      return summary("queue", plural(event.tasks, "task"));
    case "queue.verified": {
      const { tasks, verify } = event;
      const tree = tasks.length > 0 ? `with ${formatList(tasks.map(shortId), 5)}` : "on the tree as it stands";
      return summary("verify", `exit ${verify.exit} ${tree}`, verify.exit === 0 ? "completed" : "failed");
    }
    case "queue.rejected": {
      const fault = {
        conflict: `conflicts in ${formatList(event.paths)}`,
        verify: "breaks the merged tree",
        review: "was not accepted in review",
      }[event.cause];
      return summary("sent back", `${shortId(event.child)} ${fault}`, "blocked");
    }
    case "queue.dropped":
      return summary(
        event.status === "skipped" ? "skipped" : "dropped",
        `${shortId(event.child)}: ${event.reason}`,
        event.status,
      );
    case "workflow.noted":
      return summary(event.kind, event.text);
    case "workflow.followed_up":
      return summary("told", `user: ${event.text}`);
    case "verification.started":
      return summary("verifying", event.command);
    case "proof.completed": {
      const { doubts } = event.proof;
      if (doubts.length > 0) return summary("doubt", doubts.join(" "), "unverified");
      return summary("proved", findingsOf(event.proof)[0]?.text ?? "", "completed");
    }
    case "verification.completed": {
      const { status, claims, verify, problems, final } = event;
      if (!final && problems.length > 0) return summary("sent back", problems.join(" "), "unverified");
      return summary(
        "checked",
        dotted(status, plural(claims.length, "claim"), !!verify && `${verify.command} exit ${verify.exit}`),
      );
    }
    case "warning":
      return summary("warning", event.text, "blocked");
    default:
      return undefined;
  }
}

const KEY_FIELDS = ["command", "pattern", "file_path", "url", "skill", "description", "status", "task", "host"];

/** A tool call in one line: its tool and its most informative field. */
export function summarizeCall(tool: string, input: unknown, limit = 200): string {
  const fields = new Map(Object.entries(input ?? {}));
  const value = KEY_FIELDS.map((name) => fields.get(name)).find((value) => typeof value === "string");
  return oneLine(`${tool} ${value ?? (fields.size > 0 ? JSON.stringify(input) : "")}`, limit);
}
