import { expect, test } from "vitest";
import { bash, makeCalls, report, resultsOf, world } from "./fixture.js";

test("a command's result names the new files that the model did not ask for", async () => {
  const { said } = await makeCalls(
    { build: bash("sh build.sh"), again: bash("sh build.sh"), named: bash("touch notes.txt") },
    {
      files: { "build.sh": "echo $$ | tee junit.xml > a.log\n", ".gitignore": "*.log\n" },
      flags: ["--verify", "true"],
    },
  );
  expect(said.build.trim()).toBe("New files, which are handed on unless you delete them: junit.xml.");
  expect([said.again, said.named]).toEqual(["", ""]);
});

test("a report that is sent back learns how to cite a failure and when its tries end, and the log says it once", async () => {
  const w = await world({ scripts: { root: [bash("exit 3"), report("It fails.", { receipt: "r1" })] } });
  const { stderr } = await w.cordon("run", "@@root");
  const [, first, second] = resultsOf(w).map(({ text }) => text);
  expect(first).toContain("cite it with exit: 3.");
  expect([first, second].map((text) => text.includes("Your next report is final."))).toEqual([false, true]);
  expect(stderr.match(/sent back|result: \w+ \w+/g)).toEqual(["result: r1 Bash", "sent back", "sent back"]);
});
