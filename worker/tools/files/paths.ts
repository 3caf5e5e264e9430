// Where a path really leads. The pipeline judges a path as the model wrote it, but a link may lead somewhere else.
import { blobId } from "../../../core/protocol/checkpoint.js";
import { messageOf } from "../../../core/util/errors.js";
import { type Found, SandboxDied } from "../../../sandbox/sandbox.js";
import { CARRY_ON, checkPermission } from "../../runtime/permissions.js";
import type { Task } from "../../runtime/task.js";
import { absolute, inWorkspace, type ToolContext, ToolError } from "../tool.js";

const MAX_FILE_BYTES = 32 * 1024 * 1024;

/** `path` is the real one, as grants know it. */
export type ResolvedPath = Found & { path: string };
export type File = Extract<ResolvedPath, { kind: "file" }>;

export interface PathRequest {
  tool: string;
  /** As the model wrote it. */
  path: string;
  to: "reads" | "writes";
}

/** What lies at a path, if the task may go where it leads. */
export async function resolvePath(
  context: ToolContext,
  { tool, path: written, to }: PathRequest,
  maxBytes = MAX_FILE_BYTES,
): Promise<ResolvedPath> {
  const { task, receipt, pending } = context;
  const sandbox = await task.sandbox.open();
  const found = await sandbox.read(absolute(sandbox.root, written), maxBytes);
  const [given, path] = [inWorkspace(sandbox.root, written), inWorkspace(sandbox.root, found.real)];
  if (path === given) return { ...found, path };

  const judge = (at: string) => checkPermission(task, { tool, input: {}, [to]: [at] });
  const [passed, { effect, rule, reason, grounds = [] }] = await Promise.all([judge(given), judge(path)]);
  const approved = grounds.every(({ key }) => passed.grounds?.some((ground) => ground.key === key));
  if (effect === "allow" || (effect === "ask" && approved)) return { ...found, path };
  const why = `${given} leads to ${path}. ${reason ?? `${rule} ${effect === "ask" ? "needs approval" : "denies that"}.`}`;
  pending.push({
    type: "permission.decided",
    receipt,
    tool,
    effect: "deny",
    rule,
    reason: why,
    input: { path: written },
  });
  throw new ToolError(`${why} ${effect === "ask" ? `To ask, call ${tool} with that path.` : CARRY_ON}`, "denied");
}

/** The file at a path, whole. */
export function requireFile(target: ResolvedPath): File {
  const { path } = target;
  if (target.kind === "file" && target.size <= MAX_FILE_BYTES) return target;
  throw new ToolError(
    {
      file: `${path} is over ${MAX_FILE_BYTES / 1024 ** 2} MB. Search it with Grep, or use Bash (head, sed -n).`,
      folder: `${path} is a folder. Name a file in it; Glob lists them.`,
      missing: `${path} does not exist. Paths are relative to the workspace's root; Glob finds a file by its name.`,
      unreadable: `${path} is not a regular file that you can read. Look at it with \`ls -l\`.`,
    }[target.kind],
  );
}

/** Whether the agent knows this file as it is now. */
export function readState(task: Task, { path, content }: File): "current" | "stale" | "none" {
  const known = task.seenEarly.get(path) ?? task.state.calls.seen.get(path);
  return known === undefined ? "none" : known === blobId(content) ? "current" : "stale";
}

export const seenAs = (path: string, content: Buffer): Record<string, string> => ({ [path]: blobId(content) });

export async function saveFile(
  task: Task,
  { path, real }: ResolvedPath,
  content: Buffer,
): Promise<Record<string, string>> {
  const workspace = await task.sandbox.workspace();
  await workspace.sandbox.write(real, content).catch((error: unknown) => {
    if (error instanceof SandboxDied) throw error;
    throw new ToolError(`${path} could not be written (${messageOf(error)}). Fix that, or choose another path.`);
  });
  workspace.track(path);
  return seenAs(path, content);
}
