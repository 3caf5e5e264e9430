// A run's progress as plain lines on standard error. A terminal gets live/ instead.

import { askedText } from "../../core/protocol/ask.js";
import type { Event } from "../../core/protocol/events.js";
import { oneLine } from "../../core/util/text.js";
import { elapsed, shortId } from "../../orchestrator/run/view/format.js";
import { summarizeEvent } from "../../orchestrator/run/view/summary.js";
import type { FleetRunHandle, Progress } from "../api/types.js";
import { print } from "./output.js";
import { printable } from "./views/layout.js";
import { queueCounts } from "./views/tree.js";

/** What following takes. One's own run and someone else's both have it. */
export type FollowedRun = FleetRunHandle;

/** Shows a run on standard error as it goes. */
export interface ProgressView {
  update(progress: Progress): void;
  /** True if something that the user sent was still on its way, and may have started the run again. */
  close(): Promise<boolean>;
}

const ALWAYS = new Set<Event["type"]>([
  "model.tool_requested",
  "subagent.started",
  "subagent.merged",
  "compaction.completed",
  "verification.started",
  "workflow.noted",
]);

const QUEUE_EVENTS = new Set<Event["type"]>(["queue.opened", "queue.dropped", "subagent.reported"]);
/** A batch has too many calls for a log. The trace has them. */
const CALL_EVENTS = new Set<Event["type"]>(["model.tool_requested", "tool.completed", "engine.replied"]);

/** One line for each notable event from the time `since` on. Its clock starts there too. */
export const plainProgress = ({ info }: FollowedRun, since: number): ProgressView => ({
  update({ events: all, view }) {
    const events = all.filter(({ at }) => at >= since);
    const clock = ({ at }: Event) => elapsed(at - Math.max(since, info.createdAt));
    const lines = events.flatMap((event) => {
      const isReviewer = view.tasks.get(event.task)?.reviewer;
      const summary = (info.batch || isReviewer) && CALL_EVENTS.has(event.type) ? undefined : summarizeEvent(event);
      // A set-up error is printed anyway when the command ends.
      if (event.type === "turn.stopped" && event.setup && event.task === info.id) return [];
      // The "sent back" line has already reported this.
      if (event.type === "tool.completed" && event.tool === "Report" && event.outcome === "error") return [];
      const isLongWait = event.type === "task.parked" && event.until !== undefined && event.waitsFor !== "children";
      const isEngineCall = event.type === "engine.replied" && event.calls.length > 0;
      if (!summary || !(summary.state || isLongWait || isEngineCall || ALWAYS.has(event.type))) return [];
      const lead = `[${clock(event)}] ${shortId(event.task)}`;
      // A reviewer that refuses has completed too, which would read as good news.
      if (isReviewer && event.type === "turn.stopped" && event.status === "completed")
        return [`${lead} verdict: ${oneLine(`${event.reason} ${event.summary}`, 600)}`];
      const isOpen = event.type === "approval.requested" && view.questions.has(event.id);
      const advice = isOpen ? [`${lead} waits for: cordon approve ${event.id}, or cordon deny ${event.id}`] : [];
      const asked = isOpen && askedText(event);
      const prose = asked
        ? printable(asked)
            .split("\n")
            .map((line) => `    ${line}`)
        : [];
      return [`${lead} ${summary.kind}: ${summary.text}`, ...prose, ...advice];
    });
    const settled = events.findLast(({ task, type }) => task === info.id && QUEUE_EVENTS.has(type));
    if (view.queue && settled) lines.push(`[${clock(settled)}] ${queueCounts(view.queue)}`);
    print(lines, process.stderr);
  },
  close: async () => false,
});
