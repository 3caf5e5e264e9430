// A question that a workflow's script asks. The dashboard's page imports this, so it must not import zod.

/** The question's `tool`. Its input is `{ text }`. */
export const ASK = "Ask";

/** Undefined for a question about a tool call. */
export function askedText({ tool, input }: { tool: string; input?: unknown }): string | undefined {
  const { text } = Object(input);
  return tool === ASK && typeof text === "string" ? text : undefined;
}
