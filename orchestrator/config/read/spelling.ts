/** One spelling for `maxTurns`, `max-turns` and `MAX_TURNS`. */
export const fold = (word: PropertyKey): string =>
  String(word)
    .toLowerCase()
    .replace(/[\s_\u200b\ufeff-]/g, "");

/** Whether at most `edits` insertions, deletions, changes or swaps of neighbours turn one word into the other. */
function within(a: string, b: string, edits: number): boolean {
  if (a === b) return true;
  if (edits === 0 || Math.abs(a.length - b.length) > edits) return false;
  let same = 0;
  while (a[same] === b[same]) same++;
  const rest = (skipA: number, skipB: number) => within(a.slice(same + skipA), b.slice(same + skipB), edits - 1);
  const swapped = a[same] === b[same + 1] && a[same + 1] === b[same];
  return rest(1, 0) || rest(0, 1) || rest(1, 1) || (swapped && rest(2, 2));
}

/** The known word that this is, in any letter case and with any separators. */
export function spelled<Word extends string>(word: string, known: readonly Word[]): Word | undefined {
  if (known.includes(word as Word)) return word as Word;
  const folded = fold(word);
  return known.find((other) => fold(other) === folded);
}

/** The known word that this is, or is most likely a slip for. */
export function nearest<Word extends string>(word: string, known: readonly Word[]): Word | undefined {
  const folded = fold(word);
  return (
    spelled(word, known) ??
    known.find((other) => within(folded, fold(other), 1)) ??
    known.find((other) => other.length >= 8 && within(folded, fold(other), 2))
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
