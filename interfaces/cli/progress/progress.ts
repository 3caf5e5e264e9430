import type { Progress, RunHandle } from "../../api/types.js";
import { isTerminal } from "../views/style.js";
import { plainProgress } from "./plain.js";

/** Shows a run on standard error as it goes. */
export interface ProgressView {
  update(progress: Progress): void;
  close(): void;
}

export const progressView = async (run: RunHandle): Promise<ProgressView> =>
  isTerminal(process.stderr) ? new (await import("./live.js")).LiveProgress(run) : plainProgress(run);
