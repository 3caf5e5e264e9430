// The workflow engine: it runs a script, and does what the script's calls ask.

import { RERUN, Workflow } from "../../../core/protocol/workflow.js";
import { UsageError } from "../../../core/util/errors.js";
import { clipMiddle, oneLine } from "../../../core/util/text.js";
import { hasHeldOut } from "../../proof/checker.js";
import { Park, Stop } from "../../runtime/signals.js";
import type { Engine, TaskContext } from "../engine.js";
import { mostUnderWay } from "../queue/round.js";
import { canLand, carryOn, land, unlanded } from "./agents.js";
import { attend, type Due, isWaiting, type Result, replyTo } from "./calls.js";
import { type CalledJob, draftOf, endingOf, warnOfStaleResults } from "./ending.js";
import { type Call, Script } from "./script.js";
import { ENDED_BADLY, followUpKey, WorkflowState } from "./workflow-state.js";

const BACKGROUND_CHARACTERS = 100_000;

interface Running {
  workflow: Workflow;
  script: Script;
}

/** By pass. A task that wakes where it parked finds its script as it left it. */
const running = new WeakMap<object, Running>();

const passOf = ({ state }: TaskContext): object => state.own(WorkflowState).pass ?? state;

export const workflowEngine: Engine = {
  createState: () => new WorkflowState(),

  async run(task) {
    task.signal.throwIfAborted();
    if (!task.state.own(WorkflowState).pass) await task.checks.preflight({ closeSandbox: true });
    for (;;) {
      await task.beginStep();
      takeMessages(task);
      await beginPassIfDue(task);
      const now = await runScript(task);
      const draft = draftOf(task, now.script);
      const jobs = jobsOf(task, now);
      const goesOn = draft.status === "completed" || task.state.own(WorkflowState).followedUp;
      if (goesOn && (await landLaterTurns(task, jobs))) continue;
      const ending = await endingOf(task, draft, jobs);
      if (ending === "sent back") continue;
      await task.beginStep();
      if (task.state.inputs.length > 0) continue;
      warnOfStaleResults(task, jobs);
      if (ENDED_BADLY.includes(ending.status)) discardMessages(task);
      return ending;
    }
  },
};

async function beginPassIfDue(task: TaskContext): Promise<void> {
  const { pass, retrying } = task.state.own(WorkflowState);
  const { plan: script = "" } = task.run;
  if (pass?.script === script && !retrying) return;
  // This comes first, so that a script with a syntax error leaves the last pass's files as they are.
  const now = await startScript(task);
  const { origin, checkpoint } = task.state.files;
  const changes = (await task.blobs.readCheckpoint(origin)).since(checkpoint);
  task.commit({ type: "files.changed", changes }, { type: "workflow.started", script, retry: retrying });
  running.set(passOf(task), now);
}

/** A message answers the open question, if there is one. Any other waits for the next one, or for the script's end. */
function takeMessages(task: TaskContext): void {
  const { inputs } = task.state;
  for (let input = inputs[0]; input; input = inputs[0]) {
    const { text, attached: blocks } = input;
    const id = task.state.own(WorkflowState).openQuestion;
    const attached = blocks?.length ? task.blobs.save(Buffer.from(JSON.stringify(blocks))) : undefined;
    if (text === RERUN) task.commit({ type: "input.handled" });
    else if (id) task.commit({ type: "input.handled" }, replyTo(task, id, [{ text, attached }]));
    else task.commit({ type: "input.handled" }, { type: "workflow.followed_up", text, attached });
  }
}

/** They were written for work that did not come about, and must not start an agent in some later turn. */
function discardMessages(task: TaskContext): void {
  const { queued } = task.state.own(WorkflowState);
  for (const { text } of queued)
    task.warn(
      `The script ended before any agent got your message "${oneLine(text, 100)}". Send it again if it still holds.`,
    );
  if (queued.length > 0) task.commit({ type: "workflow.dequeued" });
}

/** Returns when no call is open. Throws `Park` when all that are must wait. */
async function runScript(task: TaskContext): Promise<Running> {
  const state = task.state.own(WorkflowState);
  const most = await mostUnderWay(task);
  for (;;) {
    task.signal.throwIfAborted();
    const now = await catchUp(task);
    const calls = now.script.open.size > 0 ? [...now.script.open.values()] : nextFollowUp(task, now);
    if (calls.length === 0) return now;

    // Once the run's own limit has stopped a child, nothing more starts.
    const room = { left: stoppedByLimit(task) ? 0 : most - task.state.children.running.length };
    const due: (Due & Call)[] = [];
    for (const call of calls) {
      if (isWaiting(task, call, room)) continue;
      const work = await attend(task, call, room).catch((error) => ({ work: () => Promise.reject(error) }));
      if (work) due.push({ ...call, ...work });
    }
    if (due.length === 0) throw waitOrStop(task);
    // Results that the last pass had come one at a time in its order, since the script's later prompts may depend on that.
    const rank = ({ key }: Call) => state.ranks.get(key) ?? Number.MAX_SAFE_INTEGER;
    due.sort((a, b) => rank(a) - rank(b) || (a.since ?? 0) - (b.since ?? 0));
    for (const { key, work } of due) {
      const result = await work().catch(asResult);
      // A checkpoint's id costs as much as all its changes, and the first pass has no reused result to compare it with.
      const files = result && state.passes > 1 ? task.state.files.checkpoint.id : undefined;
      if (result) task.commit({ type: "workflow.settled", key, files, ...result });
      if (state.ranks.has(key)) break;
    }
  }
}

