// PDFs and notebooks as text. A small file can take hours or gigabytes to parse, so each gets a process of its own.
import { execFile } from "node:child_process";
import pLimit from "p-limit";
import { packagePath } from "../../../core/util/places.js";
import { oneLine } from "../../../core/util/text.js";
import type { DocumentReply, DocumentRequest } from "./document-reader.js";

const LIMITS = { seconds: 30, megabytes: 512 };
const MAX_REPLY_BYTES = 64 * 1024 * 1024;
const fewAtOnce = pLimit(2);

type Wanted = Omit<DocumentRequest, "limits">;

export async function readDocument(
  content: Buffer,
  wanted: Wanted,
  signal: AbortSignal,
  limits = LIMITS,
): Promise<DocumentReply> {
  const reply = await fewAtOnce(runReader, content, { ...wanted, limits }, signal);
  signal.throwIfAborted();
  return "problem" in reply ? { problem: oneLine(reply.problem).replace(/\.?$/, ".") } : reply;
}

function runReader(content: Buffer, request: DocumentRequest, signal: AbortSignal): Promise<DocumentReply> {
  const args = [packagePath("dist", "document-reader.js"), JSON.stringify(request)];
  return new Promise((resolve) => {
    const { stdin } = execFile(process.execPath, args, { env: {}, signal, maxBuffer: MAX_REPLY_BYTES }, (error, json) =>
      resolve(error ? { problem: "it is too large or too complex." } : JSON.parse(json)),
    );
    stdin?.on("error", () => {}).end(content);
  });
}
