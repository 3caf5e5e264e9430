import { mkdirSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { type Env, stateHome, userHome } from "../../../core/util/places.js";
import { startModelServer } from "./model-server.js";
import { demoScript } from "./script.js";

/**
 * Starts the scripted model and gives an environment that leads only there. It has no key of the user's and an empty
 * home, since their own config could name a real model.
 */
export async function scriptedEnvironment(emptyHome: string, pauseMs: number): Promise<Env> {
  const script = demoScript();
  const { url } = await startModelServer((request) => sleep(pauseMs, script(request)));
  const { env } = process;
  mkdirSync(emptyHome);
  return {
    DOCKER_CONFIG: join(userHome(env), ".docker"),
    ...Object.fromEntries(Object.entries(env).filter(([name]) => /^(DOCKER_\w+|XDG_RUNTIME_DIR|TMPDIR)$/.test(name))),
    PATH: [dirname(process.execPath), env.PATH].join(delimiter),
    HOME: emptyHome,
    CORDON_HOME: stateHome(env),
    ANTHROPIC_API_KEY: "made-up-key-for-the-demo",
    ANTHROPIC_BASE_URL: url,
  };
}
