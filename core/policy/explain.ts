// A grant in words: row by row for people, and in brief for the model.

import type { Grant, Layer } from "../protocol/grant.js";
import { formatList } from "../util/text.js";
import { accessOf, pathDenies } from "./access.js";
import { listedRules, orderedRules } from "./rules.js";

export interface Explanation {
  part: string;
  value: string;
  from: string;
}

const listed = (items: string[]): string => items.join(", ") || "none";

/** Each list with its source. Where several limit hosts or variables, a last row gives what all of them allow. */
export function explainGrant(grant: Grant): Explanation[] {
  const access = accessOf(grant);
  const rows = (part: string, listOf: (layer: Layer) => string[] | undefined): Explanation[] =>
    grant.flatMap((layer) => {
      const list = listOf(layer);
      return list ? [{ part, value: listed(list), from: layer.from }] : [];
    });
  const present = (list?: string[]) => (list?.length ? list : undefined);
  const withOutcome = (part: "network" | "env", left: string[]): Explanation[] => {
    const lists = rows(part, (layer) => layer[part]);
    if (lists.length === 0) return [{ part, value: "none", from: "default" }];
    const value = listed(left);
    return lists.every((row) => row.value === value) ? lists : [...lists, { part, value, from: "in effect" }];
  };
  const writes = rows("write", ({ write }) => write);
  return [
    ...(writes.length > 0 ? writes : [{ part: "write", value: "**", from: "default" }]),
    ...rows("hide", ({ hide }) => present(hide)),
    ...withOutcome("network", access.hosts),
    ...withOutcome("env", access.variables),
    ...rows("agents", ({ agents }) => agents),
    ...(["deny", "ask", "allow"] as const).flatMap((effect) =>
      rows(effect, ({ permissions }) => present(permissions?.[effect])),
    ),
    ...rows("last match wins", (layer) => present(orderedRules(layer).map(({ effect, text }) => `${effect} ${text}`))),
  ];
}

/** It names no source, so that sibling tasks with the same limits share one prompt. */
export function describeGrant(grant: Grant): string {
  const access = accessOf(grant);
  const line = (label: string, items: string[]) =>
    items.length > 0 ? [`${label}: ${formatList([...new Set(items)], 30)}`] : [];
  const rules = (effect: "deny" | "ask") =>
    grant.flatMap((layer) => listedRules(layer, effect)).map(({ text }) => text);
  const writes = access.readOnly
    ? ["You are read-only. Changes to the repository's files are undone."]
    : grant.flatMap(({ write = [] }) => line("Changes are undone unless the path matches one of", write));
  const lines = [
    ...writes,
    ...line("You may not change", access.readOnly ? [] : pathDenies(grant, "Edit").map(({ glob }) => glob)),
    ...line("Hidden from you, and kept as they are", access.hide),
    ...line("You can reach only these hosts", access.hosts),
    ...line("Variables that are set, with their values masked in output", access.variables),
    ...grant.flatMap(({ agents }) => line("The only agents you may start", agents ? [listed(agents)] : [])),
    ...line(
      "Denied calls",
      rules("deny").filter((text) => !/^(Read|Edit)\(/.test(text)),
    ),
    ...line("Calls that need a person's approval", rules("ask")),
    ...grant.flatMap((layer) =>
      line(
        "Rules of which the last match wins",
        orderedRules(layer).map(({ effect, text }) => `${effect} ${text}`),
      ),
    ),
  ];
  return [...new Set(lines)].join("\n");
}
