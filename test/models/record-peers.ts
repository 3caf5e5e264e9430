// Records what the real Claude Code and Codex send to the strict scripted model, in test/fixtures/peers.json.
// It fails if the model refuses either, which would mean that it is stricter than the service. See docs/models.md.
import { execFile, execFileSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { networkInterfaces, tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { bash, call, KEY, startModel } from "../support/model.js";
import { CLAUDE_MODEL, CLAUDE_SET_UPS, shapeOf } from "./shapes.js";

const [claude, codex] = process.argv.slice(2);
if (!codex) throw new Error("Give the paths of the claude and codex programs.");
if (Object.keys(networkInterfaces()).join() !== "lo") throw new Error("Run this in a network that has only loopback.");

/** The shape of a program's second request, which holds a reply and a tool's result. */
async function record(step, launch: (url: string, home: string) => [string, string[], object]) {
  const home = mkdtempSync(join(tmpdir(), "cordon-peer-"));
  const model = await startModel({ job: [step, "Done."] }, { unscripted: [step, "Done."] });
  try {
    const [program, args, variables] = launch(model.url, home);
    const env = { HOME: home, PATH: "/usr/bin:/bin", ...variables };
    const running = promisify(execFile)(program, args, { cwd: home, env, timeout: 60_000 });
    running.child.stdin.end();
    await running.finally(() => {
      if (model.violations.length > 0) throw new Error(`The scripted model refused ${program}: ${model.violations}`);
    });
    const version = execFileSync(program, ["--version"], { env, stdio: "pipe" }).toString().trim();
    return { program: version, ...shapeOf(model.requests.find((request) => request.step === 1)) };
  } finally {
    model.close();
    rmSync(home, { recursive: true, force: true });
  }
}

const QUIET = {
  CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
  ENABLE_TOOL_SEARCH: "false",
  AWS_EC2_METADATA_DISABLED: "true",
  METADATA_SERVER_DETECTION: "none",
};
const shapes = {};
for (const route of Object.keys(CLAUDE_SET_UPS("", ""))) {
  const args = ["-p", "@@job", "--model", CLAUDE_MODEL, "--allowedTools", "Bash"];
  shapes[route] = await record(bash("echo hi"), (url) => [
    claude,
    args,
    { ...QUIET, ...CLAUDE_SET_UPS(url, KEY)[route] },
  ]);
}
shapes["openai-responses"] = await record(["Looking.", call("exec_command", { cmd: "echo hi" })], (url, home) => {
  const settings = `model = "scripted"
model_provider = "scripted"
model_reasoning_effort = "low"
check_for_update_on_startup = false
web_search = "disabled"
chatgpt_base_url = "${url}/chatgpt/"
analytics = { enabled = false }
features = { plugins = false, apps = false }
model_providers.scripted = { name = "scripted", base_url = "${url}/v1", wire_api = "responses", env_key = "KEY" }
`;
  writeFileSync(join(home, "config.toml"), settings);
  return [codex, ["exec", "--skip-git-repo-check", "@@job"], { CODEX_HOME: home, KEY }];
});
writeFileSync("test/fixtures/peers.json", `${JSON.stringify(shapes, null, 2)}\n`);
