// Tool results, bounded so that none floods a client's context.
import type { CallToolResult } from "@modelcontextprotocol/sdk/types.js";
import {
  type Claim,
  type Proof,
  type Report,
  type RunStatus,
  type TaskReport,
  Verdict,
} from "../../core/protocol/report.js";
import { UsageError } from "../../core/util/errors.js";
import { clip, oneLine, plain } from "../../core/util/text.js";
import { findingsOf, unchangedNote } from "../../orchestrator/run/view/findings.js";
import type { RunHandle } from "../api/types.js";

/** In characters. Claude Code warns at 10,000 tokens. */
const MAX_RESULT = 24_000;
const PAGE = 20_000;
const ABOUT_A_PAGE = 3000;

/** From generous to harsh: how many items a list keeps, and how many characters a text. */
const CUTS = [
  { items: 200, characters: 12_000 },
  { items: 50, characters: 4000 },
  { items: 20, characters: 1000 },
  { items: 8, characters: 400 },
  { items: 3, characters: 200 },
];

function shortened(value: unknown, cut: (typeof CUTS)[number]): unknown {
  if (typeof value === "string") return clip(plain(value), cut.characters);
  if (typeof value !== "object" || value === null) return value;
  if (!Array.isArray(value))
    return Object.fromEntries(Object.entries(value).map(([key, field]) => [key, shortened(field, cut)]));
  const kept = value.slice(0, cut.items).map((item) => shortened(item, cut));
  return value.length > cut.items ? [...kept, `… and ${value.length - cut.items} more`] : kept;
}

/** JSON keeps an agent's words inside a string, where they cannot pass for a status. Every cut is marked with `…`. */
function fitted(value: object, limit: number): string {
  let json = "";
  for (const cut of CUTS) {
    json = JSON.stringify(shortened(value, cut));
    if (json.length <= limit) return json;
  }
  return JSON.stringify({ beginning: clip(json, Math.floor(limit / 2) - 20) });
}

const resultOf = (...texts: string[]): CallToolResult => ({ content: texts.map((text) => ({ type: "text", text })) });

export const jsonResult = (value: object): CallToolResult => resultOf(fitted(value, MAX_RESULT));

/** Facts about a long text, and then one page of it. */
export function pageResult(about: object, given: string, offset = 0): CallToolResult {
  const text = given.toWellFormed();
  if (offset > text.length) throw new UsageError(`The offset is past the end, which is at ${text.length}.`);
  // A page does not end between the halves of a character.
  const end = offset + PAGE - Number((text.codePointAt(offset + PAGE - 1) ?? 0) > 0xffff);
  const place = { characters: text.length, ...(end < text.length && { next_offset: end }) };
  const page = text.slice(offset, end).toWellFormed();
  return resultOf(fitted({ ...place, ...about }, ABOUT_A_PAGE), page || "(empty)");
}

const ADVICE: Record<RunStatus, string> = {
  running: "Call wait_run to go on waiting. Do not start the job again.",
  completed: "Its checks held.",
  unverified: "The evidence does not show that the job is done. Do not present it as done without checking it.",
  failed: "The job is not done. The reason says why.",
  blocked: "It lacked a permission or an answer. Only the user can grant more.",
  limit: "It ran out of money, steps or time. The user can continue it with `cordon resume`.",
  cancelled: "It was stopped before it was done.",
  interrupted: "No process is hosting it. The user can continue it with `cordon resume`.",
};

function adviceOn({ status, branch, approvals, run }: Report): string {
  if (approvals.length > 0 && status === "running")
    return "A task waits for the user. Show them the question, which they answer with `cordon approve ID` or `cordon deny ID`. Do not answer it yourself. Then call wait_run.";
  if (!branch) return ADVICE[status];
  return `${ADVICE[status]} Its changes are on the branch ${branch}, not in the working tree. read_diff shows them, and \`cordon apply ${run}\` merges them in.`;
}

const rank = ({ verdict }: Claim) => Verdict.options.indexOf(verdict);

const claimsOf = (claims: Claim[]) =>
  claims
    .toSorted((a, b) => rank(b) - rank(a))
    .map(({ text, verdict, evidence }) => ({
      text,
      verdict,
      evidence: evidence.map(({ found, ...pointer }) => ({ ...pointer, command: found?.command, exit: found?.exit })),
    }));

const WITHHELD = "(withheld, since some checks are held out)";

/** The client is an agent too, so it gets neither the output nor the test names of a `verify` that saw held-out checks. */
export async function reportForClient(run: RunHandle): Promise<Report> {
  const report = await run.report();
  if (!run.info.heldOut) return report;
  const tasks = report.tasks.map((task) => (task.parent ? task : withheld(task)));
  return { ...withheld(report), tasks };
}

function withheld<Result extends Report | TaskReport>(result: Result): Result {
  const { verify, proof } = result;
  const unnamed = (names: string[]) => names.map(() => "(withheld)");
  const unnamedTests = ({ fixed, broken, gone, added, ...counts }: NonNullable<Proof["tests"]>) => ({
    ...counts,
    ...{ fixed: unnamed(fixed), broken: unnamed(broken), gone: unnamed(gone), added: unnamed(added) },
  });
  return {
    ...result,
    ...(verify?.output !== undefined && { verify: { ...verify, output: WITHHELD, blob: undefined } }),
    ...(proof?.tests && { proof: { ...proof, tests: unnamedTests(proof.tests) } }),
  };
}

/** What a digest opens with, after its status. */
function findingsIn(result: Report | TaskReport): string[] {
  return [unchangedNote(result) ?? [], findingsOf(result.proof).map(({ text }) => text)].flat();
}

/** Short, since a client may poll a running run many times. */
export function runningDigestOf(report: Report): object {
  const { run, status, approvals } = report;
  return { run, status, advice: adviceOn(report), approvals };
}

/** A report for a client's model. Bad claims and unfinished tasks come first, so that shortening never hides them. */
export function digestOf(report: Report): object {
  const { version, run, status, reason, claims, tasks, data, ...rest } = report;
  const children = tasks
    .filter(({ parent, reviewer }) => parent && !reviewer)
    .toSorted((a, b) => Number(a.status === "completed") - Number(b.status === "completed"))
    .map(({ id, agent, description, status, ref }) => ({ id, agent, description, status, ref }));
  const lead = { run, status, findings: findingsIn(report), reason, advice: adviceOn(report) };
  return { ...lead, ...rest, claims: claimsOf(claims), tasks: children, data };
}

export function taskDigestOf({ run, tasks }: Report, id: string): object {
  const task = tasks.find((one) => one.id === id);
  if (!task) throw new UsageError(`Run ${run} has no task ${oneLine(id, 100)}. Take an id from its report's tasks.`);
  return { findings: findingsIn(task), ...task, claims: claimsOf(task.claims) };
}
