// SendMessage for an agent whose file names it: besides its children, it reaches its siblings and its parent.

import { briefNow } from "../../../core/policy/narrow.js";
import { seesAllOf, sightOf } from "../../../core/policy/sight.js";
import { childId, parentOf, TaskId } from "../../../core/protocol/ids.js";
import { type Brief, isCodeRoot } from "../../../core/protocol/run.js";
import { formatList, oneLine } from "../../../core/util/text.js";
import type { Task } from "../../runtime/task.js";
import { NAMES_OF_PARENT, sendMessage } from "../agents.js";
import { defineTool, ToolError } from "../tool.js";

/** A sibling or the parent, by name or id. */
export async function teammateNamed({ id: own, parent, run, worker }: Task, written: string): Promise<Brief> {
  if (!parent) throw new ToolError(`You have no child ${oneLine(written, 80)}, and a root has no siblings.`);
  const name = written.trim().replace(/^@/, "");
  const isId = name === parent || parentOf(name) === parent;
  const ids = NAMES_OF_PARENT.includes(name)
    ? [parent]
    : isId
      ? [name]
      : [name, name.toLowerCase()].map((one) => childId(parent, one));
  for (const id of ids.filter(
    (id) => id !== own && TaskId.safeParse(id).success && (id === parent || parentOf(id) === parent),
  )) {
    const start = (await worker.store.letters(id, 0)).map(({ mail }) => mail).find((mail) => mail.kind === "start");
    if (start && !start.brief.review) return briefNow(run, start.brief);
  }
  const siblings = (await worker.store.journal(parent)).flatMap((event) =>
    event.type === "subagent.started" && !event.review && event.child !== own
      ? event.child.slice(parent.length + 1)
      : [],
  );
  throw new ToolError(
    `You have no teammate ${oneLine(written, 80)}. You can write to ${formatList(["parent", ...siblings], 30)}.`,
  );
}

const isToChild = ({ state }: Task, to: string): boolean => state.children.get(to.trim()) !== undefined;

export const sendToTeam = defineTool({
  ...sendMessage,
  description:
    'Writes to a sibling or a child by its name, or to "parent". They read it at their next step, and one that has completed takes another turn. Your files do not go with it.',
  async start(input, context) {
    const { task, pending } = context;
    if (isToChild(task, input.to)) return sendMessage.start?.(input, context);
    const { id, agent, grant } = await teammateNamed(task, input.to);
    if (isCodeRoot(agent))
      throw new ToolError("Your parent is a program, and reads no messages. Put it in your report.");
    if (!seesAllOf(sightOf(grant), sightOf(task.brief.grant)))
      throw new ToolError(
        `${id} may see less than you do, so your words cannot pass to it. Tell your parent instead.`,
        "denied",
      );
    pending.push({ to: id, mail: { kind: "message", from: "team", sender: task.id, text: task.mask(input.message) } });
  },
  run: async (input, context) =>
    isToChild(context.task, input.to) ? sendMessage.run(input, context) : { text: "Sent.", exit: null },
});
