// Containers that cannot outlive their use. Each is tied to this process by its standard input, and removes itself.

import { readFileSync, readlinkSync } from "node:fs";
import { hostname } from "node:os";
import { Duplex, PassThrough, pipeline, type Readable } from "node:stream";
import type Docker from "dockerode";
import { isRunning } from "../../../core/util/programs.js";
import { callEngine } from "./client.js";

const OWNER = "cordon.owner";
const HEARTBEAT_MS = 20_000;
/** Longer than any live owner takes between making a container and starting it. */
const UNSTARTED_SECONDS = 3600;

/** Bash for a held container's main process. Silence ends it too, since a remote engine may never see a line drop. */
export const WAIT_FOR_END = "while read -r -t 600; do :; done";

/** No capabilities, no way to gain any, and no log for secrets to settle in. */
const CONFINED = {
  CapDrop: ["ALL"],
  SecurityOpt: ["no-new-privileges"],
  LogConfig: { Type: "none", Config: {} },
} satisfies Docker.HostConfig;

/** Names the space in which our process id means something. Two containers with one host name differ in it. */
function processSpace(): string {
  try {
    return `${readFileSync("/proc/sys/kernel/random/boot_id", "utf8").trim()}-${readlinkSync("/proc/self/ns/pid")}`;
  } catch {
    return hostname();
  }
}

export const ownerLabel = (pid = process.pid): Record<string, string> => ({ [OWNER]: `${pid}@${processSpace()}` });

/** The standard output in an attached stream, whose frames are a type, three zeros, a length and that many bytes. */
async function* unframe(socket: Readable): AsyncGenerator<Buffer> {
  let header = Buffer.alloc(0);
  let left = 0;
  let wanted = false;
  for await (let chunk of socket as AsyncIterable<Buffer>) {
    while (chunk.length > 0) {
      const part = chunk.subarray(0, left || 8 - header.length);
      chunk = chunk.subarray(part.length);
      if (left > 0) {
        left -= part.length;
        if (wanted) yield part;
        continue;
      }
      header = Buffer.concat([header, part]);
      if (header.length === 8) [wanted, left, header] = [header[0] === 1, header.readUInt32BE(4), Buffer.alloc(0)];
    }
  }
}

/** Standard input and output over a socket that the engine has handed over. */
export function stdioOf(socket: Duplex): Duplex {
  const output = new PassThrough();
  const stdio = new Duplex({
    read: () => output.resume(),
    write: (chunk, _encoding, done) => socket.write(chunk, () => done()),
    final: (done) => socket.end(() => done()),
    destroy(error, done) {
      socket.destroy();
      done(error);
    },
  });
  output.on("data", (chunk) => stdio.push(chunk) || output.pause());
  // A broken connection reads as the end of the output, as when a program dies.
  output.once("close", () => stdio.push(null));
  stdio.once("end", () => stdio.destroy());
  pipeline(unframe(socket), output, () => {});
  return stdio;
}

export interface RunningContainer {
  container: Docker.Container;
  /** The main process's standard output. It closes when the container ends. */
  output: Readable;
  remove(): Promise<void>;
}

/** Starts a container whose main process is sent an empty line now and then, and must exit at the end of its input. */
export async function startContainer(
  docker: Docker,
  options: Docker.ContainerCreateOptions,
): Promise<RunningContainer> {
  const container = await docker.createContainer({
    ...options,
    OpenStdin: true,
    StdinOnce: true,
    AttachStdin: true,
    Healthcheck: { Test: ["NONE"] },
    Labels: { ...options.Labels, ...ownerLabel() },
    HostConfig: { ...options.HostConfig, ...CONFINED, AutoRemove: true },
  });
  let stdio: Duplex | undefined;
  const remove = async () => {
    await discard(container);
    stdio?.destroy();
  };
  try {
    // The client's own `attach` sends its options as a body, which would become the first input.
    const path = `/containers/${container.id}/attach?stream=1&stdin=1&stdout=1&`;
    const socket = await callEngine(docker, { method: "POST", path, hijack: true, file: Buffer.alloc(0) });
    stdio = stdioOf(socket as Duplex).on("error", () => {});
    const heartbeat = setInterval(() => stdio?.write("\n"), HEARTBEAT_MS).unref();
    stdio.once("close", () => clearInterval(heartbeat));
    await container.start();
    return { container, output: stdio, remove };
  } catch (error) {
    await remove();
    throw error;
  }
}

/** Removes a container and its volumes. One that is already on its way out is waited for. */
async function discard(container: Docker.Container): Promise<void> {
  await container
    .remove({ force: true, v: true })
    .catch(() => container.wait({ condition: "removed", abortSignal: AbortSignal.timeout(60_000) }))
    .catch(() => {});
}

/** Whether nobody can still want a container. One that runs for another machine is left to end by itself. */
function isOrphan({ Labels, State, Created }: Pick<Docker.ContainerInfo, "Labels" | "State" | "Created">) {
  const [, pid, space] = /^(\d+)@(.*)$/.exec(Labels[OWNER] ?? "") ?? [];
  if (space === undefined) return false;
  if (space === processSpace()) return !isRunning(Number(pid));
  return ["created", "exited", "dead"].includes(State) && Date.now() / 1000 - Created > UNSTARTED_SECONDS;
}

/** Removes what a killed process or a restarted engine left behind, and says how many there were. */
export async function removeOrphans(docker: Docker): Promise<number> {
  const orphans = (await docker.listContainers({ all: true, filters: { label: [OWNER] } })).filter(isOrphan);
  await Promise.all(orphans.map(({ Id }) => discard(docker.getContainer(Id))));
  return orphans.length;
}
