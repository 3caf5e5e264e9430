import * as z from "zod";
import { plural } from "../../../core/util/text.js";
import { defineTool, ToolError } from "../tool.js";
import { type File, knowledge, save, visit } from "./place.js";
import { decode, encode, linesOf } from "./text.js";

const BLIND = {
  none: "You had not read the file that this replaced. If it held something needed, git has the committed version.",
  stale: "The file had changed since you read it, and this replaced those changes.",
};

export const write = defineTool({
  name: "Write",
  description:
    "Creates a file, with its folders, or replaces one whole. To change part of a file, use Edit. " +
    "Put scratch files in /tmp: whatever is in the workspace becomes part of your result.",
  input: z.object({ file_path: z.string().min(1), content: z.string() }),
  writes: true,
  access: ({ file_path }) => ({ writes: [file_path] }),
  async run({ file_path, content }, use) {
    const { task } = use;
    const place = await visit(use, { tool: "Write", path: file_path, to: "writes" });
    if (place.kind === "folder" || file_path.endsWith("/")) {
      throw new ToolError(`${file_path} names a folder. Give the path of a file in it.`);
    }
    const size = plural(linesOf(content).length, "line");
    if (place.kind !== "file") {
      return { text: `Created ${place.path} (${size}).`, seen: await save(task, place, Buffer.from(content)) };
    }

    const known = knowledge(task, place);
    const bytes = inFormOf(place, content);
    const notes = known === "current" || place.size === 0 ? [] : [BLIND[known]];
    if (!bytes.equals(Buffer.from(content))) notes.push("The file kept its own line endings and encoding.");
    return { text: `Replaced ${place.path} (${size}).`, notes, seen: await save(task, place, bytes) };
  },
});

/** Read shows neither a byte order mark nor CRLF, so a model that rewrites a file would drop them unawares. */
function inFormOf(file: File, content: string): Buffer {
  const old = decode(file.content);
  if (!old || content === "") return Buffer.from(content);
  const crlf = old.text.includes("\r\n") && !/(?<!\r)\n/.test(old.text) && !content.includes("\r");
  const text = crlf ? content.replaceAll("\n", "\r\n") : content;
  return old.encoding === "latin1" || text.startsWith("\ufeff") ? Buffer.from(text) : encode({ ...old, text });
}
