// The output style that the settings choose, from Claude Code's files or the built-in ones.

import { basename } from "node:path";
import type { OutputStyle } from "../../core/protocol/config.js";
import { packagePath } from "../../core/util/places.js";
import { formatList } from "../../core/util/text.js";
import { findPaths, findUpwards, openFile, walk } from "./files.js";
import { readFrontmatter } from "./read/frontmatter.js";
import { type Located, orProblem, quoted } from "./read/located.js";
import { Flag, looseMap, TrimmedText } from "./read/validate.js";
import { type Scope, type Scopes, userFolders } from "./scope.js";

const Fields = looseMap({
  name: TrimmedText.optional().catch(undefined),
  description: TrimmedText.optional().catch(undefined),
  "keep-coding-instructions": Flag.optional(),
});

function readStyle(scope: Scope, path: string): (OutputStyle & { names: string[] }) | undefined {
  const opened = openFile(scope, path);
  if (!opened) return undefined;
  const { data, body } = readFrontmatter(opened, Fields);
  const { value } = data;
  const names = [value.name ?? [], basename(path).slice(0, -".md".length)].flat();
  // The resolved path, so that a link cannot get around `hide`.
  const file = scope.isUser ? opened.file : opened.real;
  return { names, file, text: body.trim(), keepsPrompt: value["keep-coding-instructions"] ?? false };
}

export function readOutputStyle(
  { repository, user }: Scopes,
  chosen?: Located<string | undefined>,
): OutputStyle | undefined {
  const wanted = chosen?.value?.trim().toLowerCase();
  if (!chosen || !wanted || wanted === "default") return undefined;
  const { cordon, claude } = userFolders(user.env);
  const stylesIn = (scope: Scope, folders: string[]) =>
    folders
      .flatMap((folder) => walk(scope, folder, /\.md$/i))
      .flatMap((path) => {
        const style = orProblem(() => readStyle(scope, path));
        if (!style || !("severity" in style)) return style ?? [];
        scope.warn(style, `${style.message} The output style is left out.`);
        return [];
      });
  const styles = [
    ...stylesIn(repository, findUpwards(repository, [".claude/output-styles"])),
    ...stylesIn(
      user,
      [cordon, claude].flatMap((folder) => findPaths(user, folder, ["output-styles"])),
    ),
    ...stylesIn(user, [packagePath("assets", "output-styles")]),
  ];
  const found = styles.find(({ names }) => names.some((name) => name.toLowerCase() === wanted));
  if (found) return { file: found.file, text: found.text, keepsPrompt: found.keepsPrompt };
  const known = formatList([...new Set(styles.flatMap(({ names }) => names.slice(0, 1)))]);
  repository.warn(chosen, `There is no output style ${quoted(chosen.value)}, so none is used. Choose from ${known}.`);
  return undefined;
}
