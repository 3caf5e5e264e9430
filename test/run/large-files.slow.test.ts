import { readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { bash, report, world } from "./fixture.js";

test("large files land whole, and the archive drops the largest of those that were deleted", async () => {
  const w = await world({
    scripts: {
      root: [
        bash("for n in 1 2 3; do head -c 7M /dev/urandom > $n.bin; done; git hash-object *.bin > ids.txt"),
        bash("head -c 65M /dev/zero > scratch.bin; echo small > scratch.txt; git hash-object scratch.* >> ids.txt"),
        bash("rm scratch.*"),
        bash("head -c 66M /dev/zero > data.bin; git hash-object data.bin >> ids.txt"),
        bash("git add data.bin; git commit -qm 'Add the data'"),
        bash("echo less > data.bin"),
        report("Done.", { file: "ids.txt" }),
      ],
    },
  });
  const { json } = await w.run("root", "--proof", "off");
  const [one, two, three, large, small, committed] = w.landed(json, "ids.txt").split("\n");
  expect(w.git("rev-parse", ...[1, 2, 3].map((n) => `${json.branch}:${n}.bin`))).toBe(`${one}\n${two}\n${three}\n`);
  w.git("fsck", "--connectivity-only");
  const kept = readdirSync(join(w.state, "runs", json.run, "blobs"));
  // A pull request repeats the agent's commits, so it needs what they held.
  expect([one, two, three, large, small, committed].filter((id) => !kept.includes(id))).toEqual([large]);

  expect((await w.cordon("fork", `${json.run}@r2`, "Go on.")).stderr).toContain("no longer has a large file");
  const shell = await w.cordon("shell", `${json.run}@r2`, "--", "true");
  expect([shell.code, shell.stderr]).toEqual([2, expect.stringContaining("no longer has a large file")]);
  expect((await w.cordon("shell", `${json.run}@r5`, "--", "test", "-s", "data.bin")).code).toBe(0);
  const sent = await w.cordon("send", json.run, "Once more.", "--json");
  expect(sent.json.status).toBe("completed");
});
