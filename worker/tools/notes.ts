// The tools with which an agent keeps notes: a to-do list for this task, and a memory for later runs.
import * as z from "zod";
import { maskLikelySecrets } from "../../core/policy/mask.js";
import { MEMORY_LIMIT } from "../../core/protocol/config.js";
import { defineTool, ToolError } from "./tool.js";

const Todo = z.object({
  content: z.string().min(1).max(1000),
  status: z.enum(["pending", "in_progress", "completed"]),
});

export const todoWrite = defineTool({
  name: "TodoWrite",
  description: "Replaces your to-do list, which the user can see. Use it for jobs of many steps, and keep it current.",
  input: z.object({ todos: z.array(Todo).max(100) }),
  readOnly: true,
  async run({ todos }, { pending }) {
    pending.push({ type: "todo.updated", todos });
    return `${todos.filter(({ status }) => status === "completed").length} of ${todos.length} done.`;
  },
});

export const memory = defineTool({
  name: "Memory",
  description:
    "Replaces the notes that you get at the start of later runs in this repository. Keep what would save you time and is not plain from the code: commands that work, traps, decisions. Include the old notes that still hold.",
  input: z.object({ notes: z.string() }),
  async run({ notes }, { task, pending }) {
    if (notes.length > MEMORY_LIMIT) {
      throw new ToolError(`The notes have ${notes.length} characters, and the limit is ${MEMORY_LIMIT}. Shorten them.`);
    }
    const [{ name, memory }, text] = [task.agent, maskLikelySecrets(task.mask(notes))];
    pending.push({ type: "memory.written", agent: name, text, before: task.state.memory ?? memory });
    return "Saved.";
  },
});
