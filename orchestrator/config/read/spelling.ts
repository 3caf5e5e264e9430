// Matching keys and names as people type them, and guessing what a typo meant.

/** One spelling for `maxTurns`, `max-turns` and `MAX_TURNS`. */
export const normalizeKey = (word: PropertyKey): string =>
  String(word)
    .toLowerCase()
    .replace(/[\s_\u200b\ufeff-]/g, "");

/** Whether at most `edits` insertions, deletions, changes or swaps of neighbours turn one word into the other. */
function withinEdits(a: string, b: string, edits: number): boolean {
  if (a === b) return true;
  if (edits === 0 || Math.abs(a.length - b.length) > edits) return false;
  let same = 0;
  while (a[same] === b[same]) same++;
  const rest = (skipA: number, skipB: number) => withinEdits(a.slice(same + skipA), b.slice(same + skipB), edits - 1);
  const swapped = a[same] === b[same + 1] && a[same + 1] === b[same];
  return rest(1, 0) || rest(0, 1) || rest(1, 1) || (swapped && rest(2, 2));
}

/** The known word that this is, in any letter case and with any separators. */
export function matchSpelling<Word extends string>(word: string, known: readonly Word[]): Word | undefined {
  if (known.includes(word as Word)) return word as Word;
  const folded = normalizeKey(word);
  return known.find((other) => normalizeKey(other) === folded);
}

/** The known word that this is, or is most likely a typo for. */
export function nearest<Word extends string>(word: string, known: readonly Word[]): Word | undefined {
  const folded = normalizeKey(word);
  return (
    matchSpelling(word, known) ??
    known.find((other) => withinEdits(folded, normalizeKey(other), 1)) ??
    known.find((other) => other.length >= 8 && withinEdits(folded, normalizeKey(other), 2))
  );
}

/** The items of `a, b(c, d), {e,f}`: separators inside brackets belong to the item. */
export function splitList(text: string, separator = /[,\n]/): string[] {
  const items = [""];
  let depth = 0;
  for (const char of text) {
    if ("({[".includes(char)) depth++;
    else if (")}]".includes(char)) depth = Math.max(0, depth - 1);
    if (depth === 0 && separator.test(char)) items.push("");
    else items[items.length - 1] += char;
  }
  return items.map((item) => item.trim()).filter(Boolean);
}

/** A misspelt limit would be ignored and so restrict nothing. Any key close to one of these is therefore an error. */

const LIMIT_KEYS = [
  ...["tools", "disallowedTools", "sandbox", "sandbox_mode", "readonly", "budget", "maxTurns", "maxSteps", "steps"],
  ...["permissions", "permission", "permissionMode", "defaultMode", "deny", "ask", "verify", "hooks", "onFailure"],
];

/** Limits under another name, or at the wrong level. */
const LIMIT_ALIASES = new Map([
  ["allowedtools", "tools"],
  ["allowtools", "tools"],
  ["deniedtools", "disallowedTools"],
  ["excludetools", "disallowedTools"],
  ["excludedtools", "disallowedTools"],
  ["denied", "deny"],
  ...["write", "hide", "network", "env"].map((key) => [key, `sandbox.${key}`] as const),
  ...["deny", "ask"].map((key) => [key, `permissions.${key}`] as const),
  ...["usd", "minutes"].map((key) => [key, `budget.${key}`] as const),
]);

/** The limit that a key is, or was meant to be, in a map that takes `keys`. */
export function intendedLimit(key: string, keys: readonly string[]): string | undefined {
  const limits = keys.filter((known) => LIMIT_KEYS.includes(known));
  const meant = LIMIT_ALIASES.get(normalizeKey(key));
  return nearest(key, limits) ?? (limits.includes(meant?.split(".")[0] ?? "") ? meant : undefined);
}
