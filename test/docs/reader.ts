// Someone who follows a page: a shell in a small project, where every address leads to a stand-in on loopback.
import { chmodSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { readCommands } from "../../core/policy/shell/commands.js";
import { shellWord } from "../../core/protocol/names.js";
import { CORDON, onTerminal } from "../cli/terminal.js";
import { KEY, play, world } from "../support/world.js";
import type { Scene } from "./scenes.js";

/** Any other program could reach past the test's own folder and servers. */
const PROGRAMS =
  /^(cordon|git|node --test|cd|cat|echo|eval|export|grep|jq|openssl rand|set|unset|sh ~\/|\. ~\/|\$\(cordon)/;
const SERVES = /^cordon (worker|ui)\b/;
/** Commands that wait for a person, with what they show and what is typed. */
const ON_A_TERMINAL: [command: RegExp, shown: RegExp, keys: string][] = [
  [/ --plan\b/, /Approve it\?/, "y\r"],
  [/^cordon shell \S+$/, /\$$/, "exit\r"],
];

function expectKnown(script: string): void {
  const unknown = readCommands(script).commands.filter(({ written }) => !written.some((one) => PROGRAMS.test(one)));
  expect(unknown, "programs to allow in reader.ts, or to list in not-run.ts").toEqual([]);
}

export async function reader({ files, steps, prepare }: Scene) {
  const scripted = (request) => {
    const found = Object.entries(steps).find(([words]) => request.prompt.includes(words));
    if (!found) throw new Error(`The scene has no steps for: ${request.prompt.slice(0, 200)}`);
    return play(found[1], request.step, request);
  };
  const w = await world({ files, env: { CORDON_HOME: undefined }, unscripted: [scripted], thinking: false });
  const site = await w.site();
  const [bin, state] = [join(w.root, "bin"), join(w.root, "shell-state")];
  // Any agent that this machine has installed stays out of reach.
  const programs = { cordon: `exec ${CORDON.map(shellWord).join(" ")} "$@"`, claude: "exit 127", codex: "exit 127" };
  for (const [name, script] of Object.entries(programs)) {
    w.write({ [name]: `#!/bin/sh\n${script}\n` }, bin);
    chmodSync(join(bin, name), 0o755);
  }
  w.write({ [state]: "" }, "/");
  Object.assign(w.env, {
    PATH: `${bin}:${w.env.PATH}`,
    HTTPS_PROXY: site.url,
    NO_PROXY: "127.0.0.1",
    AWS_EC2_METADATA_DISABLED: "true",
    METADATA_SERVER_DETECTION: "none",
  });
  symlinkSync(w.repo, join(w.home, "app"));
  await prepare?.(w);
  let hasRedis = false;
  let hasWorker = false;

  async function local(text: string): Promise<string> {
    const redis = /rediss?:\/\/[^\s"']+/g;
    hasRedis ||= text.search(redis) >= 0;
    const { url } = hasRedis ? await w.redis() : { url: "" };
    return text
      .replace(/https?:\/\/[^\s"'/]+/g, site.url)
      .replace(/(localhost|127\.0\.0\.1):\d+/g, site.host)
      .replace(redis, url)
      .replace(/=\.\.\./g, `=${KEY}`);
  }

  async function save(path: string, text: string): Promise<void> {
    if (path.endsWith(".sh")) expectKnown(text);
    const inHome = path.startsWith("~/");
    w.write({ [path.slice(inHome ? 2 : 0)]: await local(text) }, inHome ? w.home : w.repo);
  }

  async function run(typed: string): Promise<{ code: number | null; output: string }> {
    expectKnown(typed);
    const command = await local(typed);
    // Variables and the folder last from one command to the next.
    const keep = `{ export -p; printf 'cd %q\\n' "$PWD"; } >${state}`;
    const script = `. ${state}; set -ao pipefail; exec 2>&1\n${command}\ncode=$?; ${keep}; exit $code`;
    const [, shown, keys] = ON_A_TERMINAL.find(([pattern]) => pattern.test(command)) ?? [];
    if (shown) {
      const terminal = onTerminal(w, ["bash", "-c", script]);
      await terminal.shows(shown);
      terminal.type(keys);
      const { code, screen } = await terminal.done;
      return { code, output: screen };
    }
    const shell = w.launch("bash", ["-c", `exec </dev/null; ${script}`]);
    if (SERVES.test(command)) {
      hasWorker ||= command.includes("worker");
      return { code: 0, output: await shell.line(/^http|Worker ready/) };
    }
    if (hasRedis && !hasWorker && /cordon (run|batch)/.test(command)) {
      hasWorker = true;
      await w.worker("other");
    }
    const { code, stdout } = await shell.done;
    return { code, output: stdout };
  }

  return { save, run };
}
