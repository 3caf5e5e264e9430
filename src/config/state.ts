// Small private files that Cordon keeps about a repository.
import { createHash, randomUUID } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, realpathSync, renameSync, writeFileSync } from "node:fs";
import { dirname, resolve } from "node:path";

export const realOrSame = (path: string): string => (existsSync(path) ? realpathSync.native(path) : resolve(path));

export const repositoryKey = (root: string): string =>
  createHash("sha256").update(realOrSame(root)).digest("hex").slice(0, 24);

export const readState = (path: string): string | undefined =>
  existsSync(path) ? readFileSync(path, "utf8") : undefined;

/** A reader sees the old text or the new, whenever this process dies. */
export function writeState(path: string, text: string): void {
  mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
  const draft = `${path}.${randomUUID()}`;
  writeFileSync(draft, text, { mode: 0o600 });
  renameSync(draft, path);
}
