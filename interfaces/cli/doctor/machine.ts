// What the machine must have. Each check uses the real thing, as a run would.
import { execFile } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import type { Resources } from "../../../core/protocol/config.js";
import { parseAddress } from "../../../core/store/address.js";
import { connectStore } from "../../../core/store/connect.js";
import type { Env } from "../../../core/util/places.js";
import { plural } from "../../../core/util/text.js";
import { findServerProgram, startPrivateServer } from "../../../orchestrator/run/redis/private.js";
import { Bubblewrap } from "../../../sandbox/backends/bubblewrap/backend.js";
import { bubblewrapLimits, type LimitReport } from "../../../sandbox/backends/bubblewrap/limits.js";
import { connectDocker } from "../../../sandbox/backends/docker/client.js";
import { DEFAULT_RESOURCES } from "../../../sandbox/defaults.js";
import type { Backend } from "../../../sandbox/sandbox.js";
import { type Finding, failed, ok, warning } from "./finding.js";

const isOlder = (version: string, than: string) => version.localeCompare(than, "en", { numeric: true }) < 0;

export function checkNode(): Finding {
  const { node } = process.versions;
  return isOlder(node, "20.20")
    ? warning("node", `${node} is older than Cordon supports. Install Node 20.20 or newer.`)
    : ok("node", node);
}

export async function checkGit(): Promise<Finding> {
  const printed = await promisify(execFile)("git", ["--version"]).catch(() => undefined);
  const version = /\d+(\.\d+)+/.exec(printed?.stdout ?? "")?.[0];
  if (!version) return failed("git", "git is not installed. Run `cordon doctor --fix`.");
  return isOlder(version, "2.31")
    ? failed("git", `${version} is too old. Install git 2.31 or newer.`)
    : ok("git", version);
}

export async function checkSharedRedis(address: string): Promise<Finding> {
  const store = await connectStore(address);
  const workers = await store.workers().finally(() => store.close());
  const { shown } = parseAddress(address);
  if (workers > 0) return ok("redis", `${shown}, with ${plural(workers, "worker")}`);
  return warning("redis", `${shown} answers, but no worker is listening. Start one with \`cordon worker\`.`);
}

export async function checkPrivateRedis(env: Env): Promise<Finding> {
  const folder = mkdtempSync(join(tmpdir(), "cordon-doctor-"));
  try {
    const server = await startPrivateServer({ folder, env });
    await connectStore(server.address)
      .then((store) => store.close())
      .finally(() => server.stop());
    return ok("redis", `a private server starts (${findServerProgram(env) ?? "in a container"})`);
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}

export async function describeSandbox(backend: Backend, env: Env, resources: Resources = {}): Promise<Finding[]> {
  const local = backend instanceof Bubblewrap;
  const workspaces = !local
    ? "copies, or as overlays if they are large and the engine allows"
    : backend.layering === "copy"
      ? "copies"
      : "overlays";
  const limits = local ? bubblewrapLimits(resources) : await dockerLimits(env, resources);
  return [
    ok("sandbox", `${backend.name}, with workspaces as ${workspaces}`),
    ...limits.map(({ name, holds, detail }) =>
      holds ? ok(name, `limited to ${detail}`) : warning(name, `not limited: ${detail}`),
    ),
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
