// The two questions that only git can answer quickly. They are put to the user's own checkout.
import { execFile, spawnSync } from "node:child_process";
import type { Env } from "../../core/util/places.js";

/** Variables such as `GIT_DIR` would point git at another repository. */
const optionsFor = (root: string, { PATH = process.env.PATH, HOME, XDG_CONFIG_HOME }: Env) => ({
  cwd: root,
  env: { PATH, HOME, XDG_CONFIG_HOME },
  maxBuffer: 64 * 1024 * 1024,
});

/** Files with these names at any depth, committed or not, even if ignored, but none inside an ignored folder. */
export function filesNamed(root: string, env: Env, names: string[]): Promise<string[]> {
  const args = [
    ...["-c", "core.fsmonitor=false", "ls-files", "-z", "--cached", "--others", "--exclude-standard"],
    ...names.map((name) => `--exclude=!${name}`),
    "--",
    ...names.map((name) => `:(glob)**/${name}`),
  ];
  // Whoever starts a run reports a folder that git cannot read.
  return new Promise((resolve) =>
    execFile("git", args, optionsFor(root, env), (_, output) => resolve(output.split("\0").filter(Boolean))),
  );
}

/** True as well when git cannot tell. */
export const isIgnored = (root: string, env: Env, path: string): boolean =>
  spawnSync("git", ["-c", "core.fsmonitor=false", "check-ignore", "-q", `./${path}`], optionsFor(root, env)).status !==
  1;
