import { existsSync, readdirSync } from "node:fs";
import { tmpdir } from "node:os";
import { expect, onTestFinished, test, vi } from "vitest";
import { runPrefix, sweep } from "./folder.js";
import { openWorld, type World } from "./stage.js";
import { world } from "./world.js";

const DETACH = `const options = { detached: true, stdio: "ignore" };
  require("node:child_process").spawn("sleep", ["600"], options).unref();`;
const leaveProcess = (where: World) => where.launch(process.execPath, ["-e", DETACH]).done;

/** From here on, this file's worlds belong to a run of their own. */
function asAnotherRun(): void {
  vi.stubEnv("CORDON_TEST_RUN", undefined);
  onTestFinished(() => void vi.unstubAllEnvs());
}

test.runIf(process.platform === "linux")(
  "a world takes its own processes and files with it, and no others",
  async () => {
    const [one, other] = [await world(), await world()];
    await Promise.all([leaveProcess(one), one.redis(), other.redis()]);
    expect(one.processes()).toHaveLength(2);
    one.close();
    expect([one.processes(), existsSync(one.root)]).toEqual([[], false]);
    expect((await other.redis()).cli("ping")).toBe("PONG");
  },
);

test("a sweep removes the worlds of its own run alone", async () => {
  const kept = await world();
  asAnotherRun();
  const abandoned = await world();
  await leaveProcess(abandoned);
  sweep();
  expect([abandoned.processes(), existsSync(abandoned.root), existsSync(kept.root)]).toEqual([[], false, true]);
});

test("a world that cannot be set up leaves nothing", async () => {
  asAnotherRun();
  await expect(openWorld({ files: { a: "", "a/b": "" } })).rejects.toThrow(/EEXIST/);
  expect(readdirSync(tmpdir()).filter((name) => name.startsWith(runPrefix()))).toEqual([]);
});

test("waiting for a program that cannot start fails with the cause", async () => {
  await expect((await world()).launch("./absent", []).line(/ready/)).rejects.toThrow(/ENOENT/);
});
