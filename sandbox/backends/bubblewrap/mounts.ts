// A sandbox's file system as data, and the arguments that make bubblewrap build it.

export type Mount = { at: string } & (
  | { kind: "read-only" | "writable" | "device" | "link"; source: string }
  | { kind: "overlay"; source: string; upper: string; work: string }
  | { kind: "empty" }
);
export type OverlayMount = Extract<Mount, { kind: "overlay" }>;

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
