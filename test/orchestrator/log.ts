// Logs written by hand, for the folds that read them.
import { blobId, Checkpoint } from "../../core/protocol/checkpoint.js";
import { RunView } from "../../orchestrator/run/view/run.js";

export const ROOT = "abcd2345";
export const EMPTY = Checkpoint.base.id;

export const entry = (text: string, more = {}) => ({ mode: "100644", oid: blobId(Buffer.from(text)), ...more });

export const brief = (id: string) => ({
  id,
  agent: "implementer",
  description: id,
  model: "sonnet",
  checkpoint: EMPTY,
});

export const outcome = (more = {}) => ({
  ...{ status: "completed", reason: "Done.", summary: "Done.", claims: [], risks: [], next: [], verify: null },
  ...{ files: [], origin: EMPTY, checkpoint: EMPTY, ...more },
});

export function log(warnings: string[] = []) {
  const view = new RunView({ root: brief(ROOT), createdAt: 0, warnings });
  const counts = new Map();
  const stamp = (task, series) => {
    const seq = counts.get(task + series) ?? 0;
    counts.set(task + series, seq + 1);
    return { task, seq, at: view.length + 1 };
  };
  const event = (task, type, payload = {}) => view.add({ type, ...payload, ...stamp(task, "#") });
  const letter = (task, mail) => view.add({ type: "letter", mail, ...stamp(task, "@") });
  const read = (task) => event(task, "mail.read", { count: counts.get(`${task}@`) });
  function start(task) {
    letter(task, { kind: "start", brief: brief(task) });
    read(task);
    event(task, "turn.started", { turn: 1, cause: "prompt", budget: {} });
  }
  start(ROOT);
  return { view, event, letter, read, start, stop: (task, more?) => event(task, "turn.stopped", outcome(more)) };
}
