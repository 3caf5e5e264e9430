// What an agent is told of its situation. It differs between siblings, so it goes in messages and never in the prefix.

import { describeGrant } from "../../../core/policy/explain.js";
import { HELD_OUT } from "../../../core/protocol/config.js";
import type { Fact } from "../../../core/protocol/events.js";
import { type Budget, DEFAULTS } from "../../../core/protocol/grant.js";
import { textOf } from "../../../core/protocol/messages.js";
import { clip, dollars, formatList, oneLine, plural } from "../../../core/util/text.js";
import { hidesMoreThanRoot } from "../../runtime/delegation.js";
import { note } from "../../runtime/messages.js";
import type { TaskContext } from "../engine.js";
import { AgentState } from "./agent-state.js";

const MOST_LISTED = { files: 10, characters: 80 };

const HOW_TO_LIFT =
  "If a limit stops you, report blocked and say what you need. Only the user can lift it: with --allow-host HOST, --env NAME, --max-usd, --max-steps or --timeout on `cordon resume`, or by editing the rule or list that the refusal names and starting a new run.";

export async function termsOf(task: TaskContext): Promise<string> {
  const { root, platform } = await task.workspace.place();
  const { folder } = task.brief;
  const lines = [
    `Folder: ${quoted(root, 4096)}. Platform: ${platform}. ${today()}`,
    folder &&
      `The user started in ${quoted(folder, 4096)}, and so does your shell. The paths of other tools, and the checks below, start at the top.`,
    ...(await gitLines(task)),
    budgetLine(task),
    grantLines(task),
    ...(task.brief.review ? [] : [...verifyLines(task), HOW_TO_LIFT]),
  ];
  return `<terms task="${task.id}">\n${lines.filter(Boolean).join("\n")}\n</terms>`;
}

/** How the runtime judged the last turn, once at the start of the next. The agent had heard only "Recorded". */
export function lastTurnNotes(task: TaskContext): Fact[] {
  const ending = task.state.own(AgentState).untoldEnding;
  if (!ending) return [];
  const judged = `Your last turn ended with the status ${ending.status}: ${oneLine(ending.reason, 1000)}`;
  const told = task.state.history.messages.map(({ content }) => textOf(content));
  const changed = [grantLines(task), ...verifyLines(task)].filter(
    (terms) => !told.some((text) => text.includes(terms)),
  );
  const now = changed.length > 0 ? ["These terms now hold:", ...changed] : [];
  return [note("last turn", [judged, `${today()} ${budgetLine(task)}`, ...now].join("\n"))];
}

/** Even the names of held-out checks could give them away. */
const grantLines = ({ grant }: TaskContext): string => describeGrant(grant.filter(({ from }) => from !== HELD_OUT));

const today = (): string => `Date: ${new Date().toISOString().slice(0, 10)} (UTC).`;

/** A name from the repository, which must not pass for a line or a tag of the terms. */
const quoted = (name: string, limit = MOST_LISTED.characters): string =>
  JSON.stringify(clip(name, limit)).replaceAll("<", "\\u003c");

async function gitLines({ run: { base }, state, access, workspace, mask }: TaskContext): Promise<string[]> {
  const branch = base.branch ? quoted(mask(base.branch.replace(/^refs\/heads\//, ""))) : "none (HEAD is detached)";
  const uncommitted = state.files.checkpoint.changes
    .filter(({ path }) => !access.hidden(path))
    .map(({ path, after }) => `${quoted(mask(path))}${after ? "" : " (deleted)"}`);
  const lines = [`Branch: ${branch}. Uncommitted files: ${formatList(uncommitted, MOST_LISTED.files) || "none"}.`];
  if (await workspace.hasSingleCommit())
    lines.push("The git history is cut to one commit, so log and blame say nothing.");
  else if (base.shallow.length > 0) lines.push("The git history is cut: this is a shallow clone.");
  return lines;
}

const amountsOf = ({ usd, steps }: Budget): string[] => [
  ...(usd ? [dollars(usd)] : []),
  ...(steps ? [plural(steps, "step")] : []),
];

function budgetLine({ agent, state, turn, run, parent }: TaskContext): string {
  const own = amountsOf(state.budget).join(" and ");
  const shared = parent && amountsOf(run.root.budget).join(" and ");
  const minutes = turn.deadline && Math.ceil((turn.deadline.at - Date.now()) / 60_000);
  const limits = [
    `${plural(agent.maxSteps ?? DEFAULTS.stepsPerTurn, "step")} a turn`,
    own && `${own} in all, children included`,
    shared && `a share of the ${shared} that the run began with`,
    minutes && `${plural(minutes, "minute")} from now`,
  ];
  return `Budget: ${limits.filter(Boolean).join("; ")}.`;
}

function verifyLines(task: TaskContext): string[] {
  const [own, ofRun] = [task.brief.verify, task.run.root.verify];
  const lines: string[] = [];
  if (own) {
    lines.push(
      `When you report, the runtime runs this in a fresh sandbox with your files, and accepts your work only if it passes. You need not run it yourself first, or cite it: ${own}`,
    );
  }
  // The command may name, or come from, a file that is hidden from this task.
  if (ofRun && ofRun !== own && !hidesMoreThanRoot(task))
    lines.push(`Once all the run's work is merged, it must pass this: ${clip(task.mask(ofRun), 500)}`);
  return lines;
}
