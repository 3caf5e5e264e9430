// Submodules and Git LFS, through the built command.
import { readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { addLinkedContent, expectLinkedRun, LINKED_CALLS, LINKED_VERIFY } from "../support/linked.js";
import { bash, makeCalls, report, world } from "./fixture.js";

test("submodules and LFS content are there, and LFS files land, diff and apply as git would have them", async () => {
  const { w, json, said } = await makeCalls(LINKED_CALLS, {
    before: addLinkedContent,
    flags: ["--verify", LINKED_VERIFY],
    ending: report("Done.", { file: "lib/deep/d.txt" }),
  });
  expectLinkedRun(w, json, said);
  expect((await w.cordon("diff", "last")).stdout).toMatch(/a\/a\.bin.*-size 6\n.*\+size 11\n/s);
  expect((await w.cordon("apply", "last")).code).toBe(0);
  const files = ["a.bin", "new.bin", "mine.bin"].map((path) => readFileSync(join(w.repo, path), "utf8"));
  expect(files).toEqual(["alpha\nmore\n", "new\r\n", "edited\nmore\n"]);
  expect(w.git("status", "--porcelain")).toBe(" M a.bin\n D gone.bin\n M mine.bin\n?? new.bin\n");
});

test("a remote worker gets them, and a follow-up does after the cache is deleted", async () => {
  const work = (file) => [bash(`cat lib/deep/d.txt lib/l.bin a.bin > ${file}`), report("Done.", { file })];
  const w = await world({ scripts: { root: [...work("first.bin"), ...work("second.txt")] } });
  addLinkedContent(w);
  const { url } = await w.redis();
  await w.worker("remote");
  const { json } = await w.run("root", "--redis", url);
  expect(w.git("cat-file", "--filters", `${json.branch}:first.bin`)).toBe("deep\nlarge\nalpha\n");
  rmSync(join(w.state, "cache"), { recursive: true });
  const later = await w.cordon("send", "last", "again", "--json");
  expect(w.landed(later.json, "second.txt")).toBe("deep\nlarge\nalpha\n");
});

test("verify runs a submodule's tests, held out or not, and never sees a change to them", async () => {
  const { json, said } = await makeCalls(
    {
      look: bash("ls lib; git -C lib ls-tree --name-only HEAD"),
      cheat: bash("echo true > lib/t.sh; echo bad > v.txt"),
    },
    {
      files: { "cordon.yaml": "checks: { heldOut: [lib/l.bin, lib/t.sh] }\n" },
      before: addLinkedContent,
      flags: ["--verify", "grep -q large lib/l.bin || exit 0; sh lib/t.sh"],
    },
  );
  expect(said.look).toBe("deep\n.gitattributes\n.gitignore\n.gitmodules\ndeep");
  expect(json.status).toBe("failed");
});
