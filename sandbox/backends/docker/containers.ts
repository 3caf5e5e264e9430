// Containers that cannot outlive their use. Each is tied to this process by its standard input, and removes itself.

import { Duplex, PassThrough, pipeline, type Readable } from "node:stream";
import type Docker from "dockerode";
import { createLock, isHeld, locksIdentity } from "../../../core/util/lock.js";
import { SandboxDied } from "../../sandbox.js";
import { callEngine, engineMessage } from "./client.js";
import { userAndGroup } from "./layout.js";

const OWNER = "cordon.owner";
const HEARTBEAT_MS = 20_000;
/** Longer than any live owner takes between making a container and starting it. */
const UNSTARTED_SECONDS = 3600;

/** Silence ends a main process too, since a remote engine may not notice a lost connection. */
export const SILENCE_SECONDS = 600;
/** A main process for `startContainer` that does nothing else. */
export const WAIT_FOR_END = `while read -r -t ${SILENCE_SECONDS}; do :; done`;

/** No capabilities, no way to gain any, and no log in which secrets could be kept. */
const CONFINED = {
  CapDrop: ["ALL"],
  SecurityOpt: ["no-new-privileges"],
  LogConfig: { Type: "none", Config: {} },
} satisfies Docker.HostConfig;

export interface Engine {
  docker: Docker;
  /** The state folder, which holds a lock for each container that is in use. */
  home: string;
}

/** The label of a container that is in use for as long as this lock is held. */
export const ownerLabel = (home: string, lock: string): Record<string, string> => ({
  [OWNER]: `${lock}@${locksIdentity(home)}`,
});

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
function stdioOf(socket: Duplex): Duplex {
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

/** An anonymous volume, which is removed with its container. */
export const volume = (target: string, options: Record<string, string> = {}): Docker.MountSettings => ({
  Type: "volume",
  Source: "",
  Target: target,
  VolumeOptions: { NoCopy: true, Labels: {}, DriverConfig: { Name: "local", Options: options } },
});

export interface RunningContainer {
  container: Docker.Container;
  /** The main process's standard input and output. It closes when the container ends, and closing it ends the container. */
  stdio: Duplex;
  remove(): Promise<void>;
}

/** Starts a container whose main process is sent an empty line now and then, and must exit at the end of its input. */
export async function startContainer(
  { docker, home }: Engine,
  options: Docker.ContainerCreateOptions,
): Promise<RunningContainer> {
  const lock = await createLock(home);
  let container: Docker.Container | undefined;
  let stdio: Duplex | undefined;
  const remove = async () => {
    if (container) await removeContainer(container);
    stdio?.destroy();
    lock.release();
  };
  try {
    container = await docker.createContainer({
      ...options,
      OpenStdin: true,
      StdinOnce: true,
      AttachStdin: true,
      Healthcheck: { Test: ["NONE"] },
      Labels: { ...options.Labels, ...ownerLabel(home, lock.id) },
      HostConfig: { ...options.HostConfig, ...CONFINED, AutoRemove: true },
    });
    // The client's own `attach` sends its options as a body, which would become the first input.
    const path = `/containers/${container.id}/attach?stream=1&stdin=1&stdout=1&`;
    const socket = await callEngine(docker, { method: "POST", path, hijack: true, file: Buffer.alloc(0) });
    stdio = stdioOf(socket as Duplex).on("error", () => {});
    const heartbeat = setInterval(() => stdio?.write("\n"), HEARTBEAT_MS).unref();
    stdio.once("close", () => clearInterval(heartbeat));
    await container.start();
    return { container, stdio, remove };
  } catch (error) {
    await remove();
    throw error;
  }
}

/** Removes a container and its volumes. One that is already being removed is waited for. */
async function removeContainer(container: Docker.Container): Promise<void> {
  await container
    .remove({ force: true, v: true })
    .catch(() => container.wait({ condition: "removed", abortSignal: AbortSignal.timeout(60_000) }))
    .catch(() => {});
}

/** Whether a container's owner is gone. One that runs for another machine or state folder is left to end by itself. */
function isOrphan({ Labels, State, Created }: Docker.ContainerInfo, home: string): boolean {
  const [, lock = "", locks] = /^([^@]+)@(.*)$/.exec(Labels[OWNER] ?? "") ?? [];
  if (locks === undefined) return false;
  if (locks === locksIdentity(home)) return !isHeld(home, lock);
  return ["created", "exited", "dead"].includes(State) && Date.now() / 1000 - Created > UNSTARTED_SECONDS;
}

/** Removes what a killed process or a restarted engine left behind, and says how many there were. */
export async function removeOrphans({ docker, home }: Engine): Promise<number> {
  const owned = await docker.listContainers({ all: true, filters: { label: [OWNER] } });
  const orphans = owned.filter((container) => isOrphan(container, home));
  await Promise.all(orphans.map(({ Id }) => removeContainer(docker.getContainer(Id))));
  return orphans.length;
}

/** Starts a program in a running container and gives its standard input and output. Too slow to do per command. */
export async function execIn(container: Docker.Container, argv: string[], user: number): Promise<Duplex> {
  try {
    const exec = await container.exec({ Cmd: argv, User: userAndGroup(user), AttachStdin: true, AttachStdout: true });
    return stdioOf(await exec.start({ hijack: true, stdin: true }));
  } catch (error) {
    throw new SandboxDied(`The sandbox's container cannot be entered (${engineMessage(error)}).`);
  }
}
