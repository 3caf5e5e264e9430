import { expect, test } from "vitest";
import { Checkpoint } from "../../../core/protocol/checkpoint.js";
import { shellWord } from "../../../core/protocol/names.js";
import type { Site } from "../fixture.js";

export function changes(site: Site): void {
  test("sees additions, edits, deletions and renames, each once", async () => {
    const { step, workspace } = await site.open();
    expect((await step("echo n >new; echo A >src/a.txt; rm README.md; mv src/deep src/far")).files).toEqual({
      new: "n\n",
      "src/a.txt": "A\n",
      "README.md": null,
      "src/deep/c.txt": null,
      "src/far/c.txt": "c\n",
    });
    expect((await step("touch new src/b.txt; mkdir empty; mkfifo pipe")).files).toEqual({});
    expect((await step("echo B >src/a.txt")).files).toEqual({ "src/a.txt": "B\n" });
    await step("rm -r new src/far; git checkout -q .");
    expect(workspace.checkpoint.id).toBe(Checkpoint.base.id);
  });

  test("sees modes, links and binary files exactly", async () => {
    const { step } = await site.open();
    const { patch } = await step(
      "chmod -x run.sh; chmod +x README.md; ln -sf $'/no/where\\n' pointer; printf '\\0\\377\\r\\n' >bin; ln bin hard",
    );
    const rows = patch.changes.map(({ path, after }) => [
      path,
      after.mode,
      patch.blobs.get(after.oid).toString("latin1"),
    ]);
    expect(rows).toEqual([
      ["README.md", "100755", "readme\n"],
      ["bin", "100644", "\0\xff\r\n"],
      ["hard", "100644", "\0\xff\r\n"],
      ["pointer", "120000", "/no/where\n"],
      ["run.sh", "100644", "#!/bin/sh\necho ran\n"],
    ]);
  });

  test("carries any legal name out of one sandbox and into another", async () => {
    const names = [
      "a b",
      "-rf",
      "new\nline",
      "end\n",
      "q'\"\\",
      "*?[x]",
      "$(x)",
      "é😀",
      "e\u0301",
      "\udcff/\udc80",
      "...",
    ];
    names.push(":(glob)x", "a\\.gitx", "__x__", "n".repeat(255));
    const first = await site.open();
    const make = names.map((name, index) => `printf ${index} >./${shellWord(name)}`).join("; ");
    const { files } = await first.step(`mkdir $'\\xff'; ${make}`);
    expect(files).toEqual(Object.fromEntries(names.map((name, index) => [name, `${index}`])));
    const second = await site.open({}, first.workspace.checkpoint);
    expect((await second.step("true")).files).toEqual({});
    await second.step(`rm -- ${names.map(shellWord).join(" ")}`);
    expect(second.workspace.checkpoint.changes).toEqual([]);
  });

  test("sees a folder that was made again, and one kind of thing replace another", async () => {
    const { step } = await site.open();
    expect((await step("rm -r src; mkdir -p src/deep; echo a >src/a.txt")).files).toEqual({
      "src/b.txt": null,
      "src/deep/c.txt": null,
    });
    expect((await step("mv test real; ln -s real test; rm README.md; mkdir README.md; : >README.md/x")).files).toEqual({
      test: "-> real",
      "test/t.txt": null,
      "real/t.txt": "t\n",
      "README.md": null,
      "README.md/x": "",
    });
    expect((await step("rm test; rm -r real; : >real")).files).toEqual({ test: null, "real/t.txt": null, real: "" });
  });

  test("leaves out new files that git ignores, but never a checkpointed one", async () => {
    const { step } = await site.open();
    expect((await step("echo x | tee x.log build/new src/y.log >build/kept.txt")).files).toEqual({
      "build/kept.txt": "x\n",
    });
    await step("echo 1 >notes; rm build/kept.txt");
    expect((await step("echo notes >>.gitignore; echo 2 | tee notes >build/kept.txt")).files).toMatchObject({
      notes: "2\n",
      "build/kept.txt": "2\n",
    });
    expect((await step("echo '!y.log' >src/.gitignore")).files).toEqual({
      "src/.gitignore": "!y.log\n",
      "src/y.log": "x\n",
    });
    expect((await step("mkdir .cache; echo '*' >.cache/.gitignore; : >.cache/x")).files).toEqual({});
  });

  test("is not misled by what a task does to git", async () => {
    const { step } = await site.open();
    await step("echo '* text' >.gitattributes");
    const tricks = "git update-index --assume-unchanged src/a.txt; echo new >>.git/info/exclude; rm -rf /tmp/.cordon*";
    expect((await step(`${tricks}; printf 'a\\r\\n' >src/a.txt; : >new`)).files).toEqual({
      "src/a.txt": "a\r\n",
      new: "",
    });
    expect((await step("rm -rf .git; git init -q inner; : >inner/x; : >inner/x.log")).files).toEqual({ "inner/x": "" });
  });

  test("keeps a submodule for as long as its folder is there", async () => {
    const { step } = await site.open();
    expect(await step(": >module/x")).toMatchObject({ undone: ["module/x"] });
    expect((await step("test -d module || : >gone")).files).toEqual({});
    expect((await step("rm -r module")).files).toEqual({ module: null });
  });

  test("reads files that the task made unreadable", async () => {
    const { step } = await site.open();
    const { files } = await step("mkdir shut; echo x | tee shut/x >src/a.txt; chmod 0 shut/x shut src/a.txt src/deep");
    expect(files).toEqual({ "shut/x": "x\n", "src/a.txt": "x\n" });
  });

  test("names a file over 100 MB once, and leaves it out", async () => {
    const { step } = await site.open();
    const grow = "dd if=/dev/null of=huge bs=1048576 seek=101 2>/dev/null";
    expect(await step(`${grow}; : >small`)).toMatchObject({ tooLarge: ["huge"], files: { small: "" } });
    expect((await step("true")).tooLarge).toEqual([]);
    expect((await step("echo less >huge")).files).toEqual({ huge: "less\n" });
  });

  test("treats what hooks create as ignored, until a file tool writes it", async () => {
    const { step, workspace } = await site.open();
    expect((await step("echo 1 | tee trail >src/a.txt", { ignoreNew: true })).files).toEqual({ "src/a.txt": "1\n" });
    expect(await step("echo 2 >>trail", { mayWrite: () => false })).toMatchObject({
      undone: [],
      patch: { changes: [] },
    });
    workspace.track("trail");
    expect((await step("true")).files).toEqual({ trail: "1\n2\n" });
  });
}
