// Makes a fresh clone ready to run, with nothing but Node: programs, then npm packages, then the build.
// Usage: node scripts/set-up.mjs [PROGRAM...] [flags for the build]
import { spawnSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { createInterface } from "node:readline/promises";

const { engines, dependencies, devDependencies } = JSON.parse(readFileSync("package.json", "utf8"));
const buildFlags = process.argv.slice(2).filter((word) => word.startsWith("--"));
const programs = process.argv.slice(2).filter((word) => !word.startsWith("--"));

function refuse(message) {
  console.error(message);
  process.exit(2);
}

function run(program, ...args) {
  // What these print is progress, which belongs on standard error.
  const { status, error } = spawnSync(program, args, { stdio: [0, 2, 2] });
  if (error) refuse(`${program} could not start: ${error.message}`);
  if (status !== 0) process.exit(status ?? 1);
}

async function agreed(question) {
  if (!process.stdin.isTTY || !process.stderr.isTTY) return true;
  const lines = createInterface({ input: process.stdin, output: process.stderr });
  const answer = await lines.question(`${question} [Y/n] `).catch(() => "no");
  lines.close();
  return /^(y|yes|)$/i.test(answer.trim());
}

const oldest = engines.node.replace(">=", "");
if (process.versions.node.localeCompare(oldest, "en", { numeric: true }) < 0)
  refuse(`Cordon needs Node ${oldest} or later, and this is ${process.versions.node}. Install a newer Node.`);

// npm prepares a git URL with a second install, which under --global writes over the first and breaks both.
if (process.env.npm_config_global === "true" && process.env._PACOTE_NO_PREPARE_)
  refuse("npm cannot build a git URL under --global. Clone it, and run `npm link` in the clone.");

// These come first, so that someone who cannot install them learns that before the long download.
// Elsewhere Docker provides both the sandbox and Redis.
if (process.platform === "linux") run("sh", "assets/install-programs.sh", ...programs);

if (Object.keys({ ...dependencies, ...devDependencies }).some((name) => !existsSync(`node_modules/${name}`))) {
  if (!(await agreed("Cordon's npm packages are missing. Install them into node_modules?")))
    refuse("Nothing was installed. To do it yourself: npm ci");
  console.error("Installing the npm packages of package-lock.json.");
  // On Node 20, npm would warn of a package that asks for Node 22 and is tested here without it.
  const flags = ["--no-save", "--include=dev", "--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error"];
  // `npm install --global .` hands its setting down.
  run("npm", "install", "--global=false", "--location=project", ...flags);
}
run(process.execPath, "scripts/build.mjs", ...buildFlags);
