// The kernel ends a dead worker's sandboxes. But a bubblewrap whose parent dies while it starts waits for it for ever.
import { spawn } from "node:child_process";
import type { Socket } from "node:net";
import { SYSTEM_PATH } from "./paths.js";

/** A line dismisses it, and the end of its input sets it to work. One look can miss a process that forks or execs. */
const REAP = `read -r _ && exit
for pause in 0.05 0.2 0.5 0; do
  for file in $(printf %s "$MARK" | grep -lszxFf - /proc/[0-9]*/cmdline); do file=\${file#/proc/}; kill -9 "\${file%/*}"; done
  sleep "$pause"
done`;

/** If this process dies, so does each that has `mark` as a whole argument. Gives the way to call that off. */
export function startReaper(mark: string): () => Promise<void> {
  const env = { PATH: SYSTEM_PATH.join(":"), MARK: mark };
  const child = spawn("/bin/sh", ["-c", REAP], { env, cwd: "/", detached: true, stdio: ["pipe", "ignore", "ignore"] });
  const ended = new Promise<void>((resolve) => child.once("exit", () => resolve()).on("error", () => resolve()));
  const input = child.stdin as Socket | undefined;
  input?.on("error", () => {}).unref();
  child.unref();
  return () => {
    child.ref();
    input?.end("\n");
    return ended;
  };
}
