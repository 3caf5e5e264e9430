// Chooses a backend. There is no way to run without one.
import { UsageError } from "../../core/util/errors.js";
import type { Backend, BackendName, BackendOptions } from "../sandbox.js";
import { openBubblewrap } from "./bubblewrap/backend.js";
import { openDocker } from "./docker/backend.js";

/** Only Docker waits for the image, which may come from config that is still being read. */
export type OpenBackendOptions = Omit<BackendOptions, "image"> & { image?: string | Promise<string | undefined> };

const OPENERS: Record<BackendName, (options: OpenBackendOptions) => Promise<Backend>> = {
  bubblewrap: ({ home, env }) => openBubblewrap({ home, env }),
  docker: async (options) => openDocker({ ...options, image: await options.image }),
};

/** `auto` takes bubblewrap where it works, else Docker. Throws a `UsageError` that says what to fix if none can start. */
export async function openBackend(choice: "auto" | BackendName, options: OpenBackendOptions): Promise<Backend> {
  if (choice !== "auto") return OPENERS[choice](options);
  const reasons: string[] = [];
  for (const name of process.platform === "linux" ? (["bubblewrap", "docker"] as const) : (["docker"] as const)) {
    try {
      return await OPENERS[name](options);
    } catch (error) {
      if (!(error instanceof UsageError)) throw error;
      reasons.push(error.message);
    }
  }
  throw new UsageError(`No sandbox can start. ${reasons.join(" Or: ")}`);
}
