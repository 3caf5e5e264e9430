// Progress for logs: one line for each thing that a reader would care about.
import type { Event } from "../../../core/protocol/events.js";
import type { RunHandle } from "../../api/types.js";
import { print } from "../output.js";
import { tellingOf } from "../views/events.js";
import { queueCounts } from "../views/queue.js";
import { elapsed, shortId } from "../views/style.js";
import type { ProgressView } from "./progress.js";

const ALWAYS = new Set<Event["type"]>([
  "model.tool_requested",
  "subagent.started",
  "subagent.merged",
  "compaction.completed",
]);

const SETTLES = new Set<Event["type"]>(["queue.opened", "queue.dropped", "subagent.reported"]);
/** A batch has too many calls for a log. The trace has them. */
const OF_CALLS = new Set<Event["type"]>(["model.tool_requested", "tool.completed"]);

export const plainProgress = ({ info }: RunHandle): ProgressView => ({
  update({ events, view }) {
    const lines = events.flatMap((event) => {
      const telling = info.batch && OF_CALLS.has(event.type) ? undefined : tellingOf(event);
      // A fault in the set-up ends the command with the same words.
      if (event.type === "turn.stopped" && event.setup && event.task === info.id) return [];
      // "sent back" has said it, and why.
      if (event.type === "tool.completed" && event.tool === "Report" && event.outcome === "error") return [];
      const isLongWait = event.type === "task.parked" && event.until !== undefined && event.waitsFor !== "children";
      if (!telling || !(telling.state || isLongWait || ALWAYS.has(event.type))) return [];
      const lead = `[${elapsed(event.at - info.createdAt)}] ${shortId(event.task)}`;
      const isOpen = event.type === "approval.requested" && view.questions.has(event.id);
      const cure = isOpen ? [`${lead} waits for: cordon approve ${event.id}, or cordon deny ${event.id}`] : [];
      return [`${lead} ${telling.kind}: ${telling.text}`, ...cure];
    });
    const settled = events.findLast(({ task, type }) => task === info.id && SETTLES.has(type));
    if (view.queue && settled) lines.push(`[${elapsed(settled.at - info.createdAt)}] ${queueCounts(view.queue)}`);
    print(lines, process.stderr);
  },
  close() {},
});
