import { type Assignment, briefFor } from "../../core/policy/narrow.js";
import type { Fact } from "../../core/protocol/events.js";
import { preludeOf } from "../hooks/prelude.js";
import type { Task } from "../task/task.js";

type Start = Pick<Fact<"subagent.started">, "receipt" | "background" | "planned">;

/** Throws a `UsageError` if the assignment cannot be kept. */
export const briefChild = (task: Task, assignment: Assignment) =>
  briefFor(
    { ...task.brief, grant: task.grant, above: [...task.brief.above, task.brief.agent], prelude: preludeOf(task) },
    assignment,
    task.config,
  );

/** The child's mail is stored in the same write as the event, so it starts exactly once. */
export function startChild(task: Task, { brief, warnings }: ReturnType<typeof briefChild>, how: Start): void {
  const { id: child, agent, description } = brief;
  for (const warning of warnings) task.warn(warning);
  task.journal.add({ type: "subagent.started", child, agent, description, ...how });
  task.journal.post(child, { kind: "start", brief, deadline: task.turn.deadline });
}
