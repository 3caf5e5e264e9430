// Small private files that Cordon keeps about a repository.
import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, realpathSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { writeWhole } from "../../core/util/write.js";

export const realOrSame = (path: string): string => (existsSync(path) ? realpathSync.native(path) : resolve(path));

export const repositoryKey = (root: string): string =>
  createHash("sha256").update(realOrSame(root)).digest("hex").slice(0, 24);

export const readState = (path: string): string | undefined =>
  existsSync(path) ? readFileSync(path, "utf8") : undefined;

export function writeState(path: string, text: string): void {
  mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
  writeWhole(path, text);
}
