import type { z } from "zod";
import { formatList, oneLine } from "../../core/util/text.js";
import type { OpenCall } from "../task/calls.js";
import { type Tool, ToolError } from "./tool.js";

/** Throws a `ToolError` that a weak model can mend its call by. */
export function parseCall(
  call: Pick<OpenCall, "tool" | "input">,
  tool: Tool | undefined,
  held: Tool[],
): { tool: Tool; input: unknown } {
  if (!tool) {
    const names = formatList(
      held.map(({ name }) => name),
      40,
    );
    throw new ToolError(`You have no tool named ${oneLine(call.tool, 80)}. Your tools are ${names}.`, "protocol");
  }
  if (typeof call.input !== "object" || call.input === null) {
    throw new ToolError(
      `The arguments were not one valid JSON object. Call ${tool.name} again with valid JSON.`,
      "protocol",
    );
  }
  const parsed = tool.input.safeParse(call.input);
  const { data, error } = parsed.success ? parsed : tool.input.safeParse(mended(call.input, parsed.error));
  if (!error) return { tool, input: data };
  throw new ToolError(
    `The input does not fit ${tool.name}, so nothing ran. Mend it and call again:\n${problemsOf(error)}`,
    "protocol",
  );
}

export const problemsOf = ({ issues }: z.ZodError): string =>
  issues
    .slice(0, 10)
    .map(({ path, message }) => `- ${path.join(".") || "input"}: ${oneLine(message)}`)
    .join("\n");

/** Some models write null for each field that they mean to leave out, and some put a number or a list in quotes. */
function mended(input: object, { issues }: z.ZodError): unknown {
  const copy = JSON.parse(JSON.stringify(input), (_key, value) => value ?? undefined);
  for (const { code, path } of issues) {
    const [field = ""] = path;
    if (code !== "invalid_type" || path.length !== 1 || typeof copy[field] !== "string") continue;
    try {
      copy[field] = JSON.parse(copy[field]);
    } catch {
      // It stays as it was, and the model is told what is wrong with it.
    }
  }
  return copy;
}
