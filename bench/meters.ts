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

/** The proportional set size of a process and all below it, in MB. */
export function memoryOf(pid: number): number {
  try {
    const read = (file: string) => readFileSync(`/proc/${pid}/${file}`, "utf8");
    const own = Number(/^Pss:\s+(\d+)/m.exec(read("smaps_rollup"))?.[1] ?? 0) / 1024;
    const below = readdirSync(`/proc/${pid}/task`).flatMap(
      (thread) => read(`task/${thread}/children`).match(/\d+/g) ?? [],
    );
    return below.reduce((sum, child) => sum + memoryOf(Number(child)), own);
  } catch {
    // It ended while it was being weighed.
    return 0;
  }
}
