import { expect, test } from "vitest";
import { agent, bash, call, report, resultsOf, world } from "./fixture.js";

const child = ({ headers }, number) => `${headers["x-cordon-task"]}.${number}`;
const runs = (command, file) => [bash(command), report("Done.", { file })];
const failed = call("Report", { status: "failed", summary: "It could not be resolved." });

test("a child that gives up on a binary conflict still has its own version", async () => {
  const w = await world({
    scripts: {
      root: [[agent("a"), agent("b")], (request) => call("Inspect", { task: child(request, 1), diff: true }), failed],
      a: runs("printf 'first\\0' > logo.bin", "logo.bin"),
      b: [...runs("printf 'second\\0' > logo.bin", "logo.bin"), failed],
    },
  });
  const { json } = await w.run("root");
  expect(json.tasks[2].ref).toBeDefined();
  expect([w.landed(json, "logo.bin"), w.git("show", `${json.tasks[2].ref}:logo.bin`)]).toEqual(["first\0", "second\0"]);
  expect(resultsOf(w)[2].text).toMatch(/Binary files .* differ/);
});

test("a change to a file that still holds markers is not lost with them", async () => {
  const edits = (script) => runs(`sed -i '${script}' list.txt`, "list.txt");
  const w = await world({
    files: { "list.txt": "1\n2\n3\n4\n5\n6\n" },
    scripts: {
      root: [
        [agent("a"), agent("b"), agent("c")],
        (request) => [2, 3].map((number) => call("Merge", { task: child(request, number) })),
        failed,
      ],
      a: edits("s/1/a/"),
      b: [bash("sed -i s/1/b/ list.txt"), failed],
      c: [bash("sed -i s/6/c/ list.txt"), failed],
    },
  });
  const { json } = await w.run("root");
  expect(w.landed(json, "list.txt")).toBe("a\n2\n3\n4\n5\n6\n");
  expect(json.tasks[3].ref).toBeDefined();
  expect(w.git("show", `${json.tasks[3].ref}:list.txt`)).toContain("c\n");
});

test("a child's second try merges after its parent has undone the first", async () => {
  const writes = (text) => runs(`echo ${text} > same.txt`, "same.txt");
  const w = await world({
    files: { "same.txt": "base\n" },
    scripts: {
      root: [
        agent("kid"),
        bash("echo base > same.txt"),
        (request) => call("SendMessage", { to: child(request, 1), message: "That was wrong. Try again." }),
        report("Done.", { file: "same.txt" }),
      ],
      kid: [...writes("first"), ...writes("second"), ...writes("second")],
    },
  });
  const { json } = await w.run("root");
  expect([json.status, w.landed(json, "same.txt")]).toEqual(["completed", "second\n"]);
});
