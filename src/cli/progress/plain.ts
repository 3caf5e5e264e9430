// Progress for logs: one line for each thing that a reader would care about.
import type { Event } from "../../core/events.js";
import type { RunHandle } from "../../library/types.js";
import { print } from "../output.js";
import { tellingOf } from "../views/events.js";
import { elapsed, shortId } from "../views/style.js";
import type { ProgressView } from "./progress.js";

const ALWAYS = new Set<Event["type"]>([
  "model.tool_requested",
  "subagent.started",
  "subagent.merged",
  "compaction.completed",
]);

export const plainProgress = ({ info }: RunHandle): ProgressView => ({
  update({ events, view }) {
    const lines = events.flatMap((event) => {
      const telling = tellingOf(event);
      // A fault in the set-up ends the command with the same words.
      if (event.type === "turn.stopped" && event.setup && event.task === info.id) return [];
      const isLongWait = event.type === "task.parked" && event.until !== undefined;
      if (!telling || !(telling.state || isLongWait || ALWAYS.has(event.type))) return [];
      const lead = `[${elapsed(event.at - info.createdAt)}] ${shortId(event.task)}`;
      const isOpen = event.type === "approval.requested" && view.questions.has(event.id);
      const cure = isOpen ? [`${lead} waits for: cordon approve ${event.id}, or cordon deny ${event.id}`] : [];
      return [`${lead} ${telling.kind}: ${telling.text}`, ...cure];
    });
    print(lines, process.stderr);
  },
  close() {},
});
