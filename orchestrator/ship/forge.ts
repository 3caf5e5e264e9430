// What Cordon needs of GitHub or GitLab. It goes through their commands, which hold the user's credentials.

import { execFile } from "node:child_process";
import type { Repo } from "../../core/git/repo.js";
import { codeOf, UsageError } from "../../core/util/errors.js";
import { oneLine } from "../../core/util/text.js";

export interface PullRequest {
  branch: string;
  /** The branch that it goes into. */
  target: string;
  title: string;
  body: string;
  draft: boolean;
}

export interface Forge {
  /** Opens one, or updates the description of the branch's open one. Gives its address. */
  publish(request: PullRequest): Promise<string>;
  issue(number: number): Promise<string>;
  /** The review comments and failing checks of the branch's request, a text for each. */
  feedback(branch: string): Promise<string[]>;
}

const LIMITS = { timeout: 120_000, maxBuffer: 256 * 1024 * 1024 };
/** How many failing checks are read, and how much of the end of each one's log. */
export const MOST_LOGS = { count: 5, characters: 20_000 };

export type Command = (args: string[], input?: string) => Promise<string>;

export const commandIn =
  ({ top, env }: Repo, program: string): Command =>
  (args, input = "") =>
    new Promise((resolve, reject) => {
      const child = execFile(
        program,
        args,
        { cwd: top, env: { ...env, NO_COLOR: "1" }, ...LIMITS },
        (error, stdout, stderr) => {
          if (!error) return resolve(stdout);
          const missing = `${program} is not on the PATH. Install it, and run \`${program} auth login\`.`;
          const failed = `\`${program} ${args.slice(0, 2).join(" ")}\` failed: ${oneLine(stderr || error.message, 600)}`;
          reject(new UsageError(codeOf(error) === "ENOENT" ? missing : failed));
        },
      );
      child.stdin?.on("error", () => {}).end(input);
    });

export function addressIn(text: string): string {
  const address = text.match(/https?:\/\/[!-~]+/g)?.at(-1);
  if (!address) throw new Error(`The answer names no pull request: ${oneLine(text, 300)}`);
  return address;
}
