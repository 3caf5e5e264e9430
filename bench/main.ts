// npm run bench -- [ROW...] [--laps N]. docs/performance.md says what each row measures.
import { spawnSync } from "node:child_process";
import { cpus, totalmem } from "node:os";
import { parseArgs } from "node:util";
import { packagePath } from "../core/util/places.js";
import { runPrefix, sweep } from "../test/support/folder.js";
import { printFigures, type Row } from "./figures.js";
import { installPeers } from "./peer.js";
import { batch } from "./rows/batch.js";
import { children } from "./rows/children.js";
import { distance } from "./rows/distance.js";
import { docker } from "./rows/docker.js";
import { engines } from "./rows/engines.js";
import { files } from "./rows/files.js";
import { fleet } from "./rows/fleet.js";
import { large } from "./rows/large.js";
import { overlap } from "./rows/overlap.js";
import { pace } from "./rows/pace.js";
import { proof } from "./rows/proof.js";
import { race } from "./rows/race.js";
import { removal } from "./rows/removal.js";
import { steps } from "./rows/steps.js";
import { takeover } from "./rows/takeover.js";
import { workflow } from "./rows/workflow.js";

const ROWS: Record<string, Row> = {
  race,
  pace,
  overlap,
  files,
  children,
  steps,
  proof,
  workflow,
  large,
  batch,
  fleet,
  takeover,
  distance,
  removal,
  engines,
  docker,
};

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { laps: { type: "string", default: "5" }, inside: { type: "boolean" } },
});
const laps = Number(values.laps);
const names = positionals.length > 0 ? positionals : Object.keys(ROWS);
if (!names.every((name) => Object.hasOwn(ROWS, name)) || !Number.isInteger(laps) || laps < 1) {
  console.error(`Usage: npm run bench -- [${Object.keys(ROWS).join("] [")}] [--laps N]`);
  process.exit(2);
}

if (values.inside) {
  runPrefix();
  process.once("exit", sweep).once("SIGINT", () => process.exit(130));
  for (const name of names) if (!printFigures(name, (await ROWS[name]?.(laps)) ?? [])) process.exitCode = 1;
  // The sweep ends what the worlds still hold.
  process.exit();
} else {
  if (names.includes("race") || names.includes("engines")) installPeers();
  const machine = `${cpus().length} cores of ${cpus()[0]?.model}, ${Math.round(totalmem() / 2 ** 30)} GiB`;
  console.log(`${machine}, Node ${process.versions.node}, ${laps} laps`);
  for (const name of names) if (!isolated(name)) process.exitCode = 1;
}

/** Runs a row with none of the caller's variables, in a network namespace that has only loopback. */
function isolated(name: string): boolean {
  const asRoot = process.getuid?.() === 0 ? [] : ["--map-root-user"];
  const [program = "", ...args] =
    name === "docker"
      ? [packagePath("scripts/with-docker"), "sh", "-c", 'scripts/test-images >/dev/null && exec "$@"']
      : ["unshare", ...asRoot, "--net", "sh", "-c", 'ip link set lo up && exec "$@"'];
  const row = [process.execPath, packagePath("bench/.built/main.js"), name, "--inside", `--laps=${laps}`];
  const { PATH, HOME, TMPDIR, CORDON_TEST_ENGINE } = process.env;
  const env = { PATH: `${PATH}:/usr/sbin:/sbin`, HOME, TMPDIR, CORDON_TEST_ENGINE };
  const { status, error } = spawnSync(program, [...args, "sh", ...row], { cwd: packagePath(), env, stdio: "inherit" });
  if (error) console.error(`The benchmarks need Linux, with util-linux and iproute2: ${error.message}`);
  return status === 0;
}
