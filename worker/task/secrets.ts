import type { Patch } from "../../core/protocol/checkpoint.js";
import type { Task } from "./task.js";

/** Output is masked, but files are handed on as they are. */
export function warnOfSecrets(task: Task, { changes, blobs }: Patch): void {
  if (task.access.variables.length === 0) return;
  for (const { path, after } of changes) {
    const text = blobs.get(after?.oid ?? "")?.toString() ?? "";
    if (task.mask(text) === text) continue;
    task.warn(`${path} was written with the value of a granted variable. Check it before you push.`);
  }
}
