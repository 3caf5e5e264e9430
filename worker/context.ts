// Builds an engine's view of a task. It is an object of its own, so the lease, journal and sandbox are out of reach.

import { callModelAndStartTools } from "./early-calls.js";
import type { TaskContext } from "./engines/engine.js";
import { runHooks } from "./hooks/run-hooks.js";
import { isHooked } from "./hooks/select.js";
import { endpointOf } from "./models/endpoint.js";
import { executeCalls } from "./pipeline.js";
import { gapWarning, runCheck, startBaseRun, toVerify, verifyCheck } from "./proof/checker.js";
import { isProved, proveBatch } from "./proof/examine.js";
import { checkHeldOut, checkSandbox } from "./proof/preflight.js";
import { review } from "./proof/review.js";
import { submitReport } from "./proof/submit.js";
import { recordEndedCommands } from "./runtime/background.js";
import { deliverReports } from "./runtime/child-reports.js";
import { briefChild, resumeChild, sendBack, startChild, tryMerge } from "./runtime/delegation.js";
import { readMail } from "./runtime/inbox.js";
import { note } from "./runtime/messages.js";
import { callModel, providerOf } from "./runtime/model.js";
import type { CrashLoopGuard } from "./runtime/recovery.js";
import { Park } from "./runtime/signals.js";
import type { Task } from "./runtime/task.js";
import { placeOf } from "./runtime/workspaces.js";
import { expand } from "./tools/expand.js";
import { toolInfo } from "./tools/tool.js";
import { toolsOf } from "./toolset.js";

export function createContext(task: Task, crashLoops: CrashLoopGuard): TaskContext {
  const { id, parent, run, config, brief, grant, access, state, signal, mask } = task;
  const { worker, journal, sandbox, files } = task;
  let steps = 0;
  return {
    ...{ id, parent, run, config, brief, grant, access, state, signal, mask },
    get agent() {
      return task.agent;
    },
    get turn() {
      return task.turn;
    },
    warn: (text) => task.warn(text),
    commit: (...writes) => task.commitWithFiles(...writes),

    async beginStep() {
      await journal.checkMail();
      signal.throwIfAborted();
      await crashLoops.releaseIfRecovered(task);
      // Its first step is never given up, so that a task gets somewhere with each slot that it takes.
      const yields = steps++ > 0 && (await task.lease.shouldYield());
      if (yields || worker.draining.aborted) throw new Park("worker", Date.now());
      await readMail(task);
    },

    blobs: {
      read: (blob) => files.blob(blob),
      save: (content) => journal.saveBlob(content),
      readCheckpoint: (blob) => files.checkpoint(blob),
      saveCheckpoint: (checkpoint) => task.saveCheckpoint(checkpoint),
    },
    workspace: {
      place: () => placeOf(worker, run),
      hasSingleCommit: () => files.hasSingleCommit(access.hide),
    },
    sandbox: {
      open: () => sandbox.openForCommands(),
      serve(accept, onClose) {
        sandbox.gateway = accept;
        sandbox.onClose(onClose);
      },
      capture: async () => (await sandbox.capture()).undone,
      close: () => sandbox.close(),
    },
    model: {
      async describe() {
        const { model } = await providerOf(task);
        return { ...model, idleMs: endpointOf(model, worker.providers.env).idleMs };
      },
      contextWindow: async () => (await (await providerOf(task)).provider.sizes()).window,
      call: (call) => callModel(task, call),
      callAndStartTools: (call) => callModelAndStartTools(task, call),
    },
    tools: {
      list: async () => (await toolsOf(task)).map(toolInfo),
      execute: () => executeCalls(task),
      expand: (text, fromUser) => expand(task, text, fromUser),
      recordEndedCommands: () => recordEndedCommands(task),
      updateDependencies: () => sandbox.updateDependencies(),
    },
    hooks: {
      watch: (tool) => isHooked(task, tool),
      run: (event, fields) => runHooks(task, event, fields),
    },
    children: {
      slots: async () => worker.concurrency * (worker.fleet ? await worker.store.workers() : 1),
      start: (assignment, options) => startChild(task, briefChild(task, assignment), options),
      resume: (child) => resumeChild(task, child),
      sendBack: (child, problem, output) => sendBack(task, child, problem, output),
      tryMerge: (child, onto) => tryMerge(task, child, onto),
      deliverReports: () => deliverReports(task),
    },
    checks: {
      async preflight(options) {
        await checkSandbox(task);
        await checkHeldOut(task);
        if (options?.closeSandbox) await sandbox.close();
        else if (brief.verify && isProved(task) && !access.readOnly)
          startBaseRun(task, verifyCheck(task, brief.verify));
      },
      async run(command, checkpoint) {
        await journal.flush();
        const check = verifyCheck(task, command);
        const run = await runCheck(task, check, checkpoint);
        sandbox.warn(gapWarning(check, run));
        return { verify: toVerify(task, command, run), results: run.results };
      },
      prove: (command, authors) => proveBatch(task, command, authors),
      review: (request) => review(task, request),
    },

    async submit(draft) {
      const { events, objection } = await submitReport(task, draft);
      task.commit(...events, ...(objection ? [note("retry", objection)] : []));
    },
  };
}
