// Edit and Write.
import * as z from "zod";
import { plain, plural } from "../../../core/util/text.js";
import { defineTool, ToolError } from "../tool.js";
import { type File, readState, requireFile, resolvePath, saveFile } from "./paths.js";
import { replace } from "./replace.js";
import { decode, encode, linesOf, type Text } from "./text.js";

const FORGIVEN = "old_string differed from the file in quotes, dashes or spaces. The rest of the file is unchanged.";

export const edit = defineTool({
  name: "Edit",
  description:
    "Replaces old_string with new_string in a file. Read the file first, and copy old_string exactly, with its " +
    "indentation and without line numbers. It must match once: add nearby lines to make it unique, or set replace_all.",
  input: z.object({
    file_path: z.string().min(1),
    old_string: z.string(),
    new_string: z.string(),
    replace_all: z.boolean().optional(),
  }),
  writes: true,
  access: ({ file_path }) => ({ writes: [file_path] }),
  async run({ file_path, old_string, new_string, replace_all = false }, context) {
    const { task } = context;
    const target = await resolvePath(context, { tool: "Edit", path: file_path, to: "writes" });
    const { path } = target;
    if (old_string === "" && (target.kind === "missing" || (target.kind === "file" && target.size === 0))) {
      return { text: `Created ${path}.`, seen: await saveFile(task, target, Buffer.from(new_string)) };
    }

    const file = requireFile(target);
    const old = decode(file.content);
    if (!old) throw new ToolError(`${path} is a binary file. Change it with Bash.`);
    if (old_string === "") throw new ToolError(`old_string is empty. Quote the text to replace, or use Write.`);
    if (readState(task, file) === "stale") {
      throw new ToolError(`${path} has changed since you last read it. Read it again, then edit.`);
    }
    checkEncodable(path, old, new_string);

    const { text, count, line, forgiven } = replace(old.text, old_string, new_string, replace_all);
    return {
      text: `Edited ${path} ${count > 1 ? `in ${count} places, from` : "at"} line ${line}.`,
      notes: forgiven ? [FORGIVEN] : [],
      seen: await saveFile(task, file, encode({ ...old, text })),
    };
  },
});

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
  async run({ file_path, content }, context) {
    const { task } = context;
    const target = await resolvePath(context, { tool: "Write", path: file_path, to: "writes" });
    if (target.kind === "folder" || file_path.endsWith("/")) {
      throw new ToolError(`${file_path} names a folder. Give the path of a file in it.`);
    }
    const size = plural(linesOf(content).length, "line");
    if (target.kind !== "file") {
      return { text: `Created ${target.path} (${size}).`, seen: await saveFile(task, target, Buffer.from(content)) };
    }

    const known = readState(task, target);
    const bytes = inFormOf(target, content);
    const notes = known === "current" || target.size === 0 ? [] : [BLIND[known]];
    if (!bytes.equals(Buffer.from(content))) notes.push("The file kept its own line endings and encoding.");
    return { text: `Replaced ${target.path} (${size}).`, notes, seen: await saveFile(task, target, bytes) };
  },
});

/** Read shows neither a byte order mark nor CRLF, so a model that rewrites a file would drop them unawares. */
function inFormOf(file: File, content: string): Buffer {
  const old = decode(file.content);
  if (!old || content === "") return Buffer.from(content);
  const crlf = old.text.includes("\r\n") && !/(?<!\r)\n/.test(old.text) && !content.includes("\r");
  const text = crlf ? content.replaceAll("\n", "\r\n") : content;
  if (old.encoding !== "latin1") return text.startsWith("\ufeff") ? Buffer.from(text) : encode({ ...old, text });

  checkEncodable(file.path, old, text);
  return encode({ ...old, text: withUnseenBytes(file.path, old, text) });
}

/** Of an encoding that we cannot name, we know only the characters that the file already holds. */
function checkEncodable(path: string, old: Text, text: string): void {
  const foreign =
    old.encoding === "latin1" && [...new Set(text.match(/\P{ASCII}/gu))].find((c) => !old.text.includes(c));
  if (foreign) throw new ToolError(`${path} is not UTF-8 and may not hold "${foreign}". Use ASCII, or iconv it first.`);
}

/** Read leaves out bytes that look like control characters, such as Windows-1252's quotes. Unchanged lines get them back. */
function withUnseenBytes(path: string, old: Text, text: string): string {
  const originals = new Map<string, string>();
  for (const line of linesOf(old.text)) {
    const shown = plain(line);
    if ((originals.get(shown) ?? line) !== line)
      throw new ToolError(
        `${path} is not UTF-8, and has lines that differ only in bytes that you cannot see. Use Edit.`,
      );
    originals.set(shown, line);
  }
  return text.replace(/[^\r\n]+/g, (line) => originals.get(line) ?? line);
}
