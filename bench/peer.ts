// Claude Code, installed outside the project.
import { execFileSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import type { Entrant } from "./fan-out.js";

const VERSION = "2.1.358";
const FOLDER = join(homedir(), ".cache", "cordon-bench", `claude-code-${VERSION}`);
const PROGRAM = join(FOLDER, "node_modules/.bin/claude");

export function installPeer(): void {
  if (existsSync(PROGRAM)) return;
  console.error(`Installing Claude Code ${VERSION} in ${FOLDER}.`);
  const install = ["install", "--silent", "--prefix", FOLDER, `@anthropic-ai/claude-code@${VERSION}`];
  execFileSync("npm", install, { stdio: "inherit" });
}

const SANDBOX = { enabled: true, autoAllowBashIfSandboxed: true, failIfUnavailable: true };

export const peer = ({ sandboxed }: { sandboxed: boolean }): Entrant => ({
  start(world, env) {
    const settings = sandboxed ? ["--settings", JSON.stringify({ sandbox: SANDBOX })] : [];
    const quiet = { SHELL: "/bin/bash", CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1" };
    return world.launch(PROGRAM, ["-p", "--allowedTools=Bash,Agent", ...settings, "@@root"], { ...env, ...quiet });
  },
  delegation: { subagent_type: "general-purpose" },
  ending: () => "Done.",
  result: (world, _outcome, path) => readFileSync(join(world.repo, path), "utf8"),
});
