import * as z from "zod";
import { defineTool } from "./tool.js";

const Todo = z.object({
  content: z.string().min(1).max(1000),
  status: z.enum(["pending", "in_progress", "completed"]),
});

export const todoWrite = defineTool({
  name: "TodoWrite",
  description: "Replaces your to-do list, which the user can see. Use it for jobs of many steps, and keep it current.",
  input: z.object({ todos: z.array(Todo).max(100) }),
  readOnly: true,
  async run({ todos }, { facts }) {
    facts.push({ type: "todo.updated", todos });
    return `${todos.filter(({ status }) => status === "completed").length} of ${todos.length} done.`;
  },
});
