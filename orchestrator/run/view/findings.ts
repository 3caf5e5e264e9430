// What a proof found, in the sentences that lead every form of the report. Pure.

import { MOST_TEST_NAMES, type Proof, type Report, type TaskReport } from "../../../core/protocol/report.js";
import { formatList, oneLine, plural } from "../../../core/util/text.js";

export interface Finding {
  /** The status whose mark it gets: a pass, a doubt or a gap, or a failure. */
  state: "completed" | "unverified" | "failed";
  /** It may quote paths and the reviewer, so it is untrusted. */
  text: string;
}

const NAMED = 5;

const listed = (names: string[]) =>
  formatList(
    names.map((name) => oneLine(name)),
    NAMED,
  );

/** For a report's first line. */
export function unchangedNote({ status, files }: Pick<Report | TaskReport, "status" | "files">): string | undefined {
  if (files.length > 0) return undefined;
  return status === "running" ? "no file changed yet" : "no file changed";
}

/** The main sentence first. Only a doubt names a test, and none does where checks are held out. */
export function findingsOf(proof: Proof | null | undefined): Finding[] {
  if (!proof) return [];
  const { base, tests, doubts, review, unnoticed } = proof;
  const findings: Finding[] = [];
  const add = (state: Finding["state"], text: string) => findings.push({ state, text });

  // Without a run on the base, the check was tried on no other mix of the files.
  if (base) add(doubts.length > 0 && !review?.accept ? "unverified" : "completed", mainSentence(proof));
  if (base && !tests)
    add("unverified", "Which tests ran is unknown: the runner's output is in no form that Cordon reads.");
  for (const doubt of doubts) add("unverified", `Doubt: ${oneLine(doubt, 2000)}`);
  if (review) {
    const verdict = `The reviewer ${review.accept ? "accepted" : "refused"} the change: ${oneLine(review.reason, 1000)}`;
    add(review.accept ? "completed" : "failed", verdict);
  } else if (doubts.length > 0) add("failed", "No reviewer accepted the change.");
  if (unnoticed?.length) add("unverified", `No check notices ${listed(unnoticed)}: it passes with that code broken.`);
  return findings;
}

function mainSentence(proof: Proof): string {
  const sentence = [...testClauses(proof), ...newCheckClauses(proof), editClause(proof)].join(", ");
  return `${sentence.charAt(0).toUpperCase()}${sentence.slice(1)}.`;
}

function testClauses({ base, tests }: Proof): string[] {
  const whole = base?.exit ? "the check went from failing to passing" : "the check passed before and still passes";
  if (!tests) return [whole];
  const { fixed, broken, gone, stillPass } = tests;
  const atLeast = fixed.length >= MOST_TEST_NAMES ? "at least " : "";
  const opening =
    fixed.length > 0 ? `${atLeast}${plural(fixed.length, "test")} went from failing to passing` : base?.exit && whole;
  const clauses = [
    opening,
    stillPass > 0 &&
      `${fixed.length > 0 ? stillPass : plural(stillPass, "test")} still ${stillPass === 1 ? "passes" : "pass"}`,
    broken.length > 0 && `${broken.length} went from passing to failing`,
    gone.length > 0 && `${gone.length} no longer ${gone.length === 1 ? "runs" : "run"}`,
    tests.after === 0 && "no test ran",
  ].filter((clause) => typeof clause === "string");
  return clauses.length > 0 ? clauses : [whole];
}

function newCheckClauses({ tests, newChecksOnOldCode: onOldCode, base }: Proof): string[] {
  const added = tests?.added.length ?? 0;
  const subject = added === 1 ? "the new test" : `the ${added} new tests`;
  const verb = (count: number, one: string, many: string) => `${count === 1 ? one : many} without the change`;
  if (!onOldCode) return added > 0 ? [`${added} ${added === 1 ? "is" : "are"} new`] : [];
  if (onOldCode.exit === 0) {
    return [
      added > 0 ? `${subject} also ${verb(added, "passes", "pass")}` : "the changed checks also pass on the old code",
    ];
  }
  const { failed = 0 } = onOldCode;
  if (failed > 0) return [`${failed < added ? `${failed} of ` : ""}${subject} ${verb(failed, "fails", "fail")}`];
  // No new test is named as failing. If the old checks failed on the old code too, this failure says nothing new.
  const counted = added > 0 ? [`${added} ${added === 1 ? "is" : "are"} new`] : [];
  return base?.exit ? counted : [...counted, "the changed checks fail without the change"];
}

function editClause({ checksChanged, oldChecksOnNewCode: old }: Proof): string {
  if (checksChanged.length === 0) return "no check was edited";
  const edited = `${plural(checksChanged.length, "check file")} changed`;
  return old ? `${edited} and the old checks ${old.exit === 0 ? "pass too" : "fail"}` : edited;
}

/** For people only, since the tests may be held out. */
export const fixedTests = (proof: Proof | null | undefined): string | undefined =>
  proof?.tests?.fixed.length ? `Now passing: ${listed(proof.tests.fixed)}` : undefined;

/** Only a proof tells a check from other files. */
export function kindOfFile(proof: Proof | null | undefined, path: string): "check" | "source" | undefined {
  if (!proof?.base) return undefined;
  return proof.checksChanged.includes(path) ? "check" : "source";
}
