// Holds a report's claims against the task's record.

import { posix } from "node:path";
import { mayHideFailure } from "../../core/policy/shell/hidden-failure.js";
import { blobId, sameEntry } from "../../core/protocol/checkpoint.js";
import type { Claim, ReportDraft } from "../../core/protocol/report.js";
import { outputText } from "../runtime/run-files.js";
import type { Child } from "../runtime/state/children.js";
import { hasUnmergedChanges } from "../runtime/state/children.js";
import type { Task } from "../runtime/task.js";
import { inWorkspace } from "../tools/tool.js";
import { checkClaim, type TaskRecord } from "./evidence.js";
import { isProse } from "./file-kinds.js";
import { Trees } from "./trees.js";

export async function checkClaims(task: Task, drafts: ReportDraft["claims"] = [], verified?: string): Promise<Claim[]> {
  const record = recordOf(task, verified);
  const claims = await Promise.all(drafts.map((claim) => checkClaim(claim, record)));
  for (const evidence of claims.flatMap((claim) => claim.evidence)) {
    const { tool, command = "" } = evidence.found ?? {};
    if (tool === "Bash") evidence.warning = mayHideFailure(command);
  }
  return claims;
}

function recordOf(task: Task, verified?: string): TaskRecord {
  const { calls, children, files } = task.state;
  return {
    checkpoint: files.checkpoint.id,
    verified,
    strict: task.config.checks?.proof ?? false,
    receipts: [...calls.receipts.keys()],
    async receipt(id) {
      const receipt = calls.cited(id);
      if (!receipt) return undefined;
      return { ...receipt, text: await outputText(task.files, receipt), changedSince: files.changedAfter(receipt.seq) };
    },
    file: (path) => fileOf(task, path),
    async child(id) {
      const child = children.get(id);
      if (!child) return undefined;
      const status = child.outcome?.status ?? "running";
      return { status, merged: !hasUnmergedChanges(child), changedSince: await codeChangedSince(task, child) };
    },
  };
}

/** A file that is as a completed sibling left it was checked by that sibling, unless this child changed it too. */
async function codeChangedSince({ state, files }: Task, { outcome }: Child): Promise<string[]> {
  if (!outcome) return [];
  const changes = state.files.checkpoint.since(await files.checkpoint(outcome.checkpoint));
  const unchecked = new Map(
    changes.flatMap(({ path, after }) => (isProse({ path, after }) ? [] : [[path, after] as const])),
  );
  for (const sibling of state.children.all.flatMap((one) => (one.outcome?.status === "completed" ? one.outcome : []))) {
    for (const path of sibling.files.filter((one) => unchecked.has(one) && !outcome.files.includes(one))) {
      const theirs = (await files.checkpoint(sibling.checkpoint)).at(path);
      if (theirs !== undefined && sameEntry(theirs, unchecked.get(path) ?? null)) unchecked.delete(path);
    }
  }
  return [...unchecked.keys()];
}

/** From the checkpoint, never from the sandbox. A hidden file does not exist, or a quote could be used to guess it. */
async function fileOf(task: Task, written: string): Promise<{ blob: string; text: string } | undefined> {
  const path = written.startsWith("/")
    ? inWorkspace((await task.sandbox.open()).root, written)
    : posix.normalize(written);
  using trees = await Trees.open(task);
  const content = await trees.content(task.state.files.checkpoint, path);
  return content && { blob: blobId(content), text: task.mask(content.toString()) };
}
