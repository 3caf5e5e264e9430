import * as z from "zod";
import { clip, plural } from "../../../core/util/text.js";
import type { Task } from "../../runtime/task.js";
import { defineTool, ToolError, type ToolOutput } from "../tool.js";
import { asImage } from "./image.js";
import { requireFile, resolvePath, seenAs } from "./paths.js";
import { decode, fillPage, linesOf, type Text } from "./text.js";

const DEFAULT_LINES = 2000;
const LINE_CHARS = 2000;

const Input = z.object({
  file_path: z.string().min(1),
  offset: z.int().min(0).optional(),
  limit: z.int().min(1).optional(),
});
type Input = z.infer<typeof Input>;

export const read = defineTool({
  name: "Read",
  description:
    "Reads a text file, with line numbers, or shows an image. Paths are absolute or relative to the workspace root. " +
    "Long files come in pages: offset is the first line, limit the number of lines. Read several files in one reply.",
  input: Input,
  readOnly: true,
  access: ({ file_path }) => ({ reads: [file_path] }),
  async run(input, context) {
    const { task } = context;
    const file = requireFile(await resolvePath(context, { tool: "Read", path: input.file_path, to: "reads" }));
    const decoded = decode(file.content);
    const shown = decoded ? asText(task, file.path, decoded, input) : asImage(task, file);
    if (shown) return { ...shown, seen: seenAs(file.path, file.content) };
    throw new ToolError(
      `${file.path} is a binary file of ${file.size} bytes. Inspect it with Bash (file, od, unzip -l).`,
    );
  },
});

function asText(task: Task, path: string, decoded: Text, { offset, limit = DEFAULT_LINES }: Input): ToolOutput {
  const lines = linesOf(decoded.text);
  if (lines.length === 0) return { text: `${path} is empty.` };
  const first = offset || 1;
  if (first > lines.length) throw new ToolError(`${path} has ${plural(lines.length, "line")}. Use a lower offset.`);

  const wanted = lines.slice(first - 1, first - 1 + limit);
  // Masking comes first, since half a secret would no longer be recognised.
  const page = fillPage(wanted.entries(), ([index, line]) => `${first + index}\t${clip(task.mask(line), LINE_CHARS)}`);
  const last = first + page.length - 1;
  const notes = [];
  if (last < lines.length) notes.push(`Lines ${first}-${last} of ${lines.length}. Read on with offset ${last + 1}.`);
  if (wanted.slice(0, page.length).some((line) => line.length > LINE_CHARS)) {
    notes.push(`Lines over ${LINE_CHARS} characters are cut at "…". For the rest, use Grep with -o, or Bash.`);
  }
  if (decoded.encoding === "latin1") notes.push("This file is not UTF-8, and is shown as Latin-1.");
  return { text: page.join("\n"), notes };
}
