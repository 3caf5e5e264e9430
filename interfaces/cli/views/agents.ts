import type { Explanation } from "../../../core/policy/explain.js";
import type { Agent, Problem } from "../../../core/protocol/config.js";
import { packagePath } from "../../../core/util/places.js";
import { oneLine } from "../../../core/util/text.js";
import { describeProblem } from "../../../orchestrator/config/read/problem.js";
import { hang, quoted, section, table, warningSection } from "./layout.js";
import { mark, type Style } from "./style.js";

export const sourceOf = ({ file }: Agent): string =>
  file.startsWith(packagePath("agents")) ? "built in" : oneLine(file);

const problemLines = (style: Style, problems: Problem[]) =>
  problems.flatMap((problem) =>
    hang(style, `  ${mark(style, problem.severity === "error" ? "failed" : "blocked")} `, describeProblem(problem)),
  );

export function catalogView(style: Style, agents: Agent[], problems: Problem[]): string[] {
  const rows = agents.map((agent) => [
    style.bold(oneLine(agent.name)),
    style.dim(sourceOf(agent)),
    oneLine(agent.description, 160),
  ]);
  return [...table(style, rows), ...section(style, "Problems", problemLines(style, problems))];
}

export function grantView(style: Style, agent: Agent, grant: Explanation[], warnings: string[]): string[] {
  const rows = grant.map(({ part, value, from }) => [
    part,
    `${oneLine(value, Infinity)}  ${style.dim(`(${oneLine(from)})`)}`,
  ]);
  return [
    `${style.bold(oneLine(agent.name))}  ${style.dim(sourceOf(agent))}`,
    ...hang(style, "  ", quoted(agent.description)),
    ...section(style, "As the root of a run", table(style, rows, { indent: "  ", wrap: true })),
    ...warningSection(style, warnings),
  ];
}
