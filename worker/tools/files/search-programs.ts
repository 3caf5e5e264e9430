// The programs that search inside a sandbox: ripgrep, or git where ripgrep cannot run.
import { shellWord } from "../../../core/protocol/names.js";
import { words } from "../../../sandbox/shell/words.js";

export interface Query {
  pattern: string;
  type?: string;
  ignoreCase?: boolean;
  multiline?: boolean;
  onlyMatching?: boolean;
  before?: number;
  after?: number;
}

export interface Hit {
  path: string;
  line: number;
  text: string;
  /** It only stands near a match. */
  context: boolean;
}

/**
 * Each gives a bash command for the current folder, in which each path is followed by a NUL. `$ignored` is set where
 * git ignores that very folder, and so whoever named it wants to see what is in it.
 */
export interface SearchProgram {
  list(): string;
  matching(query: Query): string;
  /** A number and a line ending follow each path. */
  counts(query: Query, files: string[]): string;
  lines(query: Query, files: string[]): string;
  hits(output: string): Hit[];
}

const flags = (options: Record<string, boolean | number | string | undefined>): string =>
  words(
    Object.entries(options).flatMap(([name, value]) => (value ? (value === true ? name : `${name}=${value}`) : [])),
  );

export function ripgrep(program: string): SearchProgram {
  const rg = `${shellWord(program)} --no-config --no-messages --null`;
  const walk = `--hidden --glob='!.git' \${ignored:+--no-ignore}`;
  const search = ({ pattern, ignoreCase, multiline }: Query) =>
    `${rg} --engine=auto --crlf --with-filename ${flags({
      "--ignore-case": ignoreCase,
      "--multiline": multiline,
      "--multiline-dotall": multiline,
      "--regexp": pattern,
    })}`;
  return {
    list: () => `${rg} --files ${walk} .`,
    matching: (query) => `${search(query)} -l ${walk} ${flags({ "--type": query.type })} .`,
    counts: (query, files) => `${search(query)} --count -- ${words(files)}`,
    lines: (query, files) =>
      `${search(query)} -n --text -j1 --no-context-separator ${lineFlags(query)} -- ${words(files)}`,
    hits: (output) =>
      Array.from(
        output.matchAll(/(?<=^|\n)(\.\/[^\0]*)\0(\d+)([:-])([^\n]*)\n/g),
        ([, path = "", line, mark, text = ""]) => ({ path, line: Number(line), text, context: mark === "-" }),
      ),
  };
}

const lineFlags = ({ onlyMatching, before, after }: Query): string =>
  flags({ "--only-matching": onlyMatching, "--before-context": before, "--after-context": after });

/** Git knows no types, so a type is its extensions. */
const EXTENSIONS: Record<string, string> = {
  c: "c h",
  cpp: "cpp cc cxx hpp hh h",
  csharp: "cs",
  js: "js jsx mjs cjs",
  kotlin: "kt kts",
  markdown: "md",
  python: "py pyi",
  ruby: "rb",
  rust: "rs",
  ts: "ts tsx mts cts",
  typescript: "ts tsx mts cts",
  yaml: "yaml yml",
};

function gitSearch({ pattern, ignoreCase }: Query, pathspecs = ""): string {
  // A git that was built without PCRE fails with 128 on any pattern.
  const syntax = `$(git grep --no-index -qP x -- .cordon-none 2>/dev/null; (($? == 128)) && echo -E || echo -P)`;
  const options = `--no-index --no-color --no-full-name -z ${syntax} ${flags({ "-i": ignoreCase })}`;
  return `git ${pathspecs} grep ${options} -e ${shellWord(pattern)}`;
}

export const git: SearchProgram = {
  list: () =>
    `if [[ $ignored ]] || ! git rev-parse 2>/dev/null; then find . -name .git -prune -o -type f -print0 2>/dev/null
    else git ls-files -z -co --exclude-standard |
      while IFS= read -r -d '' file; do [[ ! -f $file || -L $file ]] || printf '%s\\0' "$file"; done
    fi`,
  matching(query) {
    const { type } = query;
    const types = type ? (Object.hasOwn(EXTENSIONS, type) ? EXTENSIONS[type] : type)?.split(" ") : [];
    const pathspecs = words(types?.map((extension) => `*.${extension}`) ?? []);
    return `${gitSearch(query)} -lI $([[ $ignored ]] || echo --exclude-standard) -- ${pathspecs}`;
  },
  counts: (query, files) => `${gitSearch(query, "--literal-pathspecs")} -c -- ${words(files)}`,
  // Only a match has a column, which is all that tells it from its context.
  lines: (query, files) =>
    `${gitSearch(query, "--literal-pathspecs")} -n --text --column ${lineFlags(query)} -- ${words(files)}`,
  hits: (output) =>
    Array.from(
      output.matchAll(/(?<=^|\n)(?:--\n)?([^\0]*)\0(\d+)\0(\d+\0)?([^\n]*)\n/g),
      ([, path = "", line, column, text = ""]) => ({ path, line: Number(line), text, context: !column }),
    ),
};
