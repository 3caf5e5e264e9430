// A disk that is really full: the state folder is a small tmpfs in a mount namespace of the test's own.
import { spawnSync } from "node:child_process";
import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { packagePath } from "../../core/util/places.js";
import { agent, bash, world } from "../support/world.js";
import { done, fleet, held, log, stepsOf } from "./fleet.js";

const NAMESPACE = ["--user", "--map-root-user", "--mount"];
const possible = spawnSync("unshare", [...NAMESPACE, "true"]).status === 0;
if (!possible) process.stderr.write("Skipped, as `unshare` cannot make a mount namespace here: a full disk.\n");

async function smallDisk(w) {
  const folder = join(w.root, "small");
  mkdirSync(folder);
  const mount = 'mount -t tmpfs -o size=16m tmpfs "$0" && echo mounted && exec cat';
  const keeper = w.launch("unshare", [...NAMESPACE, "sh", "-c", mount, folder]);
  await keeper.line(/mounted/);
  const { pid } = keeper.child;
  const ballast = `/proc/${pid}/root${folder}/ballast`;
  const enter = [`--target=${pid}`, "--user", "--mount", "--preserve-credentials", `--wd=/proc/${pid}/root${w.repo}`];
  const command = [process.execPath, packagePath("dist", "cordon.js")];
  return {
    start: (...args) => w.launch("nsenter", [...enter, ...command, ...args], { CORDON_HOME: join(folder, "state") }),
    fill: () => expect(() => writeFileSync(ballast, Buffer.alloc(32 << 20))).toThrow("ENOSPC"),
    free: () => rmSync(ballast),
  };
}

function counting() {
  const second = held(bash("echo 2 >> log.txt; seq 20000 > long.txt"));
  return {
    release: second.release,
    scripts: { root: [agent("kid"), done], kid: [log(1), second.entry, log(3), done] },
  };
}

async function expectToStopAndResume(w, run, disk, resume) {
  const { code, json } = await run.done;
  expect([code, json.reason]).toEqual([1, expect.stringMatching(/disk.*is full.*resume/)]);
  expect(run.stderr).not.toMatch(/^\s+at /m);

  disk.free();
  const resumed = (await resume().done).json;
  expect(resumed.tasks.map(({ status }) => status)).toEqual(["completed", "completed"]);
  expect(w.landed(resumed, "log.txt")).toBe("1\n2\n3\n");
  expect(w.landed(resumed, "long.txt").split("\n")).toHaveLength(20_001);
}

test.runIf(possible)("a local run on a full disk says so, and resumes once there is room", async () => {
  const { scripts, release } = counting();
  const w = await world({ scripts });
  const disk = await smallDisk(w);
  const run = disk.start("run", "@@root", "--json");
  await w.model.reached("kid", 1);
  disk.fill();
  release();
  await expectToStopAndResume(w, run, disk, () => disk.start("resume", "last", "--json"));
});

test.runIf(possible)("so does one whose archive cannot grow, while its fleet works on", async () => {
  const { scripts, release } = counting();
  const { w, url, worker, expectNoKeys } = await fleet({ scripts });
  const disk = await smallDisk(w);
  const run = disk.start("run", "@@root", "--json", "--redis", url);
  await worker();
  await w.model.reached("kid", 1);
  disk.fill();
  release();
  await expectToStopAndResume(w, run, disk, () => disk.start("resume", "last", "--json"));
  expect(stepsOf(w, "kid")).toEqual([0, 1, 2, 3]);
  await expectNoKeys();
});

test.runIf(possible)("a new run on a full disk is refused in one line", async () => {
  const w = await world();
  const disk = await smallDisk(w);
  disk.fill();
  const { code, stderr } = await disk.start("run", "@@root").done;
  expect([code, stderr, w.model.requests]).toEqual([2, expect.stringMatching(/^.*is full.*\n$/), []]);
});
