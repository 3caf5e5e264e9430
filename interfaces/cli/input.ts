// What a command works on: text from its arguments, standard input or a file, the current repository, and tasks by id.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { createReadStream, fstatSync } from "node:fs";
import { basename } from "node:path";
import type { Readable } from "node:stream";
import { type ParseError, parse, printParseErrorCode } from "jsonc-parser";
import { findRepo } from "../../core/git/repo.js";
import { codeOf, messageOf, UsageError } from "../../core/util/errors.js";
import { isRecord } from "../../core/util/json.js";
import { decodeText, lineAt } from "../../core/util/text.js";
import { loadProject, type Project } from "../../orchestrator/config/project.js";
import { taskIn } from "../../orchestrator/run/archive/runs.js";
import type { Attachment, TaskView } from "../api/index.js";
import type { RunHandle } from "../api/types.js";
import { note, notice } from "./output.js";

const MAX_BYTES = 4 * 1024 * 1024;

/** Standard input is read only for `-`, so a pipe that is left open holds nothing up. */
export async function textArgument(argument: string, what: string): Promise<string> {
  if (argument === "-" && process.stdin.isTTY) note(`Type the ${what}, then press Ctrl-D.`);
  const text = argument === "-" ? decodeText(await readBytes(process.stdin, `The ${what}`)).trimEnd() : argument;
  if (text.trim() !== "") return text;
  throw new UsageError(`The ${what} is empty. Give it in quotes, or give - and pipe it in.`);
}

export async function jsonObjectFile(path: string): Promise<Record<string, unknown>> {
  const text = decodeText(await readFile(path));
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

/** The files of `--attach`. `words` is the command's text argument, which may want standard input too. */
export async function attachments(paths: string[] = [], words?: string): Promise<Attachment[]> {
  if ([words, ...paths].filter((one) => one === "-").length > 1)
    throw new UsageError("Standard input can be read only once. Put one of the two in a file.");
  const read = async (path: string) => {
    const content = path === "-" ? await readBytes(process.stdin, "Standard input") : await readFile(path);
    return { name: path === "-" ? "standard input" : basename(path), base64: content.toString("base64") };
  };
  return Promise.all(paths.map(read));
}

/** Asks how many bytes wait, and takes none: a shell's `while read` loop may own them. Node cannot, so Perl does. */
const HAS_INPUT = `ioctl STDIN, ${process.platform === "linux" ? "0x541B" : "0x4004667F"}, $n = pack "L"; exit !unpack "L", $n`;

/** Runs `work`, and warns if something was piped in, which it does not read. A slow writer is noticed at the end. */
export async function withoutInput(work: () => Promise<void>): Promise<void> {
  if (fstatSync(0).isCharacterDevice()) return work();
  const warnIfPiped = async () => {
    const [exit] = await once(spawn("perl", ["-e", HAS_INPUT], { stdio: [0, "ignore", "ignore"] }), "exit").catch(
      () => [],
    );
    if (exit === 0) notice("What was piped in is not read. To give it to the agent, add --attach -");
    return exit === 0;
  };
  const [warned] = await Promise.all([warnIfPiped(), work()]);
  if (!warned) await warnIfPiped();
}

const readFile = (path: string): Promise<Buffer> =>
  readBytes(createReadStream(path), path).catch((error: unknown) => {
    if (error instanceof UsageError) throw error;
    const why = codeOf(error) === "ENOENT" ? "does not exist" : `cannot be read (${messageOf(error)})`;
    throw new UsageError(`${path} ${why}. Check the path.`);
  });

async function readBytes(stream: Readable, name: string): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of stream) {
    size += chunk.length;
    if (size > MAX_BYTES)
      throw new UsageError(`${name} is over 4 MB. Keep long material in the repository, and name its file.`);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

/** The repository around the current folder. */
export async function currentRepository() {
  const [cwd, { env }] = [process.cwd(), process];
  return { root: (await findRepo(cwd, env)).top, cwd, env };
}

export const currentProject = async (trust = false): Promise<Project> =>
  loadProject({ ...(await currentRepository()), trust, hooks: true });

/** The task that `last.2` or `ab3.2` names in its run. Without a dot, that is the root. */
export const findTask = async (run: Pick<RunHandle, "view">, ref: string): Promise<TaskView> =>
  taskIn(await run.view(), ref);
