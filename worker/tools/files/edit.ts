import * as z from "zod";
import { defineTool, ToolError } from "../tool.js";
import { fileAt, knowledge, save, visit } from "./place.js";
import { replace } from "./replace.js";
import { decode, encode } from "./text.js";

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
  async run({ file_path, old_string, new_string, replace_all = false }, use) {
    const { task } = use;
    const place = await visit(use, { tool: "Edit", path: file_path, to: "writes" });
    const { path } = place;
    if (old_string === "" && (place.kind === "missing" || (place.kind === "file" && place.size === 0))) {
      return { text: `Created ${path}.`, seen: await save(task, place, Buffer.from(new_string)) };
    }

    const file = fileAt(place);
    const old = decode(file.content);
    if (!old) throw new ToolError(`${path} is a binary file. Change it with Bash.`);
    if (old_string === "") throw new ToolError(`old_string is empty. Quote the text to replace, or use Write.`);
    if (knowledge(task, file) === "stale") {
      throw new ToolError(`${path} has changed since you last read it. Read it again, then edit.`);
    }
    // Of an encoding that we cannot name, we know only the characters that the file already holds.
    const foreign = old.encoding === "latin1" && new_string.match(/\P{ASCII}/gu)?.find((c) => !old.text.includes(c));
    if (foreign)
      throw new ToolError(`${path} is not UTF-8 and may not hold "${foreign}". Use ASCII, or iconv it first.`);

    const { text, count, line, forgiven } = replace(old.text, old_string, new_string, replace_all);
    return {
      text: `Edited ${path} ${count > 1 ? `in ${count} places, from` : "at"} line ${line}.`,
      notes: forgiven ? [FORGIVEN] : [],
      seen: await save(task, file, encode({ ...old, text })),
    };
  },
});
