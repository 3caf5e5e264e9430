// Lets the user change a text in their own editor.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { UsageError } from "../../core/util/errors.js";
import { decodeText } from "../../core/util/text.js";

/** Throws a `UsageError` if the editor fails or leaves the text empty, which is how people back out. */
export async function editText(text: string): Promise<string> {
  const folder = mkdtempSync(join(tmpdir(), "cordon-"));
  const file = join(folder, "edit.md");
  const editor = process.env.VISUAL || process.env.EDITOR || "vi";
  try {
    writeFileSync(file, text);
    // As in git, the variable holds a command line. Standard output is left to the report.
    const [exit] = await once(spawn("sh", ["-c", `${editor} "$1"`, "sh", file], { stdio: [0, 2, 2] }), "exit");
    if (exit !== 0) throw new UsageError(`${editor} failed, so nothing was approved. EDITOR names the editor to use.`);
    const edited = decodeText(readFileSync(file)).replaceAll("\r\n", "\n").trim();
    if (!edited) throw new UsageError("The text is empty, so nothing was approved.");
    return edited;
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}
