// Which words of a hook's command line are scripts. A file that is only an argument, as in `eslint src/a.js`, is not.
import { basename, join } from "node:path";

const PROJECT_FOLDER = /\$CLAUDE_PROJECT_DIR\b|\$\{CLAUDE_PROJECT_DIR(?::-[^}]*)?\}|\$PWD\b|\$\{PWD\}|\$\(pwd\)/g;
const GIT_TOP = /\$\(git rev-parse --show-toplevel[^()]*\)|`git rev-parse --show-toplevel`/g;
/** Stands for `GIT_TOP`, whose spaces would split a word. */
export const REPOSITORY_TOP = /^\$TOP/;
const TOKEN = /(?:"[^"]*"|'[^']*'|\\.|[^\s;&|()"'\\])+|[;&|()\n]/g;

const LAUNCHER =
  /^((ba|da|z)?sh|python[\d.]*|node|deno|bun|bunx|npx|tsx|ts-node|ruby|perl|php|uv|poetry|pipenv|pnpm|yarn|go|source|\.)$/;
/** What may stand before the script: keywords, wrappers, subcommands, assignments, flags and a time limit. */
const BEFORE_SCRIPT = /^(if|then|else|do|!|\{|exec|env|command|timeout|nice|nohup|run|\w+=.*|-.*|\d+[sm]?)$/s;
const TAKES_VALUE = /^(--(with|python|project|directory|import|loader|require)|-r)$/;
/** After these, a file is data or the name of a module. */
const RUNS_NO_SCRIPT = /^(-m|-n|--test|--check)$/;

/** Paths as they are written, from the hook's folder. */
export function scriptsIn(line: string, folder = "."): string[] {
  const commands: string[][] = [[]];
  for (const token of line.replace(GIT_TOP, "$TOP").replace(PROJECT_FOLDER, ".").match(TOKEN) ?? []) {
    if (/^[;&|()\n]$/.test(token)) commands.push([]);
    else commands.at(-1)?.push(token.replace(/"([^"]*)"|'([^']*)'|\\(.)/g, "$1$2$3"));
  }
  let cwd = folder;
  return commands.flatMap((words) => {
    if (words[0] === "cd") cwd = words[1] ?? cwd;
    const isScript = (word: string, at: number) =>
      !LAUNCHER.test(basename(word)) && !BEFORE_SCRIPT.test(word) && !TAKES_VALUE.test(words[at - 1] ?? "");
    const at = words.findIndex(isScript);
    const [script, before] = [words[at], words.slice(0, at)];
    if (!script || before.some((word) => RUNS_NO_SCRIPT.test(word))) return [];
    if (/^-\w*c$/.test(before.at(-1) ?? "")) return scriptsIn(script, cwd);
    return /^[/~$]/.test(script) ? [script] : [script, join(cwd, script)];
  });
}
