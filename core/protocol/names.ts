import { isUtf8 } from "node:buffer";

// A file name is any bytes. One that is not UTF-8 is held as a string whose high bytes are the lone surrogates
// U+DC80 to U+DCFF, which JSON carries unharmed.
const ESCAPED = 0xdc00;

export function decodeName(bytes: Buffer): string {
  if (isUtf8(bytes)) return bytes.toString();
  // Each component is decoded alone, so that a folder has one spelling whatever lies in it.
  return bytes
    .toString("latin1")
    .split("/")
    .map((part) => {
      const raw = Buffer.from(part, "latin1");
      return isUtf8(raw)
        ? raw.toString()
        : String.fromCharCode(...Array.from(raw, (b) => (b < 0x80 ? b : ESCAPED + b)));
    })
    .join("/");
}

/** A name from output that was read as latin1, one character a byte. */
export const decodeLatin1 = (bytes: string): string => decodeName(Buffer.from(bytes, "latin1"));

export function encodeName(name: string): Buffer {
  if (name.isWellFormed()) return Buffer.from(name);
  return Buffer.concat(
    Array.from(name, (char) => (char.isWellFormed() ? Buffer.from(char) : Buffer.of(char.charCodeAt(0) - ESCAPED))),
  );
}

/** Whether a checkpoint may hold this path: relative, with no `.`, `..` or `.git` in it. */
export const isSafePath = (path: string): boolean =>
  !path.includes("\0") && path.split("/").every((part) => !/^(|\.|\.\.|\.git[. ]*|git~1)$/i.test(part));

/** Characters that macOS leaves out when it compares names. */
const IGNORED_BY_MACOS = /[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]/g;
const GIT_FOLDER = /(^|[/\\])(\.git|git~1)[. ]*($|[/\\:])/i;
const GIT_MODULES = /(^|[/\\])(\.gitmodules|gitmod~[1-4]|gi7eba~[1-9])[. ]*($|[/:])/i;

/** Whether git would check out a file of this mode here. It refuses what any file system could take for its own files. */
export function gitAccepts(path: string, mode: string): boolean {
  const name = path.replace(IGNORED_BY_MACOS, "");
  return isSafePath(path) && !GIT_FOLDER.test(name) && !(mode === "120000" && GIT_MODULES.test(name));
}

/** `a` and `a/b` for `a/b/c`. */
export function foldersAbove(path: string): string[] {
  const parts = path.split("/");
  return parts.slice(1).map((_, index) => parts.slice(0, index + 1).join("/"));
}

/** Whether `path` is `folder` or lies beneath it. */
export const within = (folder: string, path: string): boolean =>
  path === folder || path.startsWith(folder.endsWith("/") ? folder : `${folder}/`);

/** The paths that lie beneath none of the others. */
export function outermost(paths: readonly string[]): string[] {
  const all = new Set(paths);
  // The root, like any folder, may be written with a final slash.
  const above = (path: string) => foldersAbove(path).flatMap((folder) => [folder, `${folder}/`]);
  return [...all].filter((path) => !above(path).some((folder) => folder !== path && all.has(folder)));
}

/** One word of a bash command, whatever the text holds. */
export function shellWord(text: string): string {
  if (/^[\w@%+:,./-]+$/.test(text)) return text;
  if (text.isWellFormed()) return `'${text.replaceAll("'", "'\\''")}'`;
  return `$'${Array.from(encodeName(text), (byte) => `\\x${byte.toString(16).padStart(2, "0")}`).join("")}'`;
}
