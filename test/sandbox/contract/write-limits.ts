import { expect, test } from "vitest";
import { covers } from "../../../core/policy/glob.js";
import type { Site } from "../fixture.js";

const onlySource = { mayWrite: covers(["src/**"]) };

export function writeLimits(site: Site): void {
  test("undoes what a command changed outside the list", async () => {
    const { step, sh } = await site.open({}, await site.checkpoint({ "test/t.txt": "the parent's\n" }));
    const command =
      "echo ok >src/ok; echo no | tee test/t.txt out >x.log; rm README.md; chmod -x run.sh; chmod 500 test";
    const { files, undone } = await step(command, onlySource);
    expect(files).toEqual({ "src/ok": "ok\n" });
    expect(undone).toEqual(["README.md", "out", "run.sh", "test/t.txt"]);
    expect(await sh("cat test/t.txt README.md x.log; ./run.sh; [ ! -e out ]")).toBe("the parent's\nreadme\nno\nran\n");
  });

  test("undoes without following a link that the task made", async () => {
    const { step, sh } = await site.open();
    const { files } = await step("mkdir /tmp/out; rm -r test; ln -s /tmp/out test", {
      mayWrite: (path) => path === "test",
    });
    expect(files).toEqual({});
    expect(await sh("ls /tmp/out; cat test/t.txt")).toBe("t\n");
  });

  test("lets an undone .gitignore change ignore nothing, and expose nothing", async () => {
    const { step, sh } = await site.open();
    const hiding = "printf 'out\\nsrc/new\\n' >.gitignore; echo '*' >test/.gitignore";
    const { files, undone } = await step(`${hiding}; touch out src/new test/extra x.log`, onlySource);
    expect(files).toEqual({ "src/new": "" });
    expect(undone).toEqual([".gitignore", "out", "test/.gitignore", "test/extra"]);
    await sh("[ -e x.log ]");
  });

  test("checkpoints nothing that a background process keeps rewriting", async () => {
    const { step } = await site.open();
    const { files } = await step("(while :; do echo no >README.md || :; done) 2>/dev/null & : >src/ok", onlySource);
    expect(files).toEqual({ "src/ok": "" });
  });

  test("keeps hidden paths out of the sandbox and unchanged in the checkpoint", async () => {
    const start = await site.checkpoint({ "secrets/new.txt": "hidden words\n" });
    const { step, sh, workspace } = await site.open({ hide: ["secrets/**"] }, start);
    expect(await sh("[ ! -e secrets ] && git log -p --all")).not.toContain("hidden words");
    const { undone } = await step("mkdir secrets; echo x | tee secrets/new.txt >secrets/key.txt");
    expect(undone).toEqual(["secrets/key.txt", "secrets/new.txt"]);
    expect(workspace.checkpoint.id).toBe(start.id);
    await workspace.moveTo(await site.checkpoint({ "secrets/more.txt": "hidden words\n" }, start));
    expect((await step("[ ! -e secrets ]")).files).toEqual({});
  });
}
