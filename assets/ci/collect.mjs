// The action's last step, which runs however the run ended: it writes the reports, the archive and the outputs.
import { execFileSync } from "node:child_process";
import { appendFileSync, existsSync, mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const { CORDON_HOME: home, GITHUB_OUTPUT } = process.env;
const cordon = fileURLToPath(new URL("../../dist/cordon.js", import.meta.url));
const outputs = { status: "error", tasks: 0, completed: 0, failed: 0, skipped: 0, usd: 0 };

function collect(runs, run) {
  const results = join(home, "results");
  mkdirSync(results, { recursive: true });
  // A host file holds the address of Redis, password included.
  execFileSync("tar", ["-czf", join(results, "archive.tar.gz"), "--exclude=host-*.json", "-C", runs, run]);
  Object.assign(outputs, { run, results });

  const files = ["--junit", join(results, "junit.xml"), "--markdown", join(results, "report.md")];
  const json = execFileSync(process.execPath, [cordon, "show", run, "--json", ...files], { maxBuffer: 2 ** 29 });
  writeFileSync(join(results, "report.json"), json);
  const { status, branch, usage, tasks } = JSON.parse(json);
  const own = tasks.filter(({ parent, reviewer }) => parent === run && !reviewer);
  const [completed, skipped] = ["completed", "skipped"].map((one) => own.filter((task) => task.status === one).length);
  const counts = { tasks: own.length, completed, failed: own.length - completed - skipped, skipped };
  Object.assign(outputs, { status, branch: branch ?? "", usd: usage.usd.toFixed(4), ...counts });
}

try {
  const runs = home && join(home, "runs");
  const run = existsSync(runs) && readdirSync(runs).find((id) => existsSync(join(runs, id, "run.json")));
  if (run) collect(runs, run);
} finally {
  for (const [name, value] of Object.entries(outputs)) appendFileSync(GITHUB_OUTPUT, `${name}=${value}\n`);
}
