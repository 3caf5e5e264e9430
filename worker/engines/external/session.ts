// An engine's program while it runs in the sandbox. It turns all that the program does into one queue for the task, and
// lives on while the task is parked.

import { randomUUID } from "node:crypto";
import { EventEmitter, once } from "node:events";
import type { Duplex } from "node:stream";
import { finished } from "node:stream/promises";
import type { ExternalEngine } from "../../../core/protocol/engines.js";
import type { ImageBlock } from "../../../core/protocol/messages.js";
import { messageOf } from "../../../core/util/errors.js";
import { GATEWAY_PORT } from "../../../sandbox/defaults.js";
import { OUTPUT_FOLDER } from "../../../sandbox/sandbox.js";
import { prefixOf } from "../agent/prompt.js";
import type { TaskContext } from "../engine.js";
import { type Entry, ExternalState } from "./external-state.js";
import { createGateway, type ModelAsked } from "./gateway.js";
import { launchOf, type Setting } from "./presets.js";
import { serveTools, type ToolAsked } from "./tool-server.js";
import { retell, storedTranscript } from "./transcript.js";
import type { Measured } from "./wire.js";

/** What it may send before the task has caught up with it. */
const MOST_WAITING = { megabytes: 64, count: 1000 };
const LOG_BYTES = 1_000_000;
const TAIL_CHARACTERS = 600;

const TOOLS_NOTE =
  "The tools that these instructions name are on the MCP server `cordon`. Use them in place of any other shell or patch tool. Only they give receipts.";

/** An MCP server on standard input and output, which passes all on to the gateway. Over HTTP, a long call would time out. */
const BRIDGE = `exec 3<>/dev/tcp/127.0.0.1/${GATEWAY_PORT} || exit
printf 'GET / HTTP/1.1\\r\\nHost: cordon\\r\\nX-Api-Key: %s\\r\\nConnection: Upgrade\\r\\nUpgrade: mcp\\r\\n\\r\\n' "$0" >&3
cat <&3 & cat >&3; kill "$!"`;

/** Keeps the start of the program's standard error, and its status. A prompt file, if there is one, is its input. */
const WRAPPER = `exec 4>&1
[[ ! -e $0/prompt ]] || exec <"$0/prompt"
{ "$@" 2>&1 >&4 4>&-; echo "$?" >"$0/status"; } | { head -c ${LOG_BYTES} >&2; cat >/dev/null; } 4>&-`;

export type Happening =
  | ModelAsked
  | ToolAsked
  /** One of its own calls has ended. */
  | { kind: "called" }
  /** It has done with its prompt. */
  | { kind: "ended"; text?: string }
  /** `why` completes "The engine …". After a crash it may start again. */
  | { kind: "crashed" | "broken"; why: string };

/** A call in a reply, which Cordon runs without waiting for the engine to ask. */
export interface Foreseen {
  receipt: string;
  name: string;
  input: unknown;
}

export class Session {
  readonly folder = `${OUTPUT_FOLDER}/engine-${randomUUID().slice(-8)}`;
  id: string = randomUUID();
  closed = false;
  /** The history that it belongs to, and how much of that it has been told. */
  readonly entries: Entry[];
  told: number;
  foreseen: Foreseen[] = [];
  /** Its model has called tools other than Cordon's, which may change files at any time. */
  usesOwnTools = false;
  /** The text of its last reply, and its last step's request. */
  said = "";
  measured?: Measured;
  callsSinceStep = 0;

  readonly #queue: Happening[] = [];
  readonly #signs = new EventEmitter();
  readonly #streams = new Set<Duplex>();
  #waitingBytes = 0;
  #tail = "";

  constructor(task: TaskContext) {
    this.entries = task.state.own(ExternalState).entries;
    this.told = this.entries.length;
  }

