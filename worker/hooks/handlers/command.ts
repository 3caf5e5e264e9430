// A hook that is a command. It runs in the task's sandbox.
import { randomUUID } from "node:crypto";
import type { HookHandler } from "../../../core/protocol/config.js";
import { shellWord } from "../../../core/protocol/names.js";
import { oneLine } from "../../../core/util/text.js";
import { type CommandResult, OUTPUT_FOLDER, type Sandbox } from "../../../sandbox/sandbox.js";
import type { Firing } from "../payload.js";
import { withPrelude } from "../prelude.js";
import { HookFailed, isJson, readOutput, type Verdict } from "../verdict.js";

type Command = Extract<HookHandler, { type: "command" }>;

const BLOCKS = 2;
const MOST_PRELUDE_BYTES = 32 * 1024;

export async function runCommand(handler: Command, { task, event, payload, signal }: Firing): Promise<Verdict> {
  const sandbox = await task.box.sandbox();
  const envFile = event === "SessionStart" ? `${OUTPUT_FOLDER}/env-${randomUUID()}.sh` : undefined;
  if (envFile) await sandbox.write(envFile, Buffer.alloc(0));
  // It starts at the workspace's top, so that an agent cannot lose a guard by changing its folder.
  const line = lineOf(handler, sandbox.root);
  const ran = await sandbox.run(envFile ? line : withPrelude(task, line), {
    timeoutMs: Number.POSITIVE_INFINITY,
    signal,
    stdin: `${JSON.stringify(payload)}\n`,
    separateStderr: true,
    env: { CLAUDE_PROJECT_DIR: sandbox.root, ...(envFile && { CLAUDE_ENV_FILE: envFile }) },
  });
  const verdict = verdictOf(event, { ...ran, stderr: task.mask(ran.stderr).trim() });
  return envFile ? { ...verdict, prelude: await preludeIn(sandbox, envFile) } : verdict;
}

function lineOf({ command, args }: Command, root: string): string {
  if (!args) return command;
  const words = [command, ...args].map((word) =>
    word.replace(/\$\{CLAUDE_PROJECT_DIR\}|\$CLAUDE_PROJECT_DIR\b/g, () => root),
  );
  return `exec -- ${words.map(shellWord).join(" ")}`;
}

function verdictOf(event: Firing["event"], { exit, output, stderr }: CommandResult): Verdict {
  const complaint = oneLine(stderr.slice(-300), 300);
  // Python's status for a missing script is the one that blocks.
  if (exit === 126 || exit === 127 || (exit === BLOCKS && /can't open file .*\[Errno 2\]/.test(stderr))) {
    const cure =
      exit === 126
        ? "Make it executable with chmod +x."
        : "Hooks run in the sandbox: keep its script in the repository, unignored, and its tools on PATH or in the image.";
    throw new HookFailed(`could not start (${complaint}). ${cure}`);
  }
  if (exit === BLOCKS && event !== "PermissionRequest") {
    const verdict = orNothing(() => readOutput(event, isJson(output) ? output : ""));
    return { ...verdict, block: verdict.block || stderr };
  }
  if (exit === 0 || exit === BLOCKS || isJson(output)) return readOutput(event, output);
  throw new HookFailed(`exited with ${exit}${complaint && ` (${complaint})`}. Mend it. To block, a hook exits with 2.`);
}

/** Nothing that a hook prints can undo its exit status. */
function orNothing(read: () => Verdict): Verdict {
  try {
    return read();
  } catch {
    return {};
  }
}

async function preludeIn(sandbox: Sandbox, path: string): Promise<string | undefined> {
  const found = await sandbox.read(path, MOST_PRELUDE_BYTES + 1);
  if (found.kind !== "file") return undefined;
  if (found.size > MOST_PRELUDE_BYTES) throw new HookFailed("wrote over 32 KB to CLAUDE_ENV_FILE. Export less.");
  return found.content.toString().replaceAll("\0", "").trim() || undefined;
}
