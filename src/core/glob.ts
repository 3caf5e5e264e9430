import picomatch from "picomatch";
import { foldersAbove } from "./names.js";

// Dot files and names with line breaks match like any other, and a leading `!` is only a character.
const OPTIONS = { dot: true, nonegate: true, flags: "s", windows: false };

/** Whether any of the globs covers a path in the repository. A glob that names a folder covers all beneath it. */
export function covers(globs: readonly string[]): (path: string) => boolean {
  const patterns = globs.map((glob) => glob.replace(/^(\.?\/)+/, "").replace(/\/+$/, "") || "**");
  const matches = picomatch(
    patterns.map((pattern) => (pattern === "." ? "**" : pattern)),
    OPTIONS,
  );
  return (path) => patterns.length > 0 && (matches(path) || foldersAbove(path).some((folder) => matches(folder)));
}

/** A glob that matches this text and no other. */
export const literalGlob = (text: string): string => text.replace(/[\\*?[\]{}()!@+|^$"]/g, "\\$&");
