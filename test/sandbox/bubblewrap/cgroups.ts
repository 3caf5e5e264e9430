// .ci/cgroups bundles this and runs it in a virtual machine, once in each kind of unit. Its argument says whether that
// unit is delegated. It uses Node's test runner, since Vitest takes minutes to start under emulation.
import assert from "node:assert/strict";
import { mkdirSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { openBubblewrap } from "../../../sandbox/backends/bubblewrap/backend.js";
import { bubblewrapLimits } from "../../../sandbox/backends/bubblewrap/limits.js";
import { makeFolder } from "../../support/folder.js";

const unit = `/sys/fs/cgroup${readFileSync("/proc/self/cgroup", "utf8").trim().slice("0::".length)}`;
const cgroups = () => readdirSync(unit).filter((name) => name.startsWith("cordon-"));

const root = makeFolder();
const env = { PATH: "/usr/bin", HOME: root, XDG_RUNTIME_DIR: process.env.XDG_RUNTIME_DIR };
const options = { home: join(root, "state"), env };
const checkout = { folder: join(root, "checkout"), exclude: "" };
mkdirSync(checkout.folder);
const backend = await openBubblewrap(options);
after(() => backend.close());

/** A command's output in a new sandbox. */
async function output(resources, command) {
  const plan = { run: "run", task: "task", checkout, files: [], hide: [], prepared: {}, env: {}, resources };
  const sandbox = await backend.open(plan);
  const result = await sandbox.run(command, { timeoutMs: 300_000 }).finally(() => sandbox.close());
  return result.output;
}

if (process.argv[2] === "delegated") {
  test("doctor says that every limit holds for the task, to a second backend too", async () => {
    const second = await openBubblewrap(options);
    await second.close();
    const reports = bubblewrapLimits({ memoryMb: 64, cpus: 0.5, processes: 20 }, second.controllers);
    assert.deepEqual(
      reports.map(({ holds, detail }) => holds && detail),
      ["64 MB for each task", "20 processes and threads for each task", "0.5 cores for each task"],
    );
  });

  test("memory is limited for the sum of the processes, and the sandbox outlives the one that is killed", async () => {
    // The first of a pipeline holds its 40 MB until the pipe is read.
    const hold = "dd if=/dev/zero bs=40M count=1 status=none";
    const second = `head -c 1 >/dev/null; ${hold} of=/dev/null; status=$?; cat >/dev/null; exit $status`;
    const command = `exec 2>/dev/null; ${hold} | { ${second}; }; echo \${PIPESTATUS[*]}; ${hold} of=/dev/null; echo $?`;
    assert.match(await output({ memoryMb: 64 }, command), /^(137 0|0 137)\n0\n$/);
  });

  test("processes are limited", async () => {
    const command = `perl -e 'pipe my $r, my $w; my $n = 0;
      while ($n < 50 and defined(my $child = fork)) { $child or close($w), <$r>, exit; $n++ } print $n'`;
    assert.match(await output({ processes: 20 }, command), /^1\d$/);
  });

  test("processor time is limited", async () => {
    const command = "TIMEFORMAT=%P; time for ((end = SECONDS + 3; SECONDS < end; )); do :; done";
    const percent = Number.parseFloat(await output({ cpus: 0.25 }, command));
    assert.ok(percent < 40, `${percent}%`);
  });

  test("limits beyond what the kernel takes still give a sandbox, and each cgroup goes with its sandbox", async () => {
    const several = Array.from({ length: 6 }, () => output({ cpus: 1e9, processes: 1e9 }, "echo runs"));
    assert.deepEqual(await Promise.all(several), Array(6).fill("runs\n"));
    assert.deepEqual(cgroups(), ["cordon-worker"]);
  });
} else {
  test("no cgroup is made in a unit that is not delegated, though its folder can be written", async () => {
    assert.equal(await output({ memoryMb: 64 }, "ulimit -Hd"), "65536\n");
    assert.deepEqual([backend.controllers, cgroups()], [[], []]);
  });
}