/** What a call asked for wrongly is thrown in the script. */
function asResult(error: unknown): Result {
  if (!(error instanceof UsageError)) throw error;
  return { error: error.message };
}

const stoppedByLimit = ({ state }: TaskContext) =>
  state.children.all.find(({ interrupted, halted }) => interrupted && !halted)?.outcome;

function waitOrStop(task: TaskContext): Park | Stop {
  const [{ state }, stopped] = [task, stoppedByLimit(task)];
  const { openQuestion } = state.own(WorkflowState);
  const idle = state.children.running.length === 0;
  if (idle && stopped)
    return new Stop({ status: stopped.status, reason: stopped.reason, stoppedBy: stopped.stoppedBy });
  if (idle && !openQuestion)
    return new Stop({
      status: "failed",
      reason: "The script waits, but no agent is at work and no question is open. Resume the run.",
    });
  return new Park(openQuestion ? "approval" : "children");
}

/** Gives the script each result of the journal that it has not had, and journals what it has newly noted. */
async function catchUp(task: TaskContext): Promise<Running> {
  const state = task.state.own(WorkflowState);
  const pass = passOf(task);
  const now = running.get(pass) ?? (await startScript(task));
  const { script } = now;
  running.set(pass, now);
  for (const result of state.results.slice(script.results)) {
    if (await script.settle(result)) continue;
    running.delete(pass);
    return catchUp(task);
  }
  for (const { kind, text } of script.notes.slice(state.notes))
    task.commit({ type: "workflow.noted", kind, text: task.mask(text) });
  if (script.ending && script.open.size === 0 && !state.ended) task.commit({ type: "workflow.ended" });
  return now;
}

async function startScript(task: TaskContext): Promise<Running> {
  const workflow = Workflow.parse(JSON.parse((await task.blobs.read(task.run.plan ?? "")).toString()));
  return { workflow, script: await Script.start(workflow, { ...workflow.job, verify: verifyForAgents(task) }) };
}

/** A `verify` that needs held-out checks would fail for any agent. */
const verifyForAgents = (task: TaskContext): string | undefined => (hasHeldOut(task) ? undefined : task.brief.verify);

function nextFollowUp(task: TaskContext, now: Running): Call[] {
  const { results, followedUp } = task.state.own(WorkflowState);
  if (now.script.ending?.status !== "completed" && !followedUp) return [];
  return followUpCalls(task, now)
    .filter(({ key }) => !results.some((result) => result.key === key))
    .slice(0, 1);
}

/** Each is a new agent, on the workflow's files as they are by then. */
function followUpCalls(task: TaskContext, { workflow: { job }, script: { ending } }: Running) {
  const { followUps, results } = task.state.own(WorkflowState);
  const earlier = [`Request: ${task.brief.prompt}`, `Result: ${ending?.reason}\n${ending?.summary ?? ""}`];
  return followUps.map(({ text, attached }, index) => {
    const key = followUpKey(index);
    const background = clipMiddle(earlier.join("\n\n"), BACKGROUND_CHARACTERS);
    const prompt = `${text}\n\nThis follows up on earlier work, which your files hold:\n<earlier>\n${background}\n</earlier>`;
    earlier.push(`Request: ${text}`, `Result: ${results.find((result) => result.key === key)?.value ?? "It failed."}`);
    const options = {
      label: `Follow-up ${index + 1}`,
      agentType: job.agent,
      model: job.model,
      verify: verifyForAgents(task),
    };
    return { key, attached, phase: "Follow-up", input: { kind: "agent", prompt, options } };
  });
}

/** The children that this pass has called for. */
function jobsOf(task: TaskContext, now: Running): CalledJob[] {
  const { children, results, authors, takenOut } = task.state.own(WorkflowState);
  const settled = new Set(results.map(({ key }) => key));
  return [...now.script.calls, ...followUpCalls(task, now)].flatMap((call) => {
    const child = task.state.children.get(children.get(call.key) ?? "");
    if (!child) return [];
    const { id } = child;
    const lands = !takenOut.has(id) && (authors.has(id) || (call.input.kind === "agent" && settled.has(call.key)));
    return { id, name: id.slice(task.id.length + 1), prompt: String(call.input.prompt), call, child, lands };
  });
}

/** A child may work on after its call has its result, as when it is sent back or written to. Says whether any landed. */
async function landLaterTurns(task: TaskContext, jobs: CalledJob[]): Promise<boolean> {
  for (const { child, lands } of jobs) {
    if (lands || child.interrupted) await carryOn(task, child);
    const waiting = lands && unlanded(task, child);
    if (waiting && canLand(task, waiting)) return land(task, waiting).then(() => true);
  }
  if (jobs.some(({ child }) => !child.outcome || child.interrupted)) throw waitOrStop(task);
  return false;
}
