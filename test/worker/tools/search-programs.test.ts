import { spawnSync } from "node:child_process";
import { rgPath } from "@vscode/ripgrep";
import { describe, expect, test } from "vitest";
import { git, ripgrep } from "../../../worker/tools/files/search-programs.js";
import { world } from "../../support/world.js";

const ODD = "-odd 'name'\n$(x)*.txt";
const files = {
  ".gitignore": "built/\n",
  ".hidden.txt": "needle\n",
  "src/a.ts": "one\nneedle 42\nthree\nfour\nfive\nNeedle\n",
  "src/b.py": "needle --flag\n",
  "image.bin": "\0needle",
  [ODD]: "needle\n",
  "built/out.js": "needle\n",
};

describe.each([
  ["ripgrep", ripgrep(rgPath)],
  ["git", git],
])("%s", (_, engine) => {
  test("lists, finds, counts and quotes", async () => {
    const w = await world({ files });
    w.write({ "new.txt": "needle\n" });
    const run = (command, folder = ".") =>
      spawnSync("bash", ["-c", command], {
        cwd: `${w.repo}/${folder}`,
        env: w.env,
        stdio: ["ignore", "pipe", "inherit"],
      }).stdout.toString();
    const bare = (path) => path.replace(/^\.\//, "");
    const names = (...args) =>
      run(...args)
        .split("\0")
        .slice(0, -1)
        .map(bare)
        .sort();

    const matching = [ODD, ".hidden.txt", "new.txt", "src/a.ts", "src/b.py"];
    expect(names(engine.list())).toEqual([...matching, ".gitignore", "README.md", "image.bin"].sort());
    expect(names(engine.matching({ pattern: "needle" }))).toEqual(matching);
    expect(names(engine.matching({ pattern: "needle" }), "src")).toEqual(["a.ts", "b.py"]);
    expect(names(engine.matching({ pattern: "needle", type: "ts" }))).toEqual(["src/a.ts"]);
    expect(names(engine.matching({ pattern: "--flag" }))).toEqual(["src/b.py"]);
    expect(names(engine.matching({ pattern: "e\\s\\d+" }))).toEqual(["src/a.ts"]);
    expect(names(`ignored=1; ${engine.list()}`, "built")).toEqual(["out.js"]);
    expect(names(`ignored=1; ${engine.matching({ pattern: "needle" })}`, "built")).toEqual(["out.js"]);
    expect(bare(run(engine.counts({ pattern: "needle", ignoreCase: true }, ["./src/a.ts"])))).toMatch(
      /^src\/a.ts\0[2]\r?\n$/,
    );

    const hits = engine.hits(
      run(engine.lines({ pattern: "needle", ignoreCase: true, before: 1 }, [`./${ODD}`, "./src/a.ts"])),
    );
    expect(hits.map(({ path, line, text, context }) => [bare(path), line, text, context])).toEqual([
      [ODD, 1, "needle", false],
      ["src/a.ts", 1, "one", true],
      ["src/a.ts", 2, "needle 42", false],
      ["src/a.ts", 5, "five", true],
      ["src/a.ts", 6, "Needle", false],
    ]);
  });
});
