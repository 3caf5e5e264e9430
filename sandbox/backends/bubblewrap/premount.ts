// Overlays for a bubblewrap that has no `--overlay`: an outer one lends the right to mount them, and then starts it.
import { mkdirSync } from "node:fs";
import { shellWord } from "../../../core/protocol/names.js";
import type { Machine } from "./machine.js";
import { type Mount, type OverlayMount, writable } from "./mounts.js";

/** The outer bubblewrap's arguments. `inner` gives those of the sandbox itself. */
export function premounted(machine: Machine, mounts: Mount[], inner: (mounts: Mount[]) => string[]): string[] {
  const steps: string[] = [];
  const bound = mounts.map((mount) => {
    if (mount.kind !== "overlay") return mount;
    const merged = `${mount.upper}-merged`;
    mkdirSync(merged);
    steps.push(mounting(machine.program("mount"), mount, merged));
    return writable(merged, mount.at);
  });
  return [
    ...["--unshare-user", "--uid", "0", "--gid", "0", "--cap-add", "ALL", "--die-with-parent", "--dev-bind", "/", "/"],
    ...["/bin/sh", "-c", [...steps, 'exec "$@"'].join(" && "), "sh", machine.bwrap, ...inner(bound)],
  ];
}

/**
 * The folders are named by descriptor, since a comma or a colon in a path would be read as syntax. `volatile` spares
 * the disk a flush for files that do not outlive the worker.
 */
function mounting(program: string, { source, upper, work }: OverlayMount, merged: string): string {
  const options = "lowerdir=/proc/self/fd/7,upperdir=/proc/self/fd/8,workdir=/proc/self/fd/9,userxattr,volatile";
  const folders = `7<${shellWord(source)} 8<${shellWord(upper)} 9<${shellWord(work)}`;
  return `${shellWord(program)} -n -t overlay -o ${options} overlay ${shellWord(merged)} ${folders}`;
}
