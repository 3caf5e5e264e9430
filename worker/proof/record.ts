// Holds a report's claims against the task's record.

import { posix } from "node:path";
import { mayHideFailure } from "../../core/policy/shell/hidden-failure.js";
import type { Claim } from "../../core/protocol/report.js";
import { outputText } from "../runtime/run-files.js";
import { hasUnmergedChanges } from "../runtime/state/children.js";
import type { Task } from "../runtime/task.js";
import { inWorkspace } from "../tools/tool.js";
import { checkClaim, type TaskRecord } from "./evidence.js";
import type { ReportDraft } from "./verdict.js";

export async function checkClaims(task: Task, drafts: ReportDraft["claims"] = [], verified?: string): Promise<Claim[]> {
  const record = recordOf(task, verified);
  const claims = await Promise.all(drafts.map((claim) => checkClaim(claim, record)));
  for (const evidence of claims.flatMap((claim) => claim.evidence)) {
    const { tool, command = "" } = evidence.found ?? {};
    if (tool === "Bash") evidence.warning = await mayHideFailure(command);
  }
  return claims;
}

function recordOf(task: Task, verified?: string): TaskRecord {
  const { calls, children, files } = task.state;
  return {
    checkpoint: files.checkpoint.id,
    verified,
    async receipt(id) {
      const receipt = calls.receipts.get(id);
      return receipt && { ...receipt, text: await outputText(task.files, receipt) };
    },
    file: (path) => fileOf(task, path),
    child(id) {
      const child = children.get(id);
      return child && { status: child.outcome?.status ?? "running", merged: !hasUnmergedChanges(child) };
    },
  };
}

/** From the checkpoint, never from the sandbox. A hidden file does not exist, or a quote could be used to guess it. */
async function fileOf(task: Task, written: string): Promise<{ blob: string; text: string } | undefined> {
  const path = written.startsWith("/")
    ? inWorkspace((await task.sandbox.open()).root, written)
    : posix.normalize(written);
  if (task.access.hidden(path)) return undefined;
  const changed = task.state.files.checkpoint.at(path);
  if (changed !== undefined) {
    if (!changed || changed.mode === "160000") return undefined;
    return { blob: changed.oid, text: task.mask((await task.files.read(path, changed)).toString()) };
  }
  const checkout = await task.files.checkout(task.access.hide);
  try {
    const entry = checkout.entry(path);
    if (!entry || entry.mode === "160000") return undefined;
    return { blob: entry.oid, text: task.mask(checkout.content(path).toString()) };
  } finally {
    checkout.release();
  }
}
