// The commits that a root's agent makes in its sandbox. Only their messages and paths are kept, for a pull request.

import type { Fact } from "../../core/protocol/events.js";
import { plain } from "../../core/util/text.js";
import type { Task } from "./task.js";

const MOST = { commits: 50, characters: 500_000 };

/** Nothing, unless the command may have made one. The task controls its git, so none of this decides any content. */
export async function commitsAfter(task: Task, command: string, receipt: string): Promise<Fact<"git.committed">[]> {
  if (task.parent || !/\bgit\b.*\b(commit|rebase|reset)\b/s.test(command)) return [];
  const list = `git log --reverse -z --no-renames --name-only --format=%x01%H%n%B ${task.run.base.head}..HEAD --`;
  const options = { timeoutMs: 30_000, signal: task.signal, separateStderr: true };
  const { exit, output } = await (await task.sandbox.open()).run(list, options);
  const commits = task
    .mask(output)
    .split("\x01")
    .slice(1)
    .map((record) => {
      const [head = "", ...paths] = record.replace("\0\n", "\0").split("\0");
      return { id: head.slice(0, 40), message: plain(head.slice(41)).trim(), paths: paths.filter(Boolean) };
    });
  const usable = exit === 0 && commits.length <= MOST.commits && output.length <= MOST.characters;
  return [{ type: "git.committed", receipt, commits: usable ? commits : [] }];
}
