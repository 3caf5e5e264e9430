// What a command works on: text from its arguments, standard input or a file, the current repository, and tasks by id.
import { createReadStream } from "node:fs";
import type { Readable } from "node:stream";
import { type ParseError, parse, printParseErrorCode } from "jsonc-parser";
import { findRepo } from "../../core/git/repo.js";
import { parentOf } from "../../core/protocol/ids.js";
import { codeOf, messageOf, UsageError } from "../../core/util/errors.js";
import { isRecord } from "../../core/util/json.js";
import { lineAt } from "../../core/util/text.js";
import { loadProject, type Project } from "../../orchestrator/config/project.js";
import type { TaskView } from "../api/index.js";
import type { RunHandle } from "../api/types.js";
import { note } from "./output.js";

const MAX_BYTES = 4 * 1024 * 1024;

/** Standard input is read only for `-`, so a pipe that is left open holds nothing up. */
export async function textArgument(argument: string, what: string): Promise<string> {
  if (argument === "-" && process.stdin.isTTY) note(`Type the ${what}, then press Ctrl-D.`);
  const text = argument === "-" ? (await readText(process.stdin, `The ${what}`)).trimEnd() : argument;
  if (text.trim() !== "") return text;
  throw new UsageError(`The ${what} is empty. Give it in quotes, or give - and pipe it in.`);
}

export async function jsonObjectFile(path: string): Promise<Record<string, unknown>> {
  const text = await readText(createReadStream(path), path).catch((error) => {
    if (error instanceof UsageError) throw error;
    throw new UsageError(
      `${path} ${codeOf(error) === "ENOENT" ? "does not exist" : `cannot be read (${messageOf(error)})`}. Check the path.`,
    );
  });
  const errors: ParseError[] = [];
  const value = parse(text, errors, { allowTrailingComma: true });
  if (errors[0]) {
    const line = lineAt(text, errors[0].offset);
    throw new UsageError(
      `${path}:${line}: This is not valid JSON (${printParseErrorCode(errors[0].error)}). Fix that line.`,
    );
  }
  if (isRecord(value)) return value;
  throw new UsageError(`${path} must hold a JSON object, such as {"type": "object"}.`);
}

async function readText(stream: Readable, name: string): Promise<string> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of stream) {
    size += chunk.length;
    if (size > MAX_BYTES)
      throw new UsageError(`${name} is over 4 MB. Keep long material in the repository, and name its file.`);
    chunks.push(chunk);
  }
  const bytes = Buffer.concat(chunks);
  // PowerShell writes UTF-16.
  const encoding = { fffe: "utf-16le", feff: "utf-16be" }[bytes.toString("hex", 0, 2)];
  return new TextDecoder(encoding).decode(bytes);
}

/** The repository around the current folder. */
export async function currentRepository() {
  const [cwd, { env }] = [process.cwd(), process];
  return { root: (await findRepo(cwd, env)).top, cwd, env };
}

export const currentProject = async (trust = false): Promise<Project> =>
  loadProject({ ...(await currentRepository()), trust, hooks: true });

/** The task that `last.2` or `ab3.2` names in its run. Without a dot, that is the root. */
export async function findTask(run: RunHandle, ref: string): Promise<TaskView> {
  const id = parentOf(ref) ? run.id + ref.slice(ref.indexOf(".")) : run.id;
  const task = (await run.view()).tasks.get(id);
  if (!task) throw new UsageError(`There is no task ${id}. cordon show ${run.id} lists the run's tasks.`);
  return task;
}
