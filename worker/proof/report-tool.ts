// The tool with which an agent ends its turn.

import * as z from "zod";
import { Evidence, ReportDraft } from "../../core/protocol/report.js";
import type { Brief } from "../../core/protocol/run.js";
import type { Tool } from "../tools/tool.js";
import { defineTool, schemaOf, ToolError } from "../tools/tool.js";
import { submitReport } from "./submit.js";

const description = `Ends your turn. The summary must stand alone: its reader sees nothing else of your work. Use blocked if you lack a permission or an answer. If you changed files, make at least one claim. Each claim needs evidence, and each piece is one of:
{receipt:"r7", exit?, quote?}: that call exited with exit (default 0), its output holds quote, and no file has changed since. Add past:true to show how things were, such as a failure before your fix.
{file, lines?:[first,last], quote?}: the file as it now is.
{task}: a child that completed and is merged.
Quotes are short and exact.`;

const Amendment = z.object({
  claim: z.number().int(),
  evidence: z.array(Evidence).optional(),
  drop: z.boolean().optional(),
});

const ReportInput = ReportDraft.partial().extend({ amend: z.array(Amendment).optional() });
type ReportInput = z.infer<typeof ReportInput>;

/** A refusal explains `amend`, so the schema that every request carries does not spell it out. */
const schema = schemaOf(
  ReportDraft.omit({ data: true })
    .partial()
    .extend({ amend: z.array(z.looseObject({})).optional() }),
);

const plainReport = defineTool<ReportInput>({
  name: "Report",
  description: `${description} status and summary are required, unless you amend a report that was sent back.`,
  input: ReportInput.superRefine((input, { addIssue }) => {
    const whole = input.amend?.length ? undefined : ReportDraft.safeParse(input).error;
    for (const issue of whole?.issues ?? []) addIssue({ ...issue });
  }),
  schema,
  endsTurn: true,
  // It waits for children that are still running.
  start: async () => {},
  async run(input, { task, pending }) {
    if (task.turn.ending) throw new ToolError("You have already reported.");
    const { data, ...draft } = amended(input, task.turn.draft);
    const { events, objection } = await submitReport(task, task.brief.output ? { ...draft, data } : draft);
    pending.push(...events);
    return objection ? { text: objection, exit: 1 } : "Recorded.";
  },
});

/** The whole report that a call stands for. `last` is the one that was sent back. */
export function amended({ amend = [], ...given }: ReportInput, last?: ReportDraft): ReportDraft {
  if (amend.length === 0) return ReportDraft.parse(given);
  if (!last) throw new ToolError("No report was sent back, so there is none to amend. Give a whole one.", "protocol");
  const { claims = [], ...rest } = { ...last, ...given };
  const unknown = amend.find(({ claim }) => !claims[claim - 1]);
  if (unknown) throw new ToolError(`There is no claim ${unknown.claim}. The report has ${claims.length}.`, "protocol");
  return {
    ...rest,
    claims: claims.flatMap((claim, index) => {
      const { drop, evidence = claim.evidence } = amend.findLast((one) => one.claim === index + 1) ?? {};
      return drop ? [] : { ...claim, evidence };
    }),
  };
}

/** With an output schema, the report also takes `data`. */
export function reportTool(output: Brief["output"]): Tool<ReportInput> {
  if (!output) return plainReport;
  const { $schema, $defs, ...data } = output;
  return {
    ...plainReport,
    description: `${plainReport.description}\nA completed report must have data.`,
    schema: { ...schema, $defs, properties: { ...(schema.properties as object), data } },
  };
}
