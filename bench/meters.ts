// What the kernel knows about time and memory.
import { readdirSync, readFileSync } from "node:fs";

const MS_PER_TICK = 10;

/** The time that all cores have spent on any work. Unlike a process's own count, it takes in the kernel's threads. */
export function busyMs(): number {
  const [user = 0, nice = 0, system = 0, , , irq = 0, softIrq = 0] = readFileSync("/proc/stat", "utf8")
    .split(/\s+/, 8)
    .slice(1)
    .map(Number);
  return (user + nice + system + irq + softIrq) * MS_PER_TICK;
}

/** The CPU time of a process, with that of the children that it has waited for. */
export function cpuMsOf(pid: number): number {
  const afterName = readFileSync(`/proc/${pid}/stat`, "utf8").split(") ").at(-1) ?? "";
  const ticks = afterName.split(" ").slice(11, 15);
  return ticks.reduce((sum, count) => sum + Number(count), 0) * MS_PER_TICK;
}

/** The proportional set size of a process and of each below it. */
export function processesFrom(pid: number): { program: string; mb: number }[] {
  try {
    const read = (file: string) => readFileSync(`/proc/${pid}/${file}`, "utf8");
    const mb = Number(/^Pss:\s+(\d+)/m.exec(read("smaps_rollup"))?.[1] ?? 0) / 1024;
    const below = readdirSync(`/proc/${pid}/task`).flatMap(
      (thread) => read(`task/${thread}/children`).match(/\d+/g) ?? [],
    );
    return [{ program: read("comm").trim(), mb }, ...below.map(Number).flatMap(processesFrom)];
  } catch {
    // It ended while it was being weighed.
    return [];
  }
}

export const totalMb = (processes: { mb: number }[]): number => processes.reduce((sum, { mb }) => sum + mb, 0);

export const memoryOf = (pid: number): number => totalMb(processesFrom(pid));
