// The checks of `cordon doctor`. Each uses the real git, Redis or sandbox, as a run would.

import { execFile } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { findRepo } from "../../core/git/repo.js";
import type { Resources } from "../../core/protocol/config.js";
import { resolveModel } from "../../core/protocol/models.js";
import type { Run } from "../../core/protocol/run.js";
import { parseAddress } from "../../core/store/address.js";
import { messageOf } from "../../core/util/errors.js";
import { type Env, stateHome } from "../../core/util/places.js";
import { oneLine, plural } from "../../core/util/text.js";
import { withClaudeSetUp } from "../../orchestrator/config/models.js";
import { connect } from "../../orchestrator/run/redis/connection.js";
import { findServerProgram, startPrivateServer } from "../../orchestrator/run/redis/private.js";
import type { PreparedRun } from "../../orchestrator/run/start/prepare.js";
import { Bubblewrap } from "../../sandbox/backends/bubblewrap/backend.js";
import { bubblewrapLimits, type LimitReport } from "../../sandbox/backends/bubblewrap/limits.js";
import { connectDocker } from "../../sandbox/backends/docker/client.js";
import { openBackend } from "../../sandbox/backends/registry.js";
import { DEFAULT_RESOURCES } from "../../sandbox/defaults.js";
import { describeGaps } from "../../sandbox/environment/gaps.js";
import type { Backend } from "../../sandbox/sandbox.js";
import { keyProblem } from "../../worker/models/endpoint.js";
import { probe } from "../../worker/models/probe.js";
import { Providers } from "../../worker/models/providers.js";
import { tryCommand } from "../../worker/trial.js";
import { defaultRedis } from "./options.js";
import { prepareTrialRun } from "./start.js";
import type { RunOptions } from "./types.js";

/** Yields each finding as it is made. A failure skips only the checks that depend on it. */
export async function* checkSetup({
  live,
  ...options
}: Omit<RunOptions, "prompt"> & { live?: boolean }): AsyncGenerator<Finding> {
  const { env } = process;
  const shared = options.redis ?? defaultRedis(env);
  yield checkNode();
  yield await checkGit();
  yield await (shared ? checkSharedRedis(shared) : checkPrivateRedis(env)).catch((error) => failed("redis", error));

  const prepared = await findRepo(process.cwd(), env).then(
    () => prepareTrialRun(options).catch((error) => failed("repository", error)),
    (error) => warning("repository", messageOf(error)),
  );
  const config = "run" in prepared ? prepared.run.config : undefined;
  const place = { home: stateHome(env), env, image: options.image ?? config?.image };
  // With a shared Redis, the sandbox and the key that count are the workers'.
  const backend = await openBackend(options.sandbox ?? "auto", place).catch((error) =>
    shared ? warning("sandbox", messageOf(error)) : failed("sandbox", error),
  );
  try {
    yield* "open" in backend ? await describeSandbox(backend, env, config?.resources) : [backend];
    if (!("run" in prepared)) return yield prepared;
    yield* describeRepository(prepared);
    if (live) yield* tryModels(prepared.run, env);
    else if (!shared) yield checkKey(prepared.run, env);
    if (!("open" in backend)) return;
    if (prepared.run.root.verify) options.onNotice?.("Trying the verify command in a sandbox…");
    yield await checkVerify(prepared, backend, env, Boolean(shared)).catch((error) => failed("verify", error));
  } finally {
    if ("open" in backend) await backend.close();
  }
}

export interface Finding {
  name: string;
  /** `failed`: runs cannot work until it is fixed. */
  state: "ok" | "warning" | "failed";
  /** What was found, or the cause and the fix. */
  detail: string;
  /** The end of a command's output. */
  output?: string;
}

export const ok = (name: string, detail: string): Finding => ({ name, state: "ok", detail });

export const warning = (name: string, detail: string): Finding => ({ name, state: "warning", detail });

export const failed = (name: string, cause: unknown): Finding => ({ name, state: "failed", detail: messageOf(cause) });

const isOlder = (version: string, than: string) => version.localeCompare(than, "en", { numeric: true }) < 0;

function checkNode(): Finding {
  const { node } = process.versions;
  return isOlder(node, "20.20")
    ? warning("node", `${node} is older than Cordon supports. Install Node 20.20 or newer.`)
    : ok("node", node);
}

async function checkGit(): Promise<Finding> {
  const printed = await promisify(execFile)("git", ["--version"]).catch(() => undefined);
  const version = /\d+(\.\d+)+/.exec(printed?.stdout ?? "")?.[0];
  if (!version) return failed("git", "git is not installed. Run `cordon doctor --fix`.");
  return isOlder(version, "2.31")
    ? failed("git", `${version} is too old. Install git 2.31 or newer.`)
    : ok("git", version);
}

async function checkSharedRedis(address: string): Promise<Finding> {
  const store = await connect(address);
  const workers = await store.workers().finally(() => store.close());
  const { shown } = parseAddress(address);
  if (workers > 0) return ok("redis", `${shown}, with ${plural(workers, "worker")}`);
  return warning("redis", `${shown} answers, but no worker is listening. Start one with \`cordon worker\`.`);
}

