// The private server as a container, for machines that have only Docker. Its name is its state folder's, so the engine
// itself keeps two commands from starting two.
import { createHash, randomBytes } from "node:crypto";
import { connect } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import type Docker from "dockerode";
import { CONFINED, discard } from "../../core/containers.js";
import { connectDocker, dockerEndpoint, engineMessage, ensureImage, statusOf } from "../../core/docker.js";
import { UsageError } from "../../core/errors.js";
import type { Env } from "../../core/places.js";

export const REDIS_IMAGE = "redis:8-alpine";
const PORT = "6379/tcp";
const PASSWORD = "REDISCLI_AUTH";
const START_MS = 120_000;
const IDLE_SECONDS = 10;
const ATTEMPTS = 3;

/** The server, and a watch that stops it once nobody else has been connected for a while, as after a crash. */
const MAIN = `idle=0 seen=0
while sleep 1; do
  set -- $(redis-cli info | grep -E '^(connected_clients|total_connections_received):' | tr -c 0-9 ' ')
  if [ "$1" = 1 ] && [ "$2" = $((seen + 1)) ]; then idle=$((idle + 1)); else idle=0; fi
  seen=\${2:-0}
  [ $idle -lt ${IDLE_SECONDS} ] || redis-cli shutdown
done &
exec redis-server - <<END
requirepass $${PASSWORD}
dir /tmp
save ""
appendonly yes
END`;

export interface RedisContainer {
  /** The URL of the server, if it is running. */
  find(): Promise<string | undefined>;
  /** Joins the server or starts it, and gives its URL once it answers. Throws `UsageError`. */
  start(): Promise<string>;
  /** Whether an earlier server left data. */
  hasData(): Promise<boolean>;
  /** Waits for a server that was told to shut down. `erase` then drops its data, unless a new server has it. */
  gone(options?: { erase?: boolean }): Promise<void>;
}

type Options = { home: string; env: Env; notify?(line: string): void };

export async function redisContainer({ home, env, notify }: Options): Promise<RedisContainer> {
  const { url } = dockerEndpoint(env);
  if (!/^(unix:|npipe:|tcp:\/\/(localhost|127\.0\.0\.1)(:|$))/.test(url)) {
    throw new UsageError(`The Docker engine at ${url} is remote. Install redis-server here, or name one with --redis.`);
  }
  const docker = await connectDocker(env);
  const image = env.CORDON_REDIS_IMAGE || REDIS_IMAGE;
  const name = `cordon-redis-${createHash("sha256").update(home).digest("hex").slice(0, 12)}`;
  const named = docker.getContainer(name);
  /** The one that this command used. A later one may take the name. */
  let used: Docker.Container | undefined;

  async function find(): Promise<string | undefined> {
    for (const deadline = Date.now() + START_MS; Date.now() < deadline; await sleep(20)) {
      const found = await named.inspect().catch(unless(404));
      if (!found?.State.Running) return undefined;
      const port = Number(found.NetworkSettings.Ports[PORT]?.[0]?.HostPort);
      const password = found.Config.Env.find((pair) => pair.startsWith(`${PASSWORD}=`))?.split("=")[1];
      used = docker.getContainer(found.Id);
      if (port && password && (await answers(port, password))) return `redis://:${password}@127.0.0.1:${port}`;
    }
    throw new UsageError(`Redis in the container ${name} does not answer. Install redis-server, or use --redis.`);
  }

  /** The name is taken a moment before the container can be seen, and freed a moment after it no longer can. */
  async function createOrJoin(): Promise<Docker.ContainerInspectInfo> {
    for (const deadline = Date.now() + START_MS; Date.now() < deadline; await sleep(20)) {
      await docker.createContainer(containerOptions(name, image, home)).catch(unless(409));
      const found = await named.inspect().catch(unless(404));
      if (found) return found;
    }
    throw new Error(`the name ${name} stays taken`);
  }

  async function launch(): Promise<void> {
    await ensureImage(docker, image, notify);
    const found = await createOrJoin();
    if (found.State.Running) return;
    const container = docker.getContainer(found.Id);
    if (found.State.Status === "created") await container.start().catch(unless(304));
    else await discard(container);
  }

  return {
    find,
    async start() {
      let why = "it ended at once";
      for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
        await launch().catch((error: unknown) => {
          if (error instanceof UsageError) throw error;
          why = engineMessage(error);
        });
        const url = await find();
        if (url) return url;
      }
      throw new UsageError(
        `Redis did not start from ${image} (${why}). Set CORDON_REDIS_IMAGE to an image with sh, redis-server and redis-cli, or install redis-server.`,
      );
    },
    hasData: async () => (await docker.getVolume(name).inspect().catch(unless(404))) !== undefined,
    async gone({ erase = false } = {}) {
      await used?.wait({ condition: "removed", abortSignal: AbortSignal.timeout(30_000) }).catch(() => {});
      if (erase) await docker.getVolume(name).remove().catch(unless(404, 409));
    },
  };
}

const unless =
  (...statuses: number[]) =>
  (error: unknown): undefined => {
    if (!statuses.includes(statusOf(error) ?? 0)) throw error;
  };

function containerOptions(name: string, image: string, home: string): Docker.ContainerCreateOptions {
  const Labels = { "cordon.role": "redis", "cordon.home": home };
  const VolumeOptions = { NoCopy: false, Labels, DriverConfig: { Name: "local", Options: {} } };
  return {
    name,
    Image: image,
    Entrypoint: ["sh", "-c", MAIN],
    Cmd: [],
    User: "65534:65534",
    WorkingDir: "/",
    Env: [`${PASSWORD}=${randomBytes(24).toString("hex")}`],
    Labels,
    ExposedPorts: { [PORT]: {} },
    HostConfig: {
      ...CONFINED,
      AutoRemove: true,
      ReadonlyRootfs: true,
      // A new volume takes the mode of the folder that it covers, and in every image all may write to this one.
      Mounts: [{ Type: "volume", Source: name, Target: "/tmp", VolumeOptions }],
      PortBindings: { [PORT]: [{ HostIp: "127.0.0.1", HostPort: "" }] },
    },
  };
}

/** The engine's port opens before the server's does, and a server that is reading its data refuses commands. */
function answers(port: number, password: string): Promise<boolean> {
  return new Promise((resolve) => {
    let reply = "";
    const socket = connect(port, "127.0.0.1").setTimeout(2000, () => socket.destroy());
    socket.on("data", (chunk) => (reply += chunk)).on("error", () => {});
    socket.once("close", () => resolve(reply.includes("+PONG")));
    socket.write(`AUTH ${password}\r\nPING\r\nQUIT\r\n`);
  });
}
