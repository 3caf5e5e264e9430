import * as z from "zod";
import { Evidence } from "../../core/protocol/report.js";
import type { Brief } from "../../core/protocol/run.js";
import { schemaOf } from "../context/prefix.js";
import { conclude } from "../proof/conclude.js";
import { defineTool, type Tool, ToolError } from "./tool.js";

const Draft = z.object({
  status: z.enum(["completed", "blocked", "failed"]),
  summary: z.string(),
  claims: z.array(z.object({ text: z.string(), evidence: z.array(Evidence).default([]) })).optional(),
  risks: z.array(z.string()).optional(),
  next: z.array(z.string()).optional(),
});
/** A report as the agent wrote it. */
export type Draft = z.infer<typeof Draft> & { data?: unknown };

const description = `Ends your turn. The summary must stand alone: its reader sees nothing else of your work. Use blocked if you lack a permission or an answer. If you changed files, make at least one claim. Each claim needs evidence, and each piece is one of:
{receipt:"r7", exit?, quote?}: that call exited with exit (default 0), its output holds quote, and no file has changed since. Add past:true to show how things were, such as a failure before your fix.
{file, lines?:[first,last], quote?}: the file as it now is.
{task}: a child that completed and is merged.
Quotes are short and exact.`;

const plainReport = defineTool<Draft>({
  name: "Report",
  description,
  input: Draft,
  // It waits for children that are still running.
  start: async () => {},
  async run(draft, { task, facts }) {
    if (task.turn.ending) throw new ToolError("You have already reported.");
    const { objection, ...concluded } = await conclude(task, draft);
    facts.push(...concluded.facts);
    return objection ? { text: objection, exit: 1 } : "Recorded.";
  },
});

/** With an output schema, the report also takes `data`. */
export function reportTool(output: Brief["output"]): Tool<Draft> {
  if (!output) return plainReport;
  const { $schema, $defs, ...data } = output;
  const plainSchema = schemaOf(Draft);
  return {
    ...plainReport,
    description: `${description}\nA completed report must have data.`,
    input: Draft.extend({ data: z.unknown().optional() }),
    schema: { ...plainSchema, $defs, properties: { ...(plainSchema.properties as object), data } },
  };
}