async function checkPrivateRedis(env: Env): Promise<Finding> {
  const folder = mkdtempSync(join(tmpdir(), "cordon-doctor-"));
  try {
    const server = await startPrivateServer({ home: folder, folder, env });
    await connect(server.address)
      .then((store) => store.close())
      .finally(() => server.stop());
    return ok("redis", `a private server starts (${findServerProgram(env) ?? "in a container"})`);
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}

async function describeSandbox(backend: Backend, env: Env, resources: Resources = {}): Promise<Finding[]> {
  const local = backend instanceof Bubblewrap;
  const workspaces = !local
    ? "copies, or as overlays if they are large and the engine allows"
    : backend.layering === "copy"
      ? "copies"
      : "overlays";
  const limits = local ? bubblewrapLimits(resources, backend.controllers) : await dockerLimits(env, resources);
  return [
    ok("sandbox", `${backend.name}, with workspaces as ${workspaces}`),
    ...limits.map(({ name, holds, detail }) =>
      holds ? ok(name, `limited to ${detail}`) : warning(name, `not limited: ${detail}`),
    ),
    ok("disk", `limited to ${resources.diskMb ?? DEFAULT_RESOURCES.diskMb} MB for each task, looked at every second`),
  ];
}

async function dockerLimits(env: Env, resources: Resources): Promise<LimitReport[]> {
  const engine = await (await connectDocker(env)).info();
  const {
    memoryMb = DEFAULT_RESOURCES.memoryMb,
    processes = DEFAULT_RESOURCES.processes,
    cpus = engine.NCPU,
  } = resources;
  const limit = (name: LimitReport["name"], holds: unknown, amount: string): LimitReport => ({
    name,
    holds: holds === true,
    detail: holds === true ? `${amount} for each task` : "the engine lacks that cgroup controller",
  });
  return [
    limit("memory", engine.MemoryLimit, `${memoryMb} MB`),
    limit("processes", engine.PidsLimit, `${processes} processes and threads`),
    limit("cpus", engine.CpuCfsQuota, plural(Math.min(cpus, engine.NCPU), "core")),
  ];
}

const describeRepository = ({ repo, run }: PreparedRun): Finding[] => [
  ok("repository", `${repo.top}, with ${plural(run.config.agents.length, "agent")}`),
  ...[...new Set(run.warnings)].map((text) => warning("config", text)),
];

export function checkKey({ root, config }: Run, env: Env): Finding {
  const modelEnv = withClaudeSetUp(env);
  const problem = keyProblem(resolveModel(root.model, config.models, modelEnv), modelEnv);
  return problem ? failed("model", problem) : ok("model", `${root.model} is set up; no request was sent`);
}

/** Spends a few cents on each model that a run could use. Names that mean the same model share one try. */
async function* tryModels({ root, config }: Run, env: Env): AsyncGenerator<Finding> {
  const providers = new Providers(withClaudeSetUp(env));
  const names = [root.model, ...config.agents.flatMap(({ model }) => model ?? []), ...Object.keys(config.models)];
  const tried = new Set<string>();
  for (const name of names) {
    const model = resolveModel(name, config.models, providers.env);
    const identity = JSON.stringify([model.provider, model.id, model.baseUrl, model.keyEnv, model.headers]);
    if (tried.has(identity)) continue;
    tried.add(identity);
    const { state, detail } = await providers.get(model).then(
      (provider) => probe(model, provider),
      (error) => failed(name, error),
    );
    yield { name: "model", state, detail: `${name}: ${detail}` };
  }
}

/** Runs a command as a run's `verify` would run on its starting files. */
export const trialOf = ({ run, blobs }: PreparedRun, backend: Backend, env: Env, command: string) =>
  tryCommand({ run, backend, home: stateHome(env), env, modelEnv: withClaudeSetUp(env), blobs }, command);

/** A failing check may be what the run is meant to fix, so it counts as a failure only if the set-up explains it. */
async function checkVerify(prepared: PreparedRun, backend: Backend, env: Env, remote: boolean): Promise<Finding> {
  const { run } = prepared;
  const { verify } = run.root;
  if (!verify)
    return warning("verify", "None is set, so only the agents' own checks back a run. `cordon init` proposes one.");
  const asRun = remote ? { ...prepared, run: { ...run, local: undefined } } : prepared;
  const { exit, output, gaps = [] } = await trialOf(asRun, backend, env, verify);
  const command = `\`${oneLine(verify)}\``;
  if (exit === 0)
    return ok("verify", `${command} passes in a sandbox${remote ? " that has only what a worker gets" : ""}`);

  const shown = { output: output.trimEnd().split("\n").slice(-15).join("\n").slice(-4000) };
  const failure = (detail: string) => ({ ...failed("verify", `${command} ${detail}`), ...shown });
  if (gaps.length > 0) return failure(`fails (exit ${exit}). ${describeGaps(gaps)}`);
  const here = remote ? await trialOf(prepared, backend, env, verify) : undefined;
  if (here?.exit === 0 || here?.gaps?.length)
    return failure(
      "needs files of this machine, and remote workers get only what git tracks. Make them with `setup` in cordon.yaml: `cordon init --docker --dry-run` proposes one.",
    );
  if (exit === 126 || exit === 127)
    return failure(
      "needs a program that the sandbox lacks. If it is one of the project's dependencies, install them in your checkout. Otherwise put it on your PATH, or provide it with `setup`, `sandbox.mounts` or `image` in cordon.yaml.",
    );
  const advice = "If it passes outside, `cordon init --dry-run --compare` looks for what the sandbox lacks.";
  const detail = `${command} runs in a sandbox, and fails on your files as they are (exit ${exit}). ${advice}`;
  return { ...warning("verify", detail), ...shown };
}
