// The pool's threads start here. Only this file runs an extension's code.
import { once } from "node:events";
import { MessageChannel, type MessagePort } from "node:worker_threads";
import type { ExtensionContext, ExtensionToolContext } from "./api.js";

export interface Job {
  /** Names `source`, which a thread loads once. */
  key: string;
  source: string;
  /** Absent: describe the extension. `path` leads from its default export to a function. */
  call?: { path: string[]; argument: unknown; context: ExtensionContext };
  /** Takes a tool's commands. */
  port?: MessagePort;
}

export interface Done {
  /** As JSON. In a description, each function is `true`. */
  value?: string;
  printed: string;
}

export interface BashRequest {
  command: string;
  stdin?: string;
  reply: MessagePort;
}

const MOST_PRINTED = 10_000;
const MOST_RETURNED = 8 * 1024 * 1024;

// Standard output belongs to the report, and nothing here is masked yet.
let printed = "";
for (const stream of [process.stdout, process.stderr]) {
  stream.write = (chunk, ...rest: unknown[]) => {
    if (printed.length < MOST_PRINTED) printed += Buffer.from(chunk).toString();
    rest.find((argument) => typeof argument === "function")?.();
    return true;
  };
}

const modules = new Map<string, Promise<{ default?: unknown }>>();

export default async function work({ key, source, call, port }: Job): Promise<Done> {
  printed = "";
  const loading = modules.get(key) ?? import(`data:text/javascript;base64,${Buffer.from(source).toString("base64")}`);
  modules.set(key, loading);
  const { default: extension } = await loading;
  if (!call) return { value: JSON.stringify(extension, described), printed };

  const owner = call.path.slice(0, -1).reduce((object, name) => object[name], extension);
  const context = { ...call.context, ...(port && { bash: bashThrough(port) }) };
  const value: string | undefined = JSON.stringify(await owner[call.path.at(-1) ?? ""](call.argument, context));
  if (value && value.length > MOST_RETURNED) throw new Error("It returned over 8 MB.");
  return { value, printed };
}

function described(_key: string, value: unknown): unknown {
  if (typeof value === "function") return true;
  const { toJSONSchema } = Object(value);
  return typeof toJSONSchema === "function" ? toJSONSchema.call(value, { io: "input" }) : value;
}

const bashThrough =
  (port: MessagePort): ExtensionToolContext["bash"] =>
  async (command, { stdin } = {}) => {
    const { port1: reply, port2: answers } = new MessageChannel();
    const request: BashRequest = { command: String(command), stdin: stdin && String(stdin), reply };
    port.postMessage(request, [reply]);
    const [answer] = await once(answers, "message");
    answers.close();
    return answer;
  };
