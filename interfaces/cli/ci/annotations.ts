// GitHub's annotations: tasks that did not complete, warnings, and what read-only tasks found at which lines.
import type { Report } from "../../../core/protocol/report.js";
import { clip, oneLine, plain } from "../../../core/util/text.js";
import { accountsOf, faultOfBatch, isDone } from "./accounts.js";

/** GitHub shows no more of each kind for one step. */
const MOST = 10;

interface Annotation {
  text: string;
  title: string;
  file?: string;
  line?: number;
  endLine?: number;
}

const encoded = (text: string, special: RegExp) => text.replace(special, (char) => encodeURIComponent(char));

function commands(kind: "error" | "warning" | "notice", all: Annotation[]): string[] {
  const more = { title: "Cordon", text: `And ${all.length - MOST + 1} more, which the job's summary lists.` };
  return (all.length > MOST ? [...all.slice(0, MOST - 1), more] : all).map(({ text, ...place }) => {
    const properties = Object.entries(place).flatMap(([name, value]) =>
      value === undefined ? [] : `${name}=${encoded(oneLine(String(value), 4096), /[%:,]/g)}`,
    );
    return `::${kind} ${properties.join(",")}::${encoded(clip(plain(text), 2000), /[%\n]/g)}`;
  });
}

export function annotationsOf(report: Report): string[] {
  const accounts = accountsOf(report);
  const faults = [...faultOfBatch(report, accounts), ...accounts.filter((one) => !isDone(one))]
    .sort((a, b) => Number(a.status === "skipped") - Number(b.status === "skipped"))
    .map(({ name, status, reason }) => ({ title: `${name}: ${status}`, text: reason }));
  // Only the lines of a task that changed nothing are those of the commit.
  const findings = accounts
    .filter(({ files }) => files.length === 0)
    .flatMap(({ name, claims }) =>
      claims.flatMap(({ text, verdict, evidence }) => {
        const { file, lines: [line, endLine] = [] } = evidence.find((one) => one.file && one.lines?.length) ?? {};
        return file && verdict === "supported" ? { title: name, text, file, line, endLine } : [];
      }),
    );
  const warnings = report.warnings.map((text) => ({ title: "Cordon", text }));
  return [...commands("error", faults), ...commands("warning", warnings), ...commands("notice", findings)];
}
