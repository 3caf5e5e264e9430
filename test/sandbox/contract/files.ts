import { randomBytes } from "node:crypto";
import { mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import type { Site } from "../fixture.js";

export function files(site: Site): void {
  test("reads what lies at a path, after links", async () => {
    const { sandbox, sh } = await site.open();
    const at = (path: string) => `${sandbox.root}/${path}`;
    await sh("mkfifo pipe; ln -s nowhere/../lost dangling; ln -s loop loop; : >empty");
    const read = (path: string, limit = 100) => sandbox.read(at(path), limit);
    expect(await read("pointer")).toEqual({
      real: at("src/a.txt"),
      kind: "file",
      size: 2,
      content: Buffer.from("a\n"),
    });
    expect(await read("README.md", 4)).toMatchObject({ size: 7, content: Buffer.from("read") });
    expect(await read("empty")).toMatchObject({ kind: "file", size: 0 });
    expect(await read("src/deep/..")).toEqual({ real: at("src"), kind: "folder" });
    expect(await read("dangling")).toEqual({ real: at("lost"), kind: "missing" });
    expect([(await read("pipe")).kind, (await read("loop")).kind]).toEqual(["unreadable", "unreadable"]);
  });

  test("writes any bytes, keeps a mode, and says why it cannot", async () => {
    const { sandbox, sh } = await site.open();
    const everyByte = Buffer.from(Array.from({ length: 256 }, (_, byte) => byte));
    for (const content of [everyByte, Buffer.alloc(0), randomBytes(300_000)]) {
      const path = `${sandbox.root}/new/it's -here`;
      await sandbox.write(path, content);
      const found = await sandbox.read(path, 1e6);
      expect(found.kind === "file" && found.content.equals(content)).toBe(true);
    }
    await sandbox.write(`${sandbox.root}/run.sh`, Buffer.from("#!/bin/sh\necho anew\n"));
    await expect(sandbox.write("/usr/file", randomBytes(300_000))).rejects.toThrow(/Read-only|Permission denied/);
    await expect(sandbox.write(`${sandbox.root}/src`, everyByte)).rejects.toThrow("not a regular file");
    expect(await sh("./run.sh")).toBe("anew\n");
  });

  test("starts from a checkpoint, which git shows as uncommitted work", async () => {
    const start = await site.checkpoint({ "src/a.txt": "edited\n", "src/b.txt": null, "new/tool": "#!/bin/sh\n" });
    const { sh, step } = await site.open({}, start);
    expect(await sh("new/tool; git status --porcelain")).toBe(" M src/a.txt\n D src/b.txt\n?? new/\n");
    expect((await step("true")).files).toEqual({});
  });

  test("moves to another checkpoint through whatever is in the way", async () => {
    const { workspace, sh, step } = await site.open();
    await step("echo mine >mine.txt; echo stays >x.log; mkdir /tmp/out; ln -s /tmp/out lib.log; chmod 500 src");
    const target = await site.checkpoint({
      "README.md": null,
      "README.md/inner": "inner\n",
      "src/deep/c.txt": null,
      "src/deep": "-> a.txt",
      "lib.log/file": "not through the link\n",
      pointer: "plain\n",
    });
    await workspace.moveTo(target);
    expect(await sh("cat README.md/inner src/deep pointer x.log; ls /tmp/out; [ ! -e mine.txt ]")).toBe(
      "inner\na\nplain\nstays\n",
    );
    expect((await step("true")).files).toEqual({});
    expect(workspace.checkpoint.id).toBe(target.id);
  });

  test("lets a task commit, with no placeholder files to add", async () => {
    const { sh, step } = await site.open();
    expect(await sh("git add .; git status --porcelain")).toBe("");
    expect((await step("echo x >x; git add .; git commit -qm Mine")).files).toEqual({ x: "x\n" });
    expect(await sh("git log --format=%s")).toBe("Mine\nStart\n");
  });

  test("exports ignored files, and shows each task its own copy of them", async () => {
    const setup = await site.open();
    await setup.sh("mkdir -p node_modules/d; echo dep >node_modules/d/i.js; ln -s d node_modules/e; echo l >src/x.log");
    const into = join(site.root, "exported");
    mkdirSync(into);
    const paths = await setup.sandbox.exportIgnored(into);
    expect(paths.toSorted()).toEqual(["node_modules", "src/x.log"]);
    const prepared = Object.fromEntries(paths.map((path) => [path, join(into, path)]));
    const [one, other] = await Promise.all([site.open({ prepared }), site.open({ prepared })]);
    const { files } = await one.step("echo spoiled | tee node_modules/d/i.js >src/x.log; : >.gitignore");
    expect(files).toEqual({ ".gitignore": "" });
    expect(await other.sh("cat node_modules/e/i.js src/x.log")).toBe("dep\nl\n");
    expect(readFileSync(join(into, "node_modules/d/i.js"), "utf8")).toBe("dep\n");
  });
}
