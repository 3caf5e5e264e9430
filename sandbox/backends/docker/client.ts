// Finds the Docker engine as the `docker` command does, and connects to it.
import { createHash } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import type Docker from "dockerode";
import * as z from "zod";
import { codeOf, messageOf, UsageError } from "../../../core/util/errors.js";
import { type Env, userHome } from "../../../core/util/places.js";
import { oneLine } from "../../../core/util/text.js";

const ANSWER_MS = 30_000;

export interface Endpoint {
  url: string;
  /** Holds `ca.pem`, `cert.pem` and `key.pem`. Absent: no TLS. */
  certificates?: string;
}

const ClientConfig = z.object({ currentContext: z.string().optional() });
const Context = z.object({ Endpoints: z.object({ docker: z.object({ Host: z.string() }) }) });

function readJson<T>(file: string, schema: z.ZodType<T>): T | undefined {
  try {
    return schema.parse(JSON.parse(readFileSync(file, "utf8")));
  } catch {
    return undefined;
  }
}

/** `DOCKER_HOST`, else the current context, else the system's socket. */
export function dockerEndpoint(env: Env): Endpoint {
  const folder = env.DOCKER_CONFIG || join(userHome(env), ".docker");
  if (env.DOCKER_HOST) {
    const url = env.DOCKER_HOST.includes("://") ? env.DOCKER_HOST : `tcp://${env.DOCKER_HOST}`;
    return env.DOCKER_TLS_VERIFY ? { url, certificates: env.DOCKER_CERT_PATH || folder } : { url };
  }
  const name = env.DOCKER_CONTEXT || readJson(join(folder, "config.json"), ClientConfig)?.currentContext || "default";
  if (name === "default") {
    return { url: process.platform === "win32" ? "npipe:////./pipe/docker_engine" : "unix:///var/run/docker.sock" };
  }
  const id = createHash("sha256").update(name).digest("hex");
  const url = readJson(join(folder, "contexts", "meta", id, "meta.json"), Context)?.Endpoints.docker.Host;
  if (!url) throw new UsageError(`There is no Docker context "${name}". Choose one with \`docker context use\`.`);
  const certificates = join(folder, "contexts", "tls", id, "docker");
  return existsSync(certificates) ? { url, certificates } : { url };
}

/** Every field is given, since the client fills absent ones from `process.env`. */
function clientOptions({ url, certificates }: Endpoint, env: Env): Docker.DockerOptions {
  const unset = { host: undefined, ca: undefined, cert: undefined, key: undefined, timeout: undefined };
  const socketPath = /^(?:unix|npipe):\/\/(.+)/.exec(url)?.[1];
  if (socketPath) return { ...unset, protocol: "http", socketPath };

  const { protocol, hostname: host, port, username } = new URL(url);
  if (protocol === "ssh:") {
    const sshOptions = { agent: env.SSH_AUTH_SOCK };
    return { ...unset, protocol: "ssh", host, port: port || 22, username: username || env.USER, sshOptions };
  }
  if (!certificates) return { ...unset, protocol: "http", host, port: port || 2375 };
  const [ca, cert, key] = ["ca", "cert", "key"].map((name) => readFileSync(join(certificates, `${name}.pem`)));
  return { ...unset, protocol: "https", host, port: port || 2376, ca, cert, key };
}

/** A client whose engine has answered. Throws `UsageError`. */
export async function connectDocker(env: Env): Promise<Docker> {
  const endpoint = dockerEndpoint(env);
  try {
    const socket = /^unix:\/\/(.+)/.exec(endpoint.url)?.[1];
    if (socket && !existsSync(socket)) throw new Error("no such socket");
    // Loading the client takes about 160 ms of CPU time, which a run on bubblewrap should not pay.
    const { default: Client } = await import("dockerode");
    const docker = new Client(clientOptions(endpoint, env));
    await callEngine(docker, { method: "GET", path: "/_ping", abortSignal: AbortSignal.timeout(ANSWER_MS) });
    return docker;
  } catch (error) {
    const cure = codeOf(error) === "EACCES" ? "Add your user to the docker group" : "Start Docker, or set DOCKER_HOST";
    throw new UsageError(`No Docker engine answers at ${endpoint.url} (${engineMessage(error)}). ${cure}.`);
  }
}

/** A request that the client has no fitting method for. */
export const callEngine = (docker: Docker, request: Parameters<Docker["modem"]["dial"]>[0]): Promise<unknown> =>
  new Promise((resolve, reject) =>
    docker.modem.dial({ statusCodes: { 200: true }, ...request }, (error, reply) =>
      error ? reject(error) : resolve(reply),
    ),
  );

/** The HTTP status with which the engine refused. */
export const statusOf = (error: unknown): number | undefined =>
  error instanceof Error && "statusCode" in error ? Number(error.statusCode) : undefined;

/** The engine's own message, without the client's guess at what the status means. */
export const engineMessage = (error: unknown): string =>
  oneLine(messageOf(error).replace(/^\(HTTP code \d+\) .*? - /, ""), 300);

const findImage = (docker: Docker, image: string): Promise<Docker.ImageInspectInfo | undefined> =>
  docker
    .getImage(image)
    .inspect()
    .catch((error: unknown) => (statusOf(error) === 404 ? undefined : Promise.reject(error)));

/** The image, pulled first if the engine lacks it. Throws `UsageError`. */
export async function ensureImage(
  docker: Docker,
  image: string,
  notify?: (line: string) => void,
): Promise<Docker.ImageInspectInfo> {
  if (!/^[a-z0-9][\w.:@/-]*$/i.test(image) || image.includes("..")) {
    throw new UsageError(`${JSON.stringify(image)} is not an image name. Write one as in node:24-trixie.`);
  }
  try {
    const present = await findImage(docker, image);
    if (present) return present;
    notify?.(`Pulling the image ${image}, which is needed only once.`);
    const progress = await docker.pull(image);
    const events = await new Promise<{ error?: string }[]>((resolve, reject) =>
      docker.modem.followProgress(progress, (error, all) => (error ? reject(error) : resolve(all))),
    );
    const failure = events.find((event) => event.error);
    if (failure) throw new Error(failure.error);
    return await docker.getImage(image).inspect();
  } catch (error) {
    const why = engineMessage(error);
    throw new UsageError(`Docker could not get ${image} (${why}). Check the name, or run \`docker pull ${image}\`.`);
  }
}
