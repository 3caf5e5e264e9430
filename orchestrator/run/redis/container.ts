// A run's private server as a container, for machines that have only Docker. The container and the volume that holds
// its data are named after the run's folder, so the engine itself keeps two servers off one append-only file.

import { createHash, randomBytes } from "node:crypto";
import { mkdirSync, statSync } from "node:fs";
import { hostname } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import type Docker from "dockerode";
import { Redis } from "ioredis";
import { messageOf, UsageError } from "../../../core/util/errors.js";
import type { Env } from "../../../core/util/places.js";
import {
  connectDocker,
  dockerEndpoint,
  engineMessage,
  ensureImage,
  statusOf,
} from "../../../sandbox/backends/docker/client.js";
import {
  type Engine,
  type RunningContainer,
  removeOrphans,
  startContainer,
} from "../../../sandbox/backends/docker/containers.js";
import { TAKEN } from "./data-lock.js";
import { DISK_FULL, logDamaged, type PrivateServer, ServerLog, type ServerOptions } from "./server.js";

const REDIS_IMAGE = "redis:8-alpine";
const PORT = "6379/tcp";
const FOLDER = "cordon.folder";
const MACHINE = "cordon.machine";
/** How long a container that is going down may keep its name. */
const LEAVING_MS = 6000;

/** The container's script. It exits when the server does or its input closes. Killing Redis is safe: it syncs every write. */
const MAIN = `trap exit TERM
{
  printf '%s\\n' "requirepass $PASSWORD" 'dir /tmp' 'save ""' 'appendonly yes' 'appendfsync always' | redis-server - 2>&1
  kill $$
} &
while read -r _; do :; done`;

/** The log stays in the volume, out of the server's sight. */
const SET_LOG_ASIDE = 'mv /tmp/appendonly* "$(mktemp -d /tmp/damaged-XXXXXX)"';
const BLAMES_LOG = /append.?only|\b(AOF|RDB)\b/i;

/** Throws `UsageError`. */
export async function startRedisContainer(options: ServerOptions, withoutLog = false): Promise<PrivateServer> {
  const { home, folder, env, notify } = options;
  const docker = await localEngine(env);
  const image = env.CORDON_REDIS_IMAGE || REDIS_IMAGE;
  const name = `cordon-redis-${createHash("sha256").update(`${hostname()} ${folder}`).digest("hex").slice(0, 16)}`;
  const password = randomBytes(24).toString("hex");
  const refusal = (why: string) =>
    new UsageError(
      `Redis did not start from ${image} (${why}). Install redis-server, or set CORDON_REDIS_IMAGE to an image that has it and sh.`,
    );

  mkdirSync(folder, { recursive: true, mode: 0o700 });
  await ensureImage(docker, image, notify);
  const script = withoutLog ? `${SET_LOG_ASIDE}\n${MAIN}` : MAIN;
  const held = await holdAlone({ docker, home }, containerOptions({ name, image, folder, password, script })).catch(
    (error: unknown) => {
      throw error instanceof UsageError ? error : refusal(engineMessage(error));
    },
  );
  const log = new ServerLog([held.stdio]);
  const ended = new Promise<string>((resolve) =>
    held.stdio.once("close", () => resolve(log.lastLine || "no reason given")),
  );
  const ready = await Promise.race([log.ready, ended.then(() => false)]);
  const found = ready ? await held.container.inspect().catch(() => undefined) : undefined;
  const port = found?.NetworkSettings.Ports[PORT]?.[0]?.HostPort;
  if (!port) {
    await held.remove();
    const why = await ended;
    if (DISK_FULL.test(why))
      throw new UsageError(`Redis did not start (${why}). Free some space on the engine's disk.`);
    if (withoutLog || !BLAMES_LOG.test(why)) throw refusal(why);
    notify?.(logDamaged(why));
    return startRedisContainer(options, true);
  }

  const address = `redis://:${password}@127.0.0.1:${port}`;
  let stopping: Promise<void> | undefined;
  async function stop(): Promise<void> {
    const empty = await holdsNoRun(address);
    await held.remove();
    await dropVolumes(docker, empty ? name : undefined).catch(() => {});
  }
  return {
    address,
    failed: ended.then((why) =>
      stopping
        ? new Promise(() => {})
        : `Cordon's Redis container stopped (${why}). Its data is in the volume ${name}.`,
    ),
    stop: () => (stopping ??= stop()),
  };
}

/** The server's port is on the loopback of the engine's machine. */
async function localEngine(env: Env): Promise<Docker> {
  const lacking = "Cordon needs redis-server, valkey-server or Docker. Run `cordon doctor --fix`, or pass --redis URL.";
  const { url } = dockerEndpoint(env);
  if (!/^(unix:|npipe:|tcp:\/\/(localhost|127\.0\.0\.1)(:|$))/.test(url)) {
    throw new UsageError(`${lacking} The Docker engine at ${url} will not do, since it is remote.`);
  }
  return connectDocker(env).catch((error: unknown) => {
    throw new UsageError(`${lacking} ${messageOf(error)}`);
  });
}

async function holdAlone(engine: Engine, options: Docker.ContainerCreateOptions): Promise<RunningContainer> {
  for (const deadline = Date.now() + LEAVING_MS; Date.now() < deadline; await sleep(100)) {
    try {
      return await startContainer(engine, options);
    } catch (error) {
      if (statusOf(error) !== 409) throw error;
      await removeOrphans(engine);
    }
  }
  throw new UsageError(TAKEN);
}

function containerOptions(server: Record<"name" | "image" | "folder" | "password" | "script", string>) {
  const Labels = { "cordon.role": "redis", [FOLDER]: server.folder, [MACHINE]: hostname() };
  const VolumeOptions = { NoCopy: false, Labels, DriverConfig: { Name: "local", Options: {} } };
  return {
    name: server.name,
    Image: server.image,
    Entrypoint: ["sh", "-c", server.script],
    Cmd: [],
    User: "65534:65534",
    WorkingDir: "/",
    Env: [`PASSWORD=${server.password}`],
    Labels,
    ExposedPorts: { [PORT]: {} },
    HostConfig: {
      ReadonlyRootfs: true,
      // A new volume takes the mode of the folder that it covers, and in every image all may write to this one.
      Mounts: [{ Type: "volume", Source: server.name, Target: "/tmp", VolumeOptions }],
      PortBindings: { [PORT]: [{ HostIp: "127.0.0.1", HostPort: "" }] },
    },
  } satisfies Docker.ContainerCreateOptions;
}

async function holdsNoRun(address: string): Promise<boolean> {
  const redis = new Redis(address, { retryStrategy: () => null, commandTimeout: 5000 }).on("error", () => {});
  const keys = await redis.keys("cordon:run:*").catch(() => undefined);
  redis.disconnect();
  return keys?.length === 0;
}

/** Drops the volume `emptied`, and those of runs whose folders have been deleted. One that is in use stays. */
async function dropVolumes(docker: Docker, emptied?: string): Promise<void> {
  const { Volumes } = await docker.listVolumes({ filters: { label: [FOLDER, `${MACHINE}=${hostname()}`] } });
  const isDeleted = (folder = "/") => statSync(folder, { throwIfNoEntry: false }) === undefined;
  const orphans = (Volumes ?? []).filter(({ Labels }) => isDeleted(Labels[FOLDER])).map(({ Name }) => Name);
  // `emptied` goes by name, since Podman drops the labels of a volume that a mount creates.
  await Promise.allSettled([...orphans, ...(emptied ? [emptied] : [])].map((name) => docker.getVolume(name).remove()));
}
