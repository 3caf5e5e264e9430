import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, mkdirSync, readdirSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { createLock, isHeld, lockFolder } from "../../core/util/lock.js";
import { makeFolder, removeFolder } from "../support/folder.js";

function longFolder() {
  const top = makeFolder();
  onTestFinished(() => removeFolder(top));
  const folder = join(top, `it's ${"long ".repeat(40)}`);
  mkdirSync(folder);
  return folder;
}

/** Leaves the lock to another process, and returns that process. */
function handOver(lock) {
  const holder = spawn("sleep", ["600"], { stdio: ["ignore", "ignore", "ignore", lock.descriptor] });
  onTestFinished(() => void holder.kill("SIGKILL"));
  closeSync(lock.descriptor);
  return holder;
}

async function kill(holder) {
  holder.kill("SIGKILL");
  await once(holder, "exit");
}

test("one of many contenders locks a folder, until it lets go", async () => {
  const home = longFolder();
  const locks = (await Promise.all(Array.from({ length: 8 }, () => lockFolder(home, home)))).filter(Boolean);
  expect(locks).toHaveLength(1);
  locks[0].release();
  expect(readdirSync(home, { recursive: true })).toEqual(["locks"]);
  (await lockFolder(home, home)).release();
});

test("a suspended holder keeps its lock, and a killed one loses it at once", async () => {
  const home = longFolder();
  const lock = await lockFolder(home, home);
  const holder = handOver(lock);
  holder.kill("SIGSTOP");
  expect(Array.from({ length: 2000 }, () => isHeld(home, lock.id))).not.toContain(false);
  expect(await lockFolder(home, home)).toBeUndefined();

  await kill(holder);
  const next = await lockFolder(home, home);
  expect(readdirSync(home).sort()).toEqual([`lock-${next.id}`, "locks"]);
});

test("old pipes are removed once their holders are dead", async () => {
  const home = longFolder();
  const [dead, live] = [await createLock(home), await createLock(home)];
  await kill(handOver(dead));
  for (const { id } of [dead, live]) utimesSync(join(home, "locks", id), 1e9, 1e9);
  const fresh = await createLock(home);
  expect(readdirSync(join(home, "locks")).sort()).toEqual([live.id, fresh.id].sort());
});
