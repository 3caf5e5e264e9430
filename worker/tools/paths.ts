import { posix } from "node:path";

/** A path inside the sandbox, from one that the model wrote. */
export const absolute = (root: string, path: string): string => posix.resolve(root, path);

/** A path as grants and checkpoints know it: relative to the workspace, or absolute if outside it. */
export function inWorkspace(root: string, path: string): string {
  const full = absolute(root, path);
  if (full === root) return ".";
  return full.startsWith(`${root}/`) ? full.slice(root.length + 1) : full;
}
