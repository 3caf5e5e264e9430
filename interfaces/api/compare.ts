// The comparison of `cordon init`: runs a command in the user's checkout and in a sandbox, and finds the least that the
// sandbox needs to give the same results.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { GitError, gitLines } from "../../core/git/git.js";
import type { Repo } from "../../core/git/repo.js";
import { accessOf, isReserved } from "../../core/policy/access.js";
import { covers } from "../../core/policy/glob.js";
import type { Local } from "../../core/protocol/local.js";
import { UsageError } from "../../core/util/errors.js";
import { type Env, stateHome } from "../../core/util/places.js";
import { formatList, oneLine, plain, plural } from "../../core/util/text.js";
import type { PreparedRun } from "../../orchestrator/run/start/prepare.js";
import { openBackend } from "../../sandbox/backends/registry.js";
import { commandVariables } from "../../sandbox/defaults.js";
import { type Gap, pathsLeftOut, settingLines } from "../../sandbox/environment/gaps.js";
import { type Backend, MAX_OUTPUT_BYTES } from "../../sandbox/sandbox.js";
import { type CheckRun, verifyScript } from "../../worker/proof/checker.js";
import { compareResults } from "../../worker/proof/results/compare.js";
import { parseOutput } from "../../worker/proof/results/parse.js";
import { trialOf } from "./doctor.js";
import { prepareTrialRun } from "./start.js";

type Need = Pick<Gap, "setting" | "value">;
type Ran = Pick<CheckRun, "exit" | "output" | "gaps">;

export interface Comparison {
  verify: string;
  /** What the sandbox needs, as lines for `sandbox` in cordon.yaml. */
  lines: string[];
  /** The command's exit status in the checkout. */
  exit: number;
  /** How the sandbox still differs with those. Null if it does not. */
  difference: string | null;
  /** Whether the output named or counted its tests. If not, only the exit status was compared. */
  byTest: boolean;
}

const isNoise = covers(
  ["__pycache__", ".*_cache", ".idea", ".vscode", ".DS_Store", "*.{log,pyc,swp}"].map((name) => `**/${name}`),
);
/** Variables that describe the user's session, which a sandbox has its own of. */
const OF_THE_SESSION =
  /^(_|PATH|HOME|USER|LOGNAME|SHELL|SHLVL|(OLD)?PWD|TMPDIR|HOSTNAME|DISPLAY|VIRTUAL_ENV|(CORDON|XDG|SSH|GIT)_.*)$|_proxy$/i;
const MOST_ROUNDS = 5;

/** `building` is `verify` with a build step before it. Both start at the repository's top. */
export async function compareWithCheckout(
  { verify, building }: { verify: string; building?: string },
  notify: (text: string) => void,
): Promise<Comparison> {
  const { env } = process;
  const backend = await openBackend("auto", { home: stateHome(env), env, notify });
  try {
    // The sandbox's files are taken first, or what the command leaves in the checkout would count among them.
    const prepared = await prepareTrialRun({});
    const possible = await possibleNeeds(prepared, env);
    notify(`Running \`${oneLine(verify)}\` in your checkout…`);
    const outside = await runInCheckout(prepared.repo, verify);
    const comparer = new Comparer(prepared, backend, outside, notify);
    const { needs, ...settled } = await comparer.settle(verify, building, possible);
    return {
      ...settled,
      lines: settingLines(needs),
      exit: outside.exit,
      byTest: parseOutput(outside.output) !== undefined,
    };
  } finally {
    await backend.close();
  }
}

async function runInCheckout({ top, env }: Repo, command: string): Promise<Ran> {
  const script = `exec 2>&1\n${verifyScript(command)}`;
  const child = spawn("bash", ["-c", script], { cwd: top, env, stdio: ["ignore", "pipe", "ignore"] });
  let output = "";
  child.stdout.setEncoding("utf8").on("data", (text: string) => {
    output = (output + text).slice(-MAX_OUTPUT_BYTES);
  });
  const [exit] = await once(child, "close");
  if (exit === 127) {
    // A runner may print more after the shell's complaint, as npm does about its own updates.
    const lines = plain(output).trim().split("\n");
    const cause = lines.findLast((line) => /not found|no such file/i.test(line)) ?? lines.at(-1) ?? "";
    throw new UsageError(
      `\`${oneLine(command)}\` cannot start in your checkout (${oneLine(cause, 300)}), so nothing was written. Install the project's dependencies, or run cordon init again and skip the comparison.`,
    );
  }
  return { exit: exit ?? 1, output: plain(output) };
}

/** The ignored paths that tasks do not get, and the variables that are set here and that a tracked file names. */
async function possibleNeeds({ repo, run }: PreparedRun, env: Env): Promise<Need[]> {
  const { local, root, config } = run;
  const paths = local ? await pathsLeftOut({ local, env, hidden: covers(accessOf(root.grant).hide) }) : [];
  const taken = [...Object.keys(commandVariables({ env: {} })), ...Object.values(config.models).map((m) => m.keyEnv)];
  const set = Object.keys(env).filter(
    (name) => !isReserved(name) && !OF_THE_SESSION.test(name) && !taken.includes(name),
  );
  const search = [
    "grep",
    "-IhowF",
    "--no-color",
    "--no-line-number",
    "--no-column",
    ...set.flatMap((name) => ["-e", name]),
  ];
  const named = await (set.length > 0 ? gitLines(repo, search) : Promise.resolve([])).catch((error: unknown) => {
    // That is how git reports no match.
    if (error instanceof GitError && error.exit === 1) return [];
    throw error;
  });
  const isLacking = (path: string) => !isNoise(path) && !local?.carried.includes(path);
  return [
    ...paths.filter(isLacking).map((value): Need => ({ setting: "include", value })),
    ...[...new Set(named)].map((value): Need => ({ setting: "env", value })),
  ];
}

