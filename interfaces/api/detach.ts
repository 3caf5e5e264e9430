// Hands a run to a background process of its own. There is no daemon: the process ends with the run.

import { spawn } from "node:child_process";
import { UsageError } from "../../core/util/errors.js";
import { packagePath } from "../../core/util/places.js";
import type { ProcessContext } from "../../orchestrator/run/context.js";
import type { Action } from "../../orchestrator/run/steer.js";
import type { BatchOptions, ForkOptions, HostOptions, RunOptions, WorkflowOptions } from "./types.js";

export type HostRequest =
  | { kind: "start"; options: RunOptions | WorkflowOptions }
  | { kind: "batch"; options: BatchOptions }
  | { kind: "fork"; ref: string; text: string; options: ForkOptions }
  | { kind: "steer"; run: string; action: Action; options: HostOptions };

/** `eager`: reply without waiting to learn whether the set-up works. */
export type HostMessage = HostRequest & { eager: boolean };

export type HostReply = { notice: string } | { run: string } | { error: string; usage: boolean };

/** Gives the run's id once the background process has it under way, or rejects as that process did. */
export function detach({ cwd, env, notify }: ProcessContext, request: HostRequest): Promise<string> {
  const child = spawn(process.execPath, [packagePath("dist", "host.js")], {
    cwd: "/",
    env,
    detached: true,
    stdio: ["ignore", "ignore", "ignore", "ipc"],
  });
  // The request may hold a password, so it is not put on the command line.
  child.send({
    ...request,
    options: { ...request.options, cwd, env, detach: false },
    eager: request.options.detach === "now",
  });
  return new Promise((resolve, reject) => {
    let failure: Error | undefined;
    child.on("error", reject);
    // It has cleaned up by the time that it exits.
    child.on("close", (exit, signal) =>
      reject(failure ?? new Error(`The background host ended with ${signal ?? exit}.`)),
    );
    child.on("message", (reply: HostReply) => {
      if ("notice" in reply) return notify(reply.notice);
      if ("error" in reply) {
        failure = reply.usage ? new UsageError(reply.error) : new Error(reply.error);
        return;
      }
      if (child.connected) child.disconnect();
      child.unref();
      resolve(reply.run);
    });
  });
}
