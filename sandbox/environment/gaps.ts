// Explains a failed check by what it lacked: a file, folder, variable or local server that its output calls missing,
// that the user has, and that the sandbox has not.

import { existsSync } from "node:fs";
import { join, posix, relative } from "node:path";
import { findRepo } from "../../core/git/repo.js";
import { readStatus } from "../../core/git/uncommitted.js";
import { isReserved } from "../../core/policy/access.js";
import { literalGlob, segmentsOf } from "../../core/policy/glob.js";
import type { Local } from "../../core/protocol/local.js";
import { within } from "../../core/protocol/names.js";
import { readText, realPath } from "../../core/util/paths.js";
import type { Env } from "../../core/util/places.js";
import { formatList, oneLine } from "../../core/util/text.js";
import type { Sandbox } from "../sandbox.js";
import { ignoredPaths, isCodeOrBinary } from "./carry.js";

const SETTINGS = ["include", "mounts", "env", "network"] as const;

export interface Gap {
  /** The list under `sandbox` in cordon.yaml that closes it. */
  setting: (typeof SETTINGS)[number];
  value: string;
  /** What the output called it. */
  named: string;
}

/** The user's side, to compare a sandbox with. */
export interface Outside {
  local: Local;
  env: Env;
  /** A hidden path is absent on purpose. */
  hidden(path: string): boolean;
  reaches(host: string, port: number): boolean;
}