/** Runs in a sandbox, each compared with the one in the checkout. */
class Comparer {
  readonly #runs = new Map<string, Promise<Ran>>();

  constructor(
    private readonly prepared: PreparedRun,
    private readonly backend: Backend,
    private readonly outside: Ran,
    private readonly notify: (text: string) => void,
  ) {}

  async settle(
    verify: string,
    building: string | undefined,
    possible: Need[],
  ): Promise<Pick<Comparison, "verify" | "difference"> & { needs: Need[] }> {
    // A check that builds for itself cannot test an old build, so that is tried before any build output is carried.
    for (const command of building ? [verify, building] : []) {
      if (await this.#agrees(command, [], false)) return { verify: command, needs: [], difference: null };
    }
    const enough = await this.#findEnough(verify, possible);
    if (!enough) {
      // What the output calls missing is needed all the same.
      const { gaps: needs = [] } = await this.#run(verify, []);
      return { verify, needs, difference: differenceOf(this.outside, await this.#run(verify, needs)) };
    }
    const needs = await least(enough, (some) => this.#agrees(verify, some));
    const rest = needs.filter(
      ({ setting, value }) => setting !== "include" || !/(^|\/)(dist|build|lib|out)$/.test(value),
    );
    const usesBuild = building && !(await this.#agrees(verify, rest, false));
    return usesBuild && (await this.#agrees(building, rest, false))
      ? { verify: building, needs: rest, difference: null }
      : { verify, needs, difference: null };
  }

  /** Adds what the output calls missing, and where it names nothing, all that is possible. */
  async #findEnough(command: string, possible: Need[]): Promise<Need[] | undefined> {
    let needs: Need[] = [];
    for (let round = 0; round < MOST_ROUNDS; round++) {
      if (await this.#agrees(command, needs)) return needs;
      const { gaps = [] } = await this.#run(command, needs);
      const isNew = ({ value }: Need) => !needs.some((need) => need.value === value);
      const more = (gaps.some(isNew) && round < MOST_ROUNDS - 2 ? gaps : possible).filter(isNew);
      if (more.length === 0) break;
      needs = [...needs, ...more.map(({ setting, value }) => ({ setting, value }))];
    }
    return undefined;
  }

  async #agrees(command: string, needs: Need[], withBuilds = true): Promise<boolean> {
    return differenceOf(this.outside, await this.#run(command, needs, withBuilds)) === null;
  }

  #run(command: string, needs: Need[], withBuilds = true): Promise<Ran> {
    const { run } = this.prepared;
    const of = (setting: Need["setting"]) => needs.flatMap((need) => (need.setting === setting ? need.value : []));
    const local = run.local && withPaths(run.local, of("include"), of("mounts"), withBuilds);
    const granted = { kind: "run" as const, from: "cordon init", env: of("env"), network: of("network") };
    const grant = [...run.root.grant, granted];
    const key = JSON.stringify([command, local, grant]);
    let ran = this.#runs.get(key);
    if (!ran) {
      const added = needs.length > 0 ? `, with ${firstNames(needs.map(({ value }) => value))}` : "";
      this.notify(`Running \`${oneLine(command)}\` in a sandbox${added}…`);
      const changed = { ...run, local, root: { ...run.root, grant } };
      ran = trialOf({ ...this.prepared, run: changed }, this.backend, process.env, command);
      this.#runs.set(key, ran);
    }
    return ran;
  }
}

function withPaths(local: Local, include: string[], mounts: string[], withBuilds: boolean): Local {
  const carried = local.carried.filter(
    (path) => withBuilds || !local.built?.includes(path) || !local.copied?.includes(path),
  );
  const included = [...(local.included ?? []), ...include];
  return { ...local, carried: [...carried, ...include], included, mounts: [...local.mounts, ...mounts] };
}

/** A part of `items` that is enough, and from which nothing can be dropped. All of them, with `kept`, must be enough. */
async function least<Item>(
  items: Item[],
  isEnough: (some: Item[]) => Promise<boolean>,
  kept: Item[] = [],
): Promise<Item[]> {
  if (items.length === 0 || (await isEnough(kept))) return [];
  if (items.length === 1) return items;
  const [first, second] = [items.slice(0, items.length >> 1), items.slice(items.length >> 1)];
  const ofFirst = await least(first, isEnough, [...kept, ...second]);
  return [...ofFirst, ...(await least(second, isEnough, [...kept, ...ofFirst]))];
}

const firstNames = (names: string[]): string =>
  formatList(
    names.map((name) => oneLine(name, 100)),
    3,
  );

function differenceOf(outside: Ran, inside: Ran): string | null {
  const [there, here] = [parseOutput(outside.output), parseOutput(inside.output)];
  const naming = (names: string[]) => (names.length > 0 ? ` (${firstNames(names)})` : "");
  if (there && here) {
    const { lost, gone, broken, fixed } = compareResults(there, here);
    const changed = [...broken, ...fixed];
    if (lost > 0) return `${plural(lost, "test")} ran in your checkout and not in a sandbox${naming(gone)}.`;
    if (changed.length > 0) return `${plural(changed.length, "test")} ended otherwise in a sandbox${naming(changed)}.`;
  }
  if ((outside.exit === 0) !== (inside.exit === 0))
    return `It exits with ${outside.exit} in your checkout, and with ${inside.exit} in a sandbox.`;
  return there && !here ? "It runs tests in your checkout, and none in a sandbox." : null;
}
