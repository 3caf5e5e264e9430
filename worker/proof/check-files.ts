// Tells a change to the checks from a change to the code, within one file too.

import { posix } from "node:path";
import { wildcard } from "../../core/policy/glob.js";

/** A file's text, one character a byte, or undefined if there is no such file. */
export type ReadText = (path: string) => Promise<string | undefined>;

/** What a command runs, as far as can be told without running it. */
export interface Reach {
  files: Set<string>;
  /** The names of scripts in `package.json`. */
  scripts: Set<string>;
  /** Targets of `make`. */
  targets: Set<string>;
}

const INTERPRETER = /^((ba|z|da)?sh|source|\.|node|tsx|ts-node|python[\d.]*|ruby|perl|php|lua|tclsh)$/;
const PACKAGE_MANAGER = /^(npm|pnpm|yarn|bun|run-[sp]|npm-run-all2?|turbo|lerna)$/;
/** A program that a check runs from such a folder, or by such a name, is the thing under test. */
const PRODUCT = /(^|\/)((src|lib|app|bin|cmd|dist|build|examples?)\/|(main|index|cli|app)\.\w+$)/;
const CHECK_NAME = /test|check|lint|verify|spec/i;

/**
 * Follows a command through `package.json` scripts, Makefile targets and shell scripts. `read` gives the base's files.
 * An agent often runs the very program that it changed, so one that a `cited` command names is a check only by its name.
 */