const MISSING =
  /no such file|not found|ENOENT|(can ?not|can't|could not|couldn't|unable to|failed to) (find|open|load|read|resolve|access|stat)|does(n't| not) exist|no module named|not a directory|missing|unbound variable|not set|must be set|KeyError|ECONNREFUSED|connection refused/i;
/** A plain word counts as a name only in quotes, or where a shell's tools put it. */
const NAME = /['"`‘]([^'"`’\n]{1,300})['"`’]|([\w@~+./-]*[./][\w@+./-]*\w)|([\w@+-]+)(?=: No such file)/g;
const VARIABLE = /\b[A-Z][A-Z\d_]{2,}\b/g;
const LOCAL_PORT = /(?:localhost|127\.0\.0\.1|::1)\W{1,4}(?:port )?(\d{4,5})\b/g;
/** A row of /proc/net/tcp or tcp6 whose state is "listening". */
const LISTENER = /^ *\d+: \w+:(\w{4}) \w+:0000 0A /gm;
/** Places that are never the cure: the system's own, and those that hold the user's keys. */
const NEVER_MOUNTED =
  /^\/(proc|sys|dev|run|etc|usr|bin|lib|var\/run)(\/|$)|\/\.(ssh|aws|gnupg|kube|docker|netrc|npmrc)\b/;
const MOST = { lines: 200, lineLength: 1000, names: 200, gaps: 5 };

const linesThatMiss = (output: string): string[] =>
  [...new Set(output.split("\n").map((line) => line.slice(0, MOST.lineLength)))]
    .filter((line) => MISSING.test(line))
    .slice(0, MOST.lines);

/** `sandbox` is the one in which the check has just printed `output`. */
export async function findGaps(output: string, sandbox: Sandbox, outside: Outside): Promise<Gap[]> {
  const text = linesThatMiss(output).join("\n");
  if (!text) return [];
  const gaps = [
    ...(await missingPaths(text, sandbox, outside)),
    ...(await missingVariables(text, sandbox, outside)),
    ...missingServers(text, outside),
  ];
  return [...new Map(gaps.map((gap) => [gap.value, gap])).values()].slice(0, MOST.gaps);
}

/** Those of a base's gaps that another run of the check complains of too. */
export const gapsStillIn = (output: string, gaps: Gap[] = []): Gap[] =>
  gaps.filter(({ named }) => linesThatMiss(output).some((line) => line.includes(named)));

/** The ignored paths of the user's checkout that tasks do not get. */
export async function pathsLeftOut({ local, env, hidden }: Omit<Outside, "reaches">): Promise<string[]> {
  const { ignored } = await readStatus(await findRepo(local.checkout, env));
  // Build output is carried only into some sandboxes.
  const carried = new Set(local.carried.filter((path) => !local.built?.includes(path)));
  return ignoredPaths(ignored).filter((path) => !carried.has(path) && !hidden(path));
}

async function missingPaths(text: string, sandbox: Sandbox, outside: Outside): Promise<Gap[]> {
  const { checkout } = outside.local;
  // The checkout may have been moved since, and an explanation is not worth a failed task.
  const leftOut = await pathsLeftOut(outside).catch(() => []);
  const stems = leftOut.map((path) => posix.parse(path).name.replace(/(?<=.)\..*/, ""));
  const isAbsent = async (path: string) => (await sandbox.read(path, 0)).kind === "missing";
  const names = new Set(Array.from(text.matchAll(NAME), ([, quoted, path, word]) => quoted ?? path ?? word ?? ""));
  const gaps: Gap[] = [];
  for (const named of [...names].slice(0, MOST.names)) {
    const onMachine = within(sandbox.root, named) ? join(checkout, relative(sandbox.root, named)) : named;
    const real = named.startsWith("/") ? (realPath(onMachine) ?? onMachine) : undefined;
    if (real && !within(checkout, real)) {
      // Docker's files are the image's, so this machine's say nothing of them.
      const mayMount = sandbox.root === checkout && !NEVER_MOUNTED.test(real) && !within(real, checkout);
      if (mayMount && existsSync(real) && (await isAbsent(named)))
        gaps.push({ setting: "mounts", value: named, named });
      continue;
    }
    const name = real ? relative(checkout, real) : named;
    for (const ignored of leftOut.filter((_, at) => name.includes(stems[at] ?? ""))) {
      const path = pathIn(ignored, name);
      if (!path || outside.hidden(path) || !existsSync(join(checkout, path))) continue;
      // Code needs the code beside it. Any other file may lie beside secrets, so only it is named.
      const value = isCodeOrBinary(path) ? ignored : path;
      if (await isAbsent(`${sandbox.root}/${path}`)) gaps.push({ setting: "include", value, named });
    }
  }
  return gaps;
}

/** The path at or in `ignored` that a name may mean. It may start in any folder, or be a module's, with no extension. */
function pathIn(ignored: string, named: string): string | undefined {
  const names = segmentsOf(named).filter((name) => name !== "..");
  const endsWith = (path: string, end: string[]) => `/${path}`.endsWith(`/${end.join("/")}`);
  const at = names.indexOf(posix.basename(ignored));
  if (at >= 0 && endsWith(ignored, names.slice(0, at + 1))) return [ignored, ...names.slice(at + 1)].join("/");
  const module = isCodeOrBinary(ignored) && ignored.replace(/\.[^/]*$/, "");
  return module && (endsWith(module, names) || endsWith(module, named.split("."))) ? ignored : undefined;
}

async function missingVariables(text: string, sandbox: Sandbox, { env }: Outside): Promise<Gap[]> {
  const names = [...new Set(text.match(VARIABLE))].filter((name) => env[name] && !isReserved(name));
  if (names.length === 0) return [];
  const inside = (await sandbox.run("compgen -v", { timeoutMs: 60_000 })).output.split("\n");
  return names.filter((name) => !inside.includes(name)).map((name) => ({ setting: "env", value: name, named: name }));
}

/** The kernel's tables say which ports listen, so nothing is connected to. */
function missingServers(text: string, { reaches }: Outside): Gap[] {
  const ports = Array.from(text.matchAll(LOCAL_PORT), ([, port]) => Number(port));
  if (ports.length === 0) return [];
  const sockets = readText("/proc/net/tcp") + readText("/proc/net/tcp6");
  const listening = Array.from(sockets.matchAll(LISTENER), ([, port = ""]) => Number.parseInt(port, 16));
  return ports
    .filter((port) => listening.includes(port) && !reaches("localhost", port))
    .map((port) => ({ setting: "network", value: `localhost:${port}`, named: String(port) }));
}

/** The lists of `sandbox` that close these gaps, each as a line of YAML. */
export function settingLines(gaps: Pick<Gap, "setting" | "value">[]): string[] {
  return SETTINGS.flatMap((setting) => {
    const values = gaps.filter((gap) => gap.setting === setting).map(({ value }) => value);
    const written = values.map((value) => JSON.stringify(setting === "include" ? literalGlob(value) : value));
    return values.length > 0 ? `${setting}: [${written.join(", ")}]` : [];
  });
}

export function describeGaps(gaps: Gap[]): string {
  const lacking = formatList(gaps.map(({ setting, value }) => (setting === "env" ? `$${value}` : oneLine(value, 300))));
  const line = `sandbox: { ${settingLines(gaps).join(", ")} }`;
  const safer = gaps.some(({ setting }) => setting === "network")
    ? " To keep tasks from your server's data, give each its own with `services` instead."
    : "";
  return `The sandbox lacks ${lacking}, which you have outside. Add \`${line}\` to cordon.yaml, and run \`cordon trust\`.${safer}`;
}
