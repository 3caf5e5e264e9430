// A running script, as the worker sees it: the calls that it waits for, and how it ended.
//
// A script is deterministic, so giving a new instance the journal's results in order brings it to where the last one was.

import { createHash, randomUUID } from "node:crypto";
import { pathToFileURL } from "node:url";
import pLimit from "p-limit";
import type { Piscina } from "piscina";
import * as z from "zod";
import type { Checkpoint } from "../../../core/protocol/checkpoint.js";
import type { Event } from "../../../core/protocol/events.js";
import { AnyValue } from "../../../core/protocol/fields.js";
import type { Ending } from "../../../core/protocol/report.js";
import { MOST_PLANNED } from "../../../core/protocol/run.js";
import type { Workflow } from "../../../core/protocol/workflow.js";
import { messageOf } from "../../../core/util/errors.js";
import { nestsDeeperThan } from "../../../core/util/json.js";
import { packagePath } from "../../../core/util/places.js";
import { clip, oneLine } from "../../../core/util/text.js";
import { MAX_INPUT_DEPTH } from "../../tools/tool.js";
import { type Compiled, compile } from "./compile.js";
import type { Start } from "./globals.js";
import type { Emitted, Job, Work } from "./thread.js";

/** How long a script may compute between two waits. */
const SECONDS = 5;
const MOST_NOTES = 2000;
const MOST_CHARACTERS = { summary: 100_000, result: 8_000_000 };

const Fault = { text: z.string(), stack: z.string().optional() };

const Message = z.discriminatedUnion("kind", [
  z.object({
    kind: z.literal("call"),
    id: z.number(),
    call: z.looseObject({ kind: z.string() }),
    phase: z.string().optional(),
  }),
  z.object({ kind: z.enum(["phase", "log"]), text: z.string() }),
  z.object({ kind: z.literal("throw"), ...Fault }),
  z.object({ kind: z.literal("fault"), rejection: z.number().optional(), ...Fault }),
  z.object({ kind: z.literal("handled"), rejection: z.number() }),
  z.object({ kind: z.literal("return"), value: AnyValue }),
  z.object({ kind: z.literal("stop"), ending: AnyValue }),
]);
type Message = z.infer<typeof Message>;

const Stopped = z.object({
  status: z.enum(["failed", "blocked"]).default("failed"),
  reason: z.string(),
  summary: z.string().optional(),
});

export interface Call {
  /** A hash of what it asks, and how many calls asked the same before it. Where it stands in the script is no part of it. */
  key: string;
  input: { kind: string; [field: string]: unknown };
  phase?: string;
  /** How many results the script had had when it made the call. Absent for a follow-up. */
  after?: number;
  /** The blob of what its agent gets after the prompt. Default: the run's. */
  attached?: string;
  /** The workflow's files when it was made. An agent that waits for room still starts from those. */
  files?: Checkpoint;
}

export type Note = Pick<Event<"workflow.noted">, "kind" | "text">;

export class Script {
  /** The calls that have no result yet, by key. */
  readonly open = new Map<string, Call & { id: number }>();
  /** Every call that it has made. */
  readonly calls: Call[] = [];
  readonly notes: Note[] = [];
  /** `completed` says only that it returned. */
  ending?: Ending;
  /** How many of the journal's results it has had. */
  results = 0;

  readonly #session = randomUUID();
  readonly #repeats = new Map<string, number>();
  readonly #faults = new Map<number | symbol, string>();

  private constructor(
    private readonly scripts: Compiled[],
    private readonly budget: Workflow["budget"],
  ) {}

  /** Throws a `UsageError` if one of the scripts has a syntax error. */
  static async start({ scripts: sources, args, budget }: Workflow, job: Start["job"]): Promise<Script> {
    const compiled: Compiled[] = [];
    for (const source of sources) compiled.push(await compile(source));
    const script = new Script(compiled, budget);
    const scripts = compiled.map(({ name, file, code }) => ({ name, file, code }));
    const total = budget ? Math.round(budget.usd / budget.usdPerToken) : null;
    await script.#advance({ start: { main: scripts[0]?.name ?? "", args, job, total }, scripts });
    return script;
  }

  /** What was thrown and did not end the script: inside `parallel` or `pipeline`, or in a promise that nothing handles. */
  get faults(): string[] {
    return [...this.#faults.values()];
  }

  /** False if its instance is gone, so that it must be started again. */
  async settle({ key, value, error, tokens: output, usd = 0 }: Event<"workflow.settled">): Promise<boolean> {
    const call = this.open.get(key);
    this.results++;
    this.open.delete(key);
    // Input takes from a limit in money too, and is often most of the cost.
    const tokens = this.budget ? Math.round(usd / this.budget.usdPerToken) : output;
    return !call || this.#advance({ settled: { id: call.id, value, error, tokens } });
  }

  async #advance(work: Work): Promise<boolean> {
    const emitted = await onThread({ ...work, session: this.#session, seconds: SECONDS }).catch((error: unknown) => [
      JSON.stringify({ kind: "throw", text: messageOf(error) }),
    ]);
    for (const json of emitted ?? []) if (!this.#failed) this.#take(messageIn(json));
    if (emitted && !this.ending && this.open.size === 0)
      this.#fail({ text: "It waits for a promise that nothing settles." });
    return emitted !== null;
  }

  get #failed(): boolean {
    return this.ending !== undefined && this.ending.status !== "completed";
  }

