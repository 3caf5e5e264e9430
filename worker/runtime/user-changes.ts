// What a user does to the files of a root that has stopped. The host has made the merge, and this records it.

import type { Fact } from "../../core/protocol/events.js";
import type { Mail, Refresh } from "../../core/protocol/mail.js";
import { formatList, oneLine } from "../../core/util/text.js";
import { HOW_TO_RESOLVE, listConflicts } from "./delegation.js";
import { note } from "./messages.js";
import type { Task } from "./task.js";

type DropMail = Extract<Mail, { kind: "drop" }>;

/** In two steps, so that a turn which leaves a conflict unresolved still keeps what the user committed. */
export async function refresh(task: Task, mail: Refresh): Promise<Fact[]> {
  const { files } = task.state;
  const [committed, merged] = await Promise.all([
    task.files.checkpoint(mail.committed),
    task.files.checkpoint(mail.checkpoint),
  ]);
  const { origin, conflicts } = mail;
  const paths = merged.since(files.checkpoint).flatMap(({ path }) => (task.access.hidden(path) ? [] : oneLine(path)));
  const text = [
    `Since your last turn the user has changed ${formatList(paths, 40)}. Your files now hold those changes. Build on them, and do not undo them.`,
    mail.head !== task.run.base.head &&
      "Their branch has moved on too. Your git lacks the new commits, and shows what those changed as uncommitted.",
    conflicts.length > 0 &&
      `These conflict with your work, which is the incoming side:\n${listConflicts(conflicts)}\n\n${HOW_TO_RESOLVE}`,
  ];
  return [
    { type: "files.changed", changes: committed.since(files.checkpoint) },
    { type: "files.changed", changes: merged.since(committed), origin, conflicts: conflicts.map(({ path }) => path) },
    ...(paths.length + conflicts.length > 0 ? [note("refresh", text.filter(Boolean).join("\n\n"))] : []),
  ];
}

export async function dropChange(task: Task, { child, checkpoint }: DropMail): Promise<Fact[]> {
  const { files, standingReport: last, lastStatus } = task.state;
  const changes = (await task.files.checkpoint(checkpoint)).since(files.checkpoint);
  const news = `The user took the change of task ${child} out of ${formatList(changes.map(({ path }) => oneLine(path)))}.`;
  // A check that passes now cannot make up for a job that the agent itself called failed.
  const status = lastStatus === "failed" && !last?.verify ? "failed" : "completed";
  const summary = `${news} Before that: ${last?.summary ?? ""}`;
  return [
    { type: "files.changed", changes },
    { type: "subagent.dropped", child, draft: { status, summary, risks: last?.risks, data: last?.data } },
    note("user", `${news} That part is no longer wanted.`),
  ];
}
