// Runs a reply's first calls while the model still writes the rest.
//
// They run in order, and only as long as each is allowed outright, has no hook, and cannot reach outside the sandbox.
// Nothing of them is committed before the reply is. So after a crash they never happened, and a reply that breaks off
// is rolled back as a crash is: the sandbox starts again from the last checkpoint.

import { setImmediate as yieldToEventLoop } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import type { Change } from "../core/protocol/checkpoint.js";
import type { ToolCall } from "../core/protocol/messages.js";
import { handled } from "../core/util/abort.js";
import { isHooked } from "./hooks/select.js";
import type { ModelReply } from "./models/provider.js";
import { allowOutright, commitResult, type Result, run } from "./pipeline.js";
import { backgroundCommands } from "./runtime/background.js";
import { note } from "./runtime/messages.js";
import { callModel, type ModelCall } from "./runtime/model.js";
import { mayReachOutside } from "./runtime/network.js";
import type { OpenCall } from "./runtime/state/calls.js";
import type { Task } from "./runtime/task.js";
import { SANDBOX_RESTARTED } from "./runtime/task-sandbox.js";
import { bash } from "./tools/bash.js";
import { edit, write } from "./tools/files/edit.js";
import { read } from "./tools/files/read.js";
import { glob, grep } from "./tools/files/search.js";
import { todoWrite } from "./tools/notes.js";
import { parseCall, type Tool, type ToolInvocation } from "./tools/tool.js";
import { toolsOf } from "./toolset.js";

/** Whatever these do is in the sandbox, or waits to be committed with their result. */
const EARLY_TOOLS: Tool[] = [bash, read, write, edit, glob, grep, todoWrite];

interface EarlyCall {
  invocation: ToolInvocation;
  ended: Promise<{ result: Result; changes: Change[]; ms: number }>;
}

/** A model call, after which those of the reply's calls that started early have their results. */
export async function callModelAndStartTools(task: Task, call: ModelCall): Promise<ModelReply> {
  // What went wrong once may do so again. And a call that kills its worker must be in the journal, to be blamed.
  if (task.state.crashes + task.turn.faults + task.turn.unusable > 0) return callModel(task, call);
  const early = new EarlyCalls(task);
  const onFault = () => early.rollBack();
  const reply = await callModel(task, { ...call, onCall: (whole) => early.add(whole), onFault });
  await early.commit();
  return reply;
}

class EarlyCalls {
  readonly #started: EarlyCall[] = [];
  readonly #rolledBack = new AbortController();
  #settle: (replied: boolean) => void = () => {};
  readonly #replied = new Promise<boolean>((resolve) => (this.#settle = resolve));
  /** The task as the early calls see it. */
  #ahead?: Task;
  #queue = Promise.resolve();
  /** No more calls start. */
  #closed = false;

  constructor(private readonly task: Task) {}

  add(call: ToolCall): void {
    this.#queue = this.#queue.then(async () => {
      // A reply that has arrived all at once gains nothing here.
      if (!this.#closed) await yieldToEventLoop();
      // A call that cannot be admitted meets the same error again in its turn, and one that has started keeps its own.
      if (this.#closed || !(await this.#run(call).catch(() => false))) this.#closed = true;
    });
  }

  /** For when the reply is committed. */
  async commit(): Promise<void> {
    const { task } = this;
    this.#closed = true;
    const isAskedFor = ({ invocation: { call } }: EarlyCall) => {
      const open = task.state.calls.open.get(call.receipt);
      return open?.tool === call.tool && isDeepStrictEqual(open.input, call.input);
    };
    if (!this.#started.every(isAskedFor)) return this.rollBack();
    this.#settle(true);
    task.replied = undefined;
    for (const { invocation, ended } of this.#started) {
      const { result, changes, ms } = await ended;
      const { receipt } = invocation;
      const call = task.state.calls.open.get(receipt) ?? invocation.call;
      // The changes of the calls before it have only now been committed, and were not made while it ran.
      const baseline = backgroundCommands(task.sandbox).get(receipt)?.baseline;
      if (baseline) baseline.events = task.state.events;
      const before = task.state.files.checkpoint.id;
      commitResult({ ...invocation, call, before, startedAt: Date.now() - ms }, result, changes);
    }
  }

  async rollBack(): Promise<void> {
    const { task } = this;
    this.#closed = true;
    this.#settle(false);
    this.#rolledBack.abort();
    const started = this.#started.splice(0);
    await Promise.allSettled(started.map(({ ended }) => ended));
    if (!started.some(({ invocation }) => invocation.tool.writes)) return;
    await task.sandbox.close();
    task.replied = undefined;
    if (task.state.usedShell) task.commit(note("recovery", SANDBOX_RESTARTED));
  }

  /** Says whether the next call may follow it. */
  async #run(block: ToolCall): Promise<boolean> {
    const invocation = await this.#admit(block);
    if (!invocation || this.#closed) return false;
    const ended = handled(this.#runAside(invocation));
    this.#started.push({ invocation, ended });
    const { result } = await ended;
    for (const [path, id] of Object.entries(result.seen ?? {})) invocation.task.seenEarly.set(path, id);
    // The next call would need the new working folder, or the sandbox that has died.
    return result.cwd === undefined && result.outcome !== "refused";
  }

  async #runAside(invocation: ToolInvocation): EarlyCall["ended"] {
    const { task } = this;
    task.runningCall = invocation.tool.readOnly ? undefined : invocation.receipt;
    // It outlasts the call, as a process that the call starts may.
    if (invocation.tool.writes) task.replied = this.#replied;
    try {
      const result = await run(invocation);
      return { result, changes: task.sandbox.setChangesAside(), ms: Date.now() - invocation.startedAt };
    } finally {
      task.runningCall = undefined;
    }
  }

  async #admit({ id: callId, name, input: given }: ToolCall): Promise<ToolInvocation | undefined> {
    const { task } = this;
    const receipt = `r${task.state.calls.count + this.#started.length + 1}`;
    const call: OpenCall = { receipt, callId, tool: name, input: given };
    const { tool, input } = parseCall(call, await toolsOf(task));
    if (!EARLY_TOOLS.includes(tool) || isHooked(task, name)) return undefined;
    // A new sandbox would lack the background commands, and whatever the agent has fetched.
    if (tool.writes && (mayReachOutside(task) || backgroundCommands(task.sandbox).size > 0)) return undefined;
    // Repeats are counted from the journal, which does not have the last call yet.
    const last = this.#started.at(-1)?.invocation.call;
    if (last?.tool === name && isDeepStrictEqual(last.input, given)) return undefined;

    this.#ahead ??= task.endingOn(this.#rolledBack.signal);
    const before = task.state.files.checkpoint.id;
    const invocation = { task: this.#ahead, receipt, pending: [], call, tool, input, before, startedAt: Date.now() };
    return (await allowOutright(invocation)) ? invocation : undefined;
  }
}
