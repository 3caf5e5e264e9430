import { dollars, oneLine, plural } from "../../../core/util/text.js";
import type { RunInfo } from "../../api/types.js";
import { dotted, elapsed, type Style } from "./style.js";

/** What a run starts by printing: what it will use and the most that it can spend. */
export function openingView(style: Style, { id, model, budget, sandbox, verify, warnings }: RunInfo): string[] {
  const limits = [
    budget.usd !== undefined && dollars(budget.usd),
    budget.steps !== undefined && plural(budget.steps, "step"),
    budget.minutes !== undefined && elapsed(Math.round(budget.minutes * 60_000)).replace(/(?<=[hm])00.$/, ""),
  ].filter(Boolean);
  const facts = dotted(
    `model ${oneLine(model)}`,
    limits.length > 0 && `limit ${limits.join(", ")}`,
    budget.usd === undefined && "no money limit",
    `sandbox ${sandbox === "remote" ? "on the workers" : sandbox}`,
    verify && `verify ${oneLine(verify, 60)}`,
  );
  return [
    `${style.bold(`run ${id}`)}  ${style.dim(facts)}`,
    ...warnings.slice(0, 5).map((text) => `${style.yellow("!")} ${oneLine(text, 500)}`),
    ...(warnings.length > 5 ? [style.dim(`  … and ${warnings.length - 5} more, which the report lists`)] : []),
    ...(Number.isFinite(style.width) ? [""] : []),
  ];
}
