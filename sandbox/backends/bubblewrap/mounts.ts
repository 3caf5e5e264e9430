// A sandbox's file system as data, and the arguments that make bubblewrap build it.
import { mkdirSync } from "node:fs";
import { shellWord } from "../../../core/protocol/names.js";

export type Mount = { at: string } & (
  | { kind: "read-only" | "writable" | "device" | "link"; source: string }
  | { kind: "overlay"; source: string; upper: string; work: string }
  | { kind: "empty" }
);
type OverlayMount = Extract<Mount, { kind: "overlay" }>;

export const readOnly = (source: string, at = source): Mount => ({ kind: "read-only", source, at });
export const writable = (source: string, at: string): Mount => ({ kind: "writable", source, at });

const FLAGS = { "read-only": "--ro-bind-try", writable: "--bind", device: "--dev-bind", link: "--symlink" };

/** Outer paths first, since a later mount covers an earlier one. */
export function mountArguments(mounts: readonly Mount[]): string[] {
  const depth = ({ at }: Mount) => at.split("/").length;
  return mounts
    .toSorted((a, b) => depth(a) - depth(b))
    .flatMap((mount) => {
      if (mount.kind === "empty") return ["--tmpfs", mount.at];
      if (mount.kind !== "overlay") return [FLAGS[mount.kind], mount.source, mount.at];
      return ["--overlay-src", mount.source, "--overlay", mount.upper, mount.work, mount.at];
    });
}

/**
 * Overlays for a bubblewrap that has no `--overlay`. An outer bubblewrap has the capability to mount them, and then
 * starts the sandbox's own. Returns the outer one's arguments; `inner` gives those of the inner one.
 */
export function premounted(
  bwrap: string,
  mountProgram: string,
  mounts: Mount[],
  inner: (mounts: Mount[]) => string[],
): string[] {
  const steps: string[] = [];
  const bound = mounts.map((mount) => {
    if (mount.kind !== "overlay") return mount;
    const merged = `${mount.upper}-merged`;
    mkdirSync(merged);
    steps.push(mountCommand(mountProgram, mount, merged));
    return writable(merged, mount.at);
  });
  return [
    ...["--unshare-user", "--uid", "0", "--gid", "0", "--cap-add", "ALL", "--die-with-parent", "--dev-bind", "/", "/"],
    ...["/bin/sh", "-c", [...steps, 'exec "$@"'].join(" && "), "sh", bwrap, ...inner(bound)],
  ];
}

/**
 * The folders are named by descriptor, since a comma or a colon in a path would be read as syntax. `volatile` spares
 * the disk a flush for files that do not outlive the worker.
 */
function mountCommand(program: string, { source, upper, work }: OverlayMount, merged: string): string {
  const options = "lowerdir=/proc/self/fd/7,upperdir=/proc/self/fd/8,workdir=/proc/self/fd/9,userxattr,volatile";
  const folders = `7<${shellWord(source)} 8<${shellWord(upper)} 9<${shellWord(work)}`;
  return `${shellWord(program)} -n -t overlay -o ${options} overlay ${shellWord(merged)} ${folders}`;
}
