// The thread on which scripts run. Each has a WebAssembly instance of QuickJS to itself, which can reach only `Host`.

import variant from "@jitl/quickjs-wasmfile-release-sync";
import { LRUCache } from "lru-cache";
import {
  newQuickJSWASMModuleFromVariant,
  newVariant,
  type QuickJSContext,
  type QuickJSHandle,
  type QuickJSSyncVariant,
} from "quickjs-emscripten-core";
import type { Compiled } from "./compile.js";
import { install, type Settled, type Start } from "./globals.js";

type Code = Omit<Compiled, "lineAt">;

export type Work = { start: Start; scripts: Code[] } | { settled: Settled };

/** `seconds` is how long the script may compute. */
export type Job = Work & { session: string; seconds: number };

/** What the script emitted before it had to wait, as JSON. Null: this thread no longer has the session. */
export type Emitted = string[] | null;

/** Node's types leave this global out. */
declare const WebAssembly: { Memory: new (pages: { initial: number; maximum: number }) => object };

const MEMORY_MB = 256;
const PAGES_IN_MB = 16;
const STACK_BYTES = 512 * 1024;
const MOST_EMITTED = { characters: 64 * 1024 * 1024, messages: 20_000 };

class Session {
  #emitted: string[] = [];
  #characters = 0;
  #deadline = 0;
  /** The limit that the script has passed. It cannot catch that. */
  #passed?: string;
  #settle?: QuickJSHandle;

  constructor(private readonly vm: QuickJSContext) {
    vm.runtime.setMaxStackSize(STACK_BYTES);
  }

  advance(job: Job): string[] {
    const { vm } = this;
    [this.#emitted, this.#characters] = [[], 0];
    this.#deadline = performance.now() + job.seconds * 1000;
    vm.runtime.setInterruptHandler(() => {
      if (performance.now() > this.#deadline)
        this.#passed ??= `It computed for ${job.seconds} seconds without waiting for a call. Look for an endless loop.`;
      return this.#passed !== undefined;
    });
    if ("start" in job) this.#start(job.start, job.scripts);
    else if (this.#settle) {
      using json = vm.newString(JSON.stringify(job.settled));
      vm.callFunction(this.#settle, vm.undefined, json).dispose();
    }
    while (!this.#passed && vm.runtime.hasPendingJob()) {
      const { error } = vm.runtime.executePendingJobs(1);
      if (error) return [JSON.stringify({ kind: "throw", ...this.#faultOf(error) })];
    }
    return this.#passed ? [JSON.stringify({ kind: "throw", ...this.#faultOfLimit() })] : this.#emitted;
  }

  #start(start: Start, scripts: Code[]): void {
    const { vm } = this;
    const emit = vm.newFunction("emit", (json) => {
      const message = vm.getString(json);
      this.#characters += message.length;
      if (this.#emitted.push(message) > MOST_EMITTED.messages || this.#characters > MOST_EMITTED.characters)
        this.#passed ??=
          "It made over 20,000 calls, or 64 MB of them, without waiting for one. Look for an endless loop.";
    });
    const load = vm.newFunction("load", (name) => {
      const script = scripts.find((one) => one.name === vm.getString(name));
      return script && vm.evalCode(script.code, script.file, { type: "global" });
    });
    const installer = vm.unwrapResult(vm.evalCode(`(${install})`, "cordon"));
    const json = vm.newString(JSON.stringify(start));
    this.#settle = vm.unwrapResult(vm.callFunction(installer, vm.undefined, emit, load, json));
  }

  #faultOf(error: QuickJSHandle): { text: string; stack?: string } {
    const { message = "It ran out of memory.", stack } = Object(this.vm.dump(error));
    return { text: this.#passed ?? String(message), stack };
  }

  /** The interruption rejects the script's promise, and the next job reports where that happened. */
  #faultOfLimit(): { text?: string; stack?: string } {
    const { vm } = this;
    const text = this.#passed;
    this.#emitted = [];
    let polls = 0;
    vm.runtime.setInterruptHandler(() => ++polls > 10);
    vm.runtime.executePendingJobs(20);
    const thrown = this.#emitted.map((json) => JSON.parse(json)).find(({ stack }) => stack);
    return { text, stack: thrown?.stack };
  }
}

/** An instance is freed whole once nothing refers to it, so no handle in it needs freeing. */
const sessions = new LRUCache<string, Session>({ max: 8 });

async function newSession(): Promise<Session> {
  const wasmMemory = new WebAssembly.Memory({ initial: 16 * PAGES_IN_MB, maximum: MEMORY_MB * PAGES_IN_MB });
  const quickJs = await newQuickJSWASMModuleFromVariant(
    newVariant(variant as unknown as QuickJSSyncVariant, { wasmMemory }),
  );
  return new Session(quickJs.newContext());
}

export default async function work(job: Job): Promise<Emitted> {
  if ("start" in job) sessions.set(job.session, await newSession());
  return sessions.get(job.session)?.advance(job) ?? null;
}
