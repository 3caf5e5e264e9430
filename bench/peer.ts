// Other agents' commands, installed outside the project, and Claude Code as an entrant.
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { packagePath } from "../core/util/places.js";
import type { Entrant } from "./fan-out.js";

const FOLDER = join(homedir(), ".cache", "cordon-bench", "peers");
export const PEERS_BIN = join(FOLDER, "node_modules/.bin");
const PROGRAM = join(PEERS_BIN, "claude");

export function installPeers(): void {
  const packages = readFileSync(packagePath("test/engines/packages.txt"), "utf8").trim().split("\n");
  console.error(`Installing ${packages.join(", ")} in ${FOLDER}.`);
  execFileSync("npm", ["install", "--silent", "--prefix", FOLDER, ...packages], { stdio: "inherit" });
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
