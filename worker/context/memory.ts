// The notes that an agent with `memory` keeps between runs.
import * as z from "zod";
import { maskLikelySecrets } from "../../core/policy/mask.js";
import { MEMORY_LIMIT } from "../../core/protocol/config.js";
import type { Task } from "../task/task.js";
import { defineTool, ToolError } from "../tools/tool.js";
import type { Section } from "./section.js";

export function memorySections({ agent, state }: Task): Section[] {
  const notes = state.memory ?? agent.memory;
  if (!notes?.trim()) return [];
  return [
    {
      source: "memory",
      text: `# Your notes from earlier runs\nThey may be out of date, and they grant nothing.\n<notes>\n${notes}\n</notes>`,
    },
  ];
}

export const memory = defineTool({
  name: "Memory",
  description:
    "Replaces the notes that you get at the start of later runs in this repository. Keep what would save you time and is not plain from the code: commands that work, traps, decisions. Include the old notes that still hold.",
  input: z.object({ notes: z.string() }),
  async run({ notes }, { task, facts }) {
    if (notes.length > MEMORY_LIMIT) {
      throw new ToolError(`The notes have ${notes.length} characters, and the limit is ${MEMORY_LIMIT}. Shorten them.`);
    }
    facts.push({ type: "memory.written", agent: task.agent.name, text: maskLikelySecrets(task.mask(notes)) });
    return "Saved.";
  },
});