  #take(message: Message): void {
    switch (message.kind) {
      case "call":
        this.#addCall(message);
        break;
      case "phase":
      case "log":
        if (this.notes.length < MOST_NOTES) this.notes.push({ kind: message.kind, text: noteText(message) });
        break;
      case "fault":
        this.#faults.set(message.rejection ?? Symbol(), this.#describe(message));
        break;
      case "handled":
        this.#faults.delete(message.rejection);
        break;
      case "throw":
        this.#fail(message);
        break;
      case "return": {
        const { value } = message;
        const result = typeof value === "string" ? { summary: clip(value, MOST_CHARACTERS.summary) } : { data: value };
        this.ending = { status: "completed", reason: "", ...result };
        break;
      }
      case "stop": {
        const { data } = Stopped.safeParse(message.ending);
        if (!data)
          this.#fail({ text: 'stop takes { reason, status, summary }, and the status is "failed" or "blocked".' });
        else this.#end({ ...data, summary: data.summary && clip(data.summary, MOST_CHARACTERS.summary) });
      }
    }
  }

  #addCall({ id, call: input, phase }: Extract<Message, { kind: "call" }>): void {
    if (this.calls.length >= MOST_PLANNED) {
      this.#fail({ text: `It made over ${MOST_PLANNED.toLocaleString("en-US")} calls. Split the job.` });
      return;
    }
    const { phase: own, ...options } = Object(input.options);
    const asked = JSON.stringify([{ ...input, options: undefined }, Object.entries(options).sort()]);
    const hash = createHash("sha256").update(asked).digest("hex").slice(0, 24);
    const repeat = this.#repeats.get(hash) ?? 0;
    this.#repeats.set(hash, repeat + 1);
    const title = typeof own === "string" ? own : phase;
    const call = {
      id,
      key: `${hash} ${repeat}`,
      input,
      phase: title && noteText({ kind: "phase", text: title }),
      after: this.results,
    };
    this.open.set(call.key, call);
    this.calls.push(call);
  }

  #fail(fault: z.infer<z.ZodObject<typeof Fault>>): void {
    this.#end({ status: "failed", reason: this.#describe(fault) });
  }

  #end(ending: Ending): void {
    this.ending = { ...ending, reason: oneLine(ending.reason, 2000) };
    this.open.clear();
  }

  /** With the innermost place on the stack that lies in a script. */
  #describe({ text, stack = "" }: z.infer<z.ZodObject<typeof Fault>>): string {
    const places = stack.split("\n").flatMap((frame) => {
      const script = this.scripts.find(({ file }) => frame.includes(`${file}:`));
      const [, line, column = 1] = /:(\d+)(?::(\d+))?\)?$/.exec(frame) ?? [];
      const own = line && script?.lineAt(Number(line), Number(column));
      return own ? `${script?.file}:${own}` : [];
    });
    return oneLine(`${places[0] ?? this.scripts[0]?.file}: ${text.replace(/^Error: /, "")}`, 2000);
  }
}

const noteText = ({ kind, text }: Note): string => oneLine(text, kind === "phase" ? 60 : 1000);

function messageIn(json: string): Message {
  const fault = (text: string) => ({ kind: "throw", text }) as const;
  if (json.length > MOST_CHARACTERS.result) return fault("A call or a result is over 8 MB. Pass less.");
  try {
    const parsed: unknown = JSON.parse(json);
    if (nestsDeeperThan(parsed, MAX_INPUT_DEPTH)) return fault(`A value nests over ${MAX_INPUT_DEPTH} levels deep.`);
    return Message.parse(parsed);
  } catch {
    return fault("It sent something that is no call. Leave JSON and the other built-in objects as they are.");
  }
}

/** Scripts take turns, so that none spends its time waiting behind another. */
const oneAtATime = pLimit(1);
let pool: Promise<Piscina<Job, Emitted>> | undefined;

async function openPool(): Promise<Piscina<Job, Emitted>> {
  const { Piscina } = await import("piscina");
  const filename = pathToFileURL(packagePath("dist", "workflow-thread.js")).href;
  return new Piscina({ filename, minThreads: 0, maxThreads: 1, idleTimeout: 300_000, env: {}, execArgv: [] });
}

/** The engine cannot interrupt all of its own functions. Ending the thread stops those too. */
const onThread = (job: Job): Promise<Emitted> =>
  oneAtATime(async () => {
    pool ??= openPool();
    const [threads, signal] = [await pool, AbortSignal.timeout(3 * SECONDS * 1000)];
    return threads.run(job, { signal }).catch((error: unknown) => {
      throw signal.aborted ? new Error(`It computed for over ${SECONDS} seconds without waiting for a call.`) : error;
    });
  });