  async start(task: TaskContext, engine: ExternalEngine, model: Setting["model"]): Promise<void> {
    const { folder } = this;
    const [sandbox, prefix, stored] = await Promise.all([task.sandbox.open(), prefixOf(task), storedTranscript(task)]);
    const token = randomUUID();
    const gateway = createGateway({
      token,
      onRequest: (request) => this.#push(request),
      onTools: (connection) => void serveTools(connection, prefix.tools, (call) => this.#push(call)),
      onBytes: (count, unfinished) => this.#count(count, unfinished),
    });
    task.sandbox.serve(
      (connection) => gateway(this.#own(connection)),
      () => this.close(),
    );

    const found = await sandbox.run(`rm -rf ${OUTPUT_FOLDER}/engine-* 2>/dev/null; echo "$BASH"`, {
      timeoutMs: 60_000,
    });
    const bash = found.output.trim();
    this.id = stored?.session ?? this.id;
    const setting: Setting = {
      ...{ folder, root: sandbox.root, url: `http://127.0.0.1:${GATEWAY_PORT}`, token, model },
      effort: task.brief.effort ?? task.agent.effort,
      instructions: `${prefix.system}\n\n${TOOLS_NOTE}`,
      tools: { command: bash, args: ["-c", BRIDGE, token] },
      session: this.id,
      resumes: stored !== undefined,
    };
    const { argv, env, acp, ...launch } = launchOf(engine, setting);
    const files = new Map<string, string | Buffer>([...(stored?.files ?? []), ...Object.entries(launch.files)]);
    const placeOf = ({ mediaType, base64 }: ImageBlock) => {
      const path = `images/${files.size}.${mediaType.replace(/.*\W/, "")}`;
      files.set(path, Buffer.from(base64, "base64"));
      return `${folder}/${path}`;
    };
    const resumed = retell(this.entries.slice(stored?.covers), placeOf);
    const fresh = acp && [acp.instructions ?? [], retell(this.entries, placeOf)].flat().join("\n\n");
    if (!acp) files.set("prompt", resumed);
    for (const [path, content] of files) await sandbox.write(`${folder}/${path}`, Buffer.from(content));

    const command = [bash, "-c", WRAPPER, folder, ...argv];
    const drive = fresh === undefined ? undefined : (await import("./acp.js")).promptOverAcp;
    const stream = this.#own(await sandbox.connect(command, { log: `${folder}/log`, env }));
    const ending = drive?.(stream, {
      ...setting,
      text: { resumed, fresh: fresh ?? "" },
      onSession: (id) => (this.id = id),
      onCall: () => this.usesOwnTools && this.#push({ kind: "called" }),
    });
    stream.on("data", (chunk: Buffer) => {
      this.#count(chunk.length);
      if (!acp) this.#tail = (this.#tail + chunk.subarray(-TAIL_CHARACTERS)).slice(-TAIL_CHARACTERS);
    });
    const textAt = async (name: string) => {
      const file = await sandbox.read(`${folder}/${name}`, LOG_BYTES).catch(() => undefined);
      return file?.kind === "file" ? file.content.toString().trim() : "";
    };
    void this.#watch(ending, stream, textAt);
  }

  /** The oldest thing that the task has not dealt with. It stays the oldest until `done`, as the task may park first. */
  async next(signal: AbortSignal, idleMs: number): Promise<Happening> {
    for (;;) {
      const [first] = this.#queue;
      if (first && !("gone" in first && first.gone)) return first;
      if (first) this.done();
      else {
        const idle = new AbortController();
        const timer = setTimeout(() => idle.abort(), idleMs);
        const sign = once(this.#signs, "sign", { signal: AbortSignal.any([signal, idle.signal]) });
        await sign.catch(() => signal.throwIfAborted()).finally(() => clearTimeout(timer));
        if (idle.signal.aborted) return { kind: "broken", why: `did nothing for ${idleMs / 1000} s` };
      }
    }
  }

  done(): void {
    this.#queue.shift();
    if (this.#queue.length === 0) this.#waitingBytes = 0;
  }

  /** Kills the program, and all that it started. */
  close(): void {
    this.closed = true;
    for (const stream of this.#streams) stream.destroy();
  }

  async #watch(ending: Promise<string> | undefined, stream: Duplex, textAt: (name: string) => Promise<string>) {
    let problem = "";
    try {
      if (ending) return this.#push({ kind: "ended", text: await ending });
      await finished(stream, { writable: false });
    } catch (error) {
      problem = messageOf(error);
    }
    if (this.closed) return;
    const [status, log] = [await textAt("status"), await textAt("log")];
    if (!ending && status === "0") return this.#push({ kind: "ended" });
    const words = [log.slice(-TAIL_CHARACTERS), this.#tail.trim()].join(" ").trim() || problem;
    this.#push({ kind: "crashed", why: `${status ? `exited with ${status}` : "stopped"}${words && `: ${words}`}` });
  }

  #own(stream: Duplex): Duplex {
    this.#streams.add(stream.on("error", () => stream.destroy()).once("close", () => this.#streams.delete(stream)));
    return this.closed ? stream.destroy() : stream;
  }

  #push(happening: Happening): void {
    if (this.#queue.push(happening) > MOST_WAITING.count) this.#flooded(`${MOST_WAITING.count} requests`);
    this.#signs.emit("sign");
  }

  #count(bytes: number, unfinished = 0): void {
    this.#waitingBytes += bytes;
    if (Math.max(this.#waitingBytes, unfinished) > MOST_WAITING.megabytes * 2 ** 20)
      this.#flooded(`${MOST_WAITING.megabytes} MB`);
  }

  #flooded(amount: string): void {
    for (const stream of this.#streams) stream.destroy();
    const broken = { kind: "broken", why: `sent over ${amount} at once` } as const;
    // The oldest may be in the task's hands, and `done` then takes it away.
    this.#queue.splice(0, Number.POSITIVE_INFINITY, broken, broken);
    this.#signs.emit("sign");
  }
}
