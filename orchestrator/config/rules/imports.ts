// The text of an instruction file: its comments, which are for people, and its `@path` imports.

export interface Import {
  path: string;
  line: number;
}

const IMPORT = /(?<=^|[\s(*])@((?:\\ |[^\s\\])+)/g;

/** Without an anchor, or the punctuation of the sentence around it. */
const pathIn = (word: string): string =>
  word
    .slice(0, 1000)
    .replace(/#.*|[.,;:!?)*]+$/, "")
    .replaceAll("\\ ", " ");

/** Neither comments nor imports count inside code. */
export function scanInstructions(source: string): { text: string; imports: Import[] } {
  const kept: string[] = [];
  const imports = new Map<string, Import>();
  const lines = source.split("\n");
  const lastClose = lines.findLastIndex((line) => line.includes("-->"));
  let fence: string | undefined;
  let inComment = false;
  for (const [index, written] of lines.entries()) {
    let line = written;
    // A comment that never ends would swallow every rule below it, so it stays text.
    inComment ||= !fence && index <= lastClose && /^ {0,3}<!--/.test(line);
    if (inComment) {
      const end = line.indexOf("-->");
      inComment = end < 0;
      line = inComment ? "" : line.slice(end + "-->".length).trim();
      if (!line) continue;
    }
    kept.push(line);
    const marker = /^\s*(`{3,}(?!.*`)|~{3,})/.exec(line.slice(0, 200))?.[1];
    if (fence) fence = marker?.startsWith(fence) ? undefined : fence;
    else if (marker) fence = marker;
    else if (line.includes("@")) {
      for (const [, word = ""] of line.replace(/`[^`]*`/g, " ").matchAll(IMPORT)) {
        const path = pathIn(word);
        if (path && !imports.has(path)) imports.set(path, { path, line: index + 1 });
      }
    }
  }
  return { text: kept.join("\n").trim(), imports: [...imports.values()] };
}
