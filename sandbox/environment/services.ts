// Starts the project's `services` in a sandbox. They end with it.

import { setTimeout as sleep } from "node:timers/promises";
import type { Service } from "../../core/protocol/config.js";
import { oneLine, plain, plural } from "../../core/util/text.js";
import { type CommandResult, OUTPUT_FOLDER, type Sandbox, SetupFailed } from "../sandbox.js";

const PROBE_INTERVAL_MS = 100;
const TAIL_CHARACTERS = 4000;

interface ServiceOptions {
  mask(text: string): string;
  signal?: AbortSignal;
}

/** Each is ready before the next starts, so one may depend on those above it. Throws `SetupFailed`. */
export async function startServices(sandbox: Sandbox, services: Service[] = [], options: ServiceOptions) {
  for (const service of services) await startService(sandbox, service, options);
}

async function startService(sandbox: Sandbox, service: Service, { mask, signal }: ServiceOptions): Promise<void> {
  const { name, run, ready, timeoutSeconds } = service;
  const deadline = Date.now() + timeoutSeconds * 1000;
  const started = await sandbox.start(run, { log: `${OUTPUT_FOLDER}/service-${name}.log`, signal });
  let ended: CommandResult | undefined;
  if ("group" in started) {
    started.ended.then(
      (result) => (ended = result),
      // The sandbox has died, which the next probe reports.
      () => {},
    );
  } else ended = started;

  const tail = (text: string) => mask(plain(text)).slice(-TAIL_CHARACTERS).trim() || "(nothing)";
  const failure = (what: string) => {
    const log = tail("group" in started ? started.output() : started.output);
    return new SetupFailed(`The service ${name} ${what}. Fix services.${name} in cordon.yaml. Its log:\n${log}`);
  };
  let answer = "";
  while (Date.now() < deadline) {
    const probe = await sandbox.run(ready, { timeoutMs: deadline - Date.now(), signal });
    // A command that exits 0 may have left a daemon behind.
    if (ended?.exit) throw failure(`exited ${ended.exit} before it was ready`);
    if (probe.exit === 0) return;
    answer = probe.output || answer;
    await sleep(PROBE_INTERVAL_MS, undefined, { signal });
  }
  const probed = `\`${oneLine(ready)}\` printed ${oneLine(tail(answer), 300)}`;
  throw failure(`was not ready after ${plural(timeoutSeconds, "second")}: ${probed}`);
}