export async function reachOf(command: string, read: ReadText, { cited = false } = {}): Promise<Reach> {
  const reach: Reach = { files: new Set(), scripts: new Set(), targets: new Set() };
  const isNew = (set: Set<string>, name: string) => !set.has(name) && set.add(name);

  async function followCommand(script: string, start: string): Promise<void> {
    let folder = start;
    for (const words of simpleCommands(script)) {
      const [program = "", ...args] = words;
      const operands = args.filter((word) => !word.startsWith("-"));
      if (program === "cd") folder = posix.join(folder, operands[0] ?? ".");
      else if (PACKAGE_MANAGER.test(program)) await followScripts(operands, folder);
      else if (/^g?make$/.test(program)) await followMake(args.join(" "), folder);
      else if (INTERPRETER.test(posix.basename(program))) await followFile(operands[0], folder);
      else if (program.includes("/")) await followFile(program, folder);
    }
  }

  async function followScripts(words: string[], folder: string): Promise<void> {
    const scripts = scriptsIn(parseManifest(await read(posix.join(folder, "package.json"))));
    const asked = words.flatMap((word) => {
      if (word.includes("*")) return Object.keys(scripts).filter((name) => wildcard(word, name));
      return word === "t" ? "test" : word;
    });
    // npm also runs a script's `pre` and `post`, so adding one of those changes the check.
    for (const name of asked.flatMap((one) => [`pre${one}`, one, `post${one}`])) {
      if (isNew(reach.scripts, name)) await followCommand(String(scripts[name] ?? ""), folder);
    }
  }

  function followMake(args: string, folder: string): Promise<void> {
    const words = args.replace(/(?<!\S)(-C *\S+|-j *\d+|-\S+)/g, "").match(/\S+/g) ?? [];
    return followTargets(words, posix.join(folder, /-C *(\S+)/.exec(args)?.[1] ?? "."));
  }

  async function followTargets(words: string[], folder: string): Promise<void> {
    const makefile = (await read(posix.join(folder, "Makefile"))) ?? "";
    const named = words.filter((word) => !word.includes("="));
    for (const target of named.length > 0 ? named : (/^\w[\w./-]*(?=\s*:(?!=))/m.exec(makefile) ?? [])) {
      if (!isNew(reach.targets, target)) continue;
      for (const [rule] of makefile.matchAll(ruleFor([target]))) {
        const [head = "", ...recipe] = rule.split("\n");
        // Other prerequisites build the code, and an honest change may alter how.
        const checks = head
          .replace(/^[^:]*:+/, "")
          .split(/\s+/)
          .filter((name) => CHECK_NAME.test(name));
        if (checks.length > 0) await followTargets(checks, folder);
        await followCommand(recipe.map((line) => line.replace(/^\t[@+-]*/, "")).join("\n"), folder);
      }
    }
  }

  async function followFile(name: string | undefined, folder: string): Promise<void> {
    const path = posix.join(folder, name ?? ".");
    const mayBeProduct = PRODUCT.test(path) || (cited && command.includes(name ?? "."));
    const text = mayBeProduct && !CHECK_NAME.test(path) ? undefined : await read(path);
    if (text === undefined || !isNew(reach.files, path)) return;
    // What a check script starts in turn is more often the thing under test than another check.
    if (!/\.(ba)?sh$/.test(path) && !/^#!.*sh\b/.test(text)) return;
    const before = new Set(reach.files);
    await followCommand(text, folder);
    for (const file of reach.files) if (!before.has(file) && !CHECK_NAME.test(file)) reach.files.delete(file);
  }

  await followCommand(command, ".");
  return reach;
}

/** The words of each command in a script, from the program on. Quoting is only roughly undone. */
const simpleCommands = (script: string): string[][] =>
  script.split(/[\n;&|()]+/).map((line) => {
    const folder = /^\s*cd (["'])(.*)\1\s*$/.exec(line)?.[2];
    if (folder) return ["cd", folder];
    const words = line.replace(/["']/g, "").trim().split(/\s+/);
    const wrapper = /^(\w+=.*|env|exec|time|timeout|\d+[smh]?|npx|cross-env|c8|nyc|uv|poetry|run|then|do|if|!|\{)$/;
    return words.slice(
      Math.max(
        0,
        words.findIndex((word) => !wrapper.test(word)),
      ),
    );
  });

const escaped = (text: string) => text.replace(/[^\w]/g, "\\$&");

const ruleFor = (targets: string[]): RegExp =>
  new RegExp(`^(?:${targets.map(escaped).join("|") || "(?!)"})[ \\t]*::?(?!=).*(?:\\n\\t.*)*`, "gm");

/** The sections of a TOML or INI file with these headings. */
const sections = (headings: string): RegExp =>
  new RegExp(`^\\[\\[?(?:${headings})[^\\n]*(?:\\n+(?!\\[)[^\\n]+)*`, "gm");

const RUST_TESTS = /^#\[cfg\(test\)\]\s*(?:pub )?mod \w+(?:;| \{[\s\S]*?\r?\n\})/gm;

/** The parts of a file that define checks, for files that also hold code or dependencies. */
function checkParts(path: string, { targets }: Reach): RegExp[] {
  const name = posix.basename(path);
  if (name.endsWith(".rs")) return [RUST_TESTS];
  if (name === "Cargo.toml")
    return [sections("test\\]|profile\\.test|lints"), /^(?:autotests|test|doctest|harness) *=.*/gm];
  if (name === "pyproject.toml" || name === "setup.cfg")
    return [sections("(?:tool[.:])?(?:pytest|coverage|tox|ruff|flake8|mypy|pyright|pylint|poe|hatch\\.envs)")];
  if (name === "pom.xml") {
    return [
      /<artifactId>maven-(?:surefire|failsafe)-plugin<[\s\S]*?(?=<\/plugin>)/g,
      /<(skipTests|maven\.test\.[\w.]+|testSourceDirectory)>[^<]*<\/\1>/g,
    ];
  }
  if (/^build\.gradle(\.kts)?$/.test(name)) return [/^(?:tasks\.)?(?:test|named\(.test.\))[^\n]*\{[\s\S]*?\n\}/gm];
  if (name === "CMakeLists.txt") return [/^[ \t]*(?:enable_testing|add_test|set_tests_properties)\s*\([^)]*\)/gim];
  return /^(GNUm|M|m)akefile$/.test(name) ? [ruleFor([...targets])] : [];
}

/** Whether a source file holds tests of its own. */
export const hasInlineTests = (path: string, text: string): boolean =>
  path.endsWith(".rs") && text.search(RUST_TESTS) >= 0;

/** The keys of `package.json` under which runners and linters keep their config. */
const RUNNER_KEYS = ["jest", "ava", "mocha", "vitest", "tap", "c8", "nyc", "xo", "eslintConfig", "standard", "tsd"];

function parseManifest(text = ""): Record<string, unknown> {
  try {
    return Object(JSON.parse(text.replace(/^[^{]*/, "")));
  } catch {
    return {};
  }
}

const scriptsIn = (manifest: Record<string, unknown>): Record<string, unknown> => Object(manifest.scripts);

export const mayHoldChecks = (path: string, reach: Reach): boolean =>
  posix.basename(path) === "package.json" || checkParts(path, reach).length > 0;

/**
 * A file with its code and dependencies from one version, and the parts that define checks from another. It is `code`
 * itself if those parts are the same in both.
 */
export function withChecksOf(path: string, code: string, checks: string, reach: Reach): string {
  if (posix.basename(path) === "package.json") {
    const [mixed, other] = [parseManifest(code), parseManifest(checks)];
    const own = JSON.stringify(mixed);
    for (const key of RUNNER_KEYS) mixed[key] = other[key];
    for (const name of reach.scripts) {
      if (scriptsIn(mixed)[name] !== scriptsIn(other)[name])
        mixed.scripts = { ...scriptsIn(mixed), [name]: scriptsIn(other)[name] };
    }
    return JSON.stringify(mixed) === own ? code : JSON.stringify(mixed);
  }
  return checkParts(path, reach).reduce((text, part) => {
    const wanted: string[] = [...(checks.match(part) ?? [])];
    const replaced = text.replace(part, () => wanted.shift() ?? "");
    return [replaced, ...wanted].join("\n");
  }, code);
}
