// What a task's container is: its user, limits, volumes and main process.
import type Docker from "dockerode";
import { DEFAULT_RESOURCES, FIXED_HOME } from "../../defaults.js";
import type { SandboxPlan } from "../../sandbox.js";
import { WAIT_FOR_END } from "./containers.js";
import type { Image } from "./image.js";
import { BIN, TOP, userAndGroup, WARDEN } from "./layout.js";

const MB = 1024 * 1024;
/** The engine refuses less than 6 MB, and the lanes need some. */
const LEAST_MEMORY_MB = 32;

/** It prints a line once the lanes' programs are in place. As process 1, bash also reaps what the task abandons. */
const MAIN = `cp "$BASH" ${BIN}/bash && cp "$(type -P cat)" ${BIN}/cat && chmod 111 ${BIN}/* && echo || exit
${WAIT_FOR_END}`;

/** Official images point these at folders that are read-only here. */
const WRITABLE = { CARGO_HOME: `${FIXED_HOME}/.cargo`, GOPATH: `${FIXED_HOME}/go` };

export interface Engine {
  NCPU: number;
  CpuCfsQuota: boolean;
}

/** An anonymous volume, which is removed with its container. */
export const volume = (target: string, options: Record<string, string> = {}): Docker.MountSettings => ({
  Type: "volume",
  Source: "",
  Target: target,
  VolumeOptions: { NoCopy: true, Labels: {}, DriverConfig: { Name: "local", Options: options } },
});

/** `hold` adds the rest: no capabilities, no new privileges, and removal at the end. */
export function containerOptions(
  { run, task, resources }: Pick<SandboxPlan, "run" | "task" | "resources">,
  image: Image,
  engine: Engine,
  mounts: Docker.MountSettings[],
): Docker.ContainerCreateOptions {
  const { memoryMb = DEFAULT_RESOURCES.memoryMb, processes = DEFAULT_RESOURCES.processes } = resources;
  const memory = Math.round(Math.max(memoryMb, LEAST_MEMORY_MB) * MB);
  const cpus = Math.max(0.01, Math.min(resources.cpus ?? engine.NCPU, engine.NCPU));
  const moved = Object.entries(WRITABLE).filter(([name]) => name in image.env);
  return {
    Image: image.id,
    Entrypoint: ["bash", "-c", MAIN],
    Cmd: [],
    User: userAndGroup(WARDEN),
    WorkingDir: "/",
    // The one name that resolves without a network.
    Hostname: "localhost",
    Env: [["HOME", FIXED_HOME], ...moved].map((pair) => pair.join("=")),
    Labels: { "cordon.role": "task", "cordon.run": run, "cordon.task": task },
    HostConfig: {
      NetworkMode: "none",
      IpcMode: "private",
      ReadonlyRootfs: true,
      // The volume at /tmp takes its mode from the image's.
      Mounts: [volume(TOP), { Type: "volume", Source: "", Target: "/tmp" }, ...mounts],
      Tmpfs: { [BIN]: `exec,size=32m,mode=755,uid=${WARDEN}` },
      ShmSize: 512 * MB,
      Memory: memory,
      MemorySwap: memory,
      PidsLimit: processes,
      ...(engine.CpuCfsQuota && { NanoCpus: Math.round(cpus * 1e9) }),
    },
  };
}
