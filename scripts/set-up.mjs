// Makes a fresh clone ready to run: npm packages, the programs named as arguments, and the build. It needs only Node.
import { spawnSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { createInterface } from "node:readline/promises";

const readJson = (file) => JSON.parse(readFileSync(file, "utf8"));
const { engines, dependencies, devDependencies } = readJson("package.json");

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

function lacksPackages() {
  const { packages } = readJson("package-lock.json");
  return Object.keys({ ...dependencies, ...devDependencies }).some((name) => {
    const manifest = `node_modules/${name}/package.json`;
    return !existsSync(manifest) || readJson(manifest).version !== packages[`node_modules/${name}`]?.version;
  });
}

const oldest = engines.node.replace(">=", "");
if (process.versions.node.localeCompare(oldest, "en", { numeric: true }) < 0)
  refuse(`Cordon needs Node ${oldest} or later, and this is ${process.versions.node}. Install a newer Node.`);

if (lacksPackages()) {
  if (!(await agreed("Cordon's npm packages are missing. Install them into node_modules?")))
    refuse("Nothing was installed. To do it yourself: npm ci");
  console.error("Installing the npm packages of package-lock.json.");
  const flags = ["--no-save", "--include=dev", "--ignore-scripts", "--no-audit", "--no-fund"];
  run(process.execPath, process.env.npm_execpath, "install", ...flags);
}
// Elsewhere Docker provides both the sandbox and Redis.
if (process.platform === "linux") run("sh", "assets/install-programs.sh", ...process.argv.slice(2));
run(process.execPath, "scripts/build.mjs");
