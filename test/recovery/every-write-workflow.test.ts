import { bash, report } from "../support/world.js";
import { script, writes } from "../workflow/fixture.js";
import { testEveryWrite } from "./every-write.js";

const flow = script(`phase("Parts");
const [left, right] = await Promise.all([agent("@@left"), attempt("@@right")]);
log("merging");
if ((await check("test -e right.txt", right)).exit === 0) await merge(right);
await agent("@@sum " + left + ", " + right.summary);`);

testEveryWrite("a workflow", {
  files: { "workflows/flow.js": flow },
  scripts: {
    left: writes("left.txt"),
    right: writes("right.txt"),
    sum: [
      ({ prompt }) => bash(`(cat left.txt right.txt; echo ${prompt.split("\n")[0]}) >> result.txt`),
      report("done", { file: "result.txt" }),
    ],
  },
  job: { workflow: "flow" },
  expected: {
    statuses: Array(5).fill("completed"),
    text: "left.txt\nright.txt\n@@sum wrote left.txt, wrote right.txt\n",
    counts: { "model.responded": 6, "workflow.settled": 5, "workflow.noted": 2 },
  },
});
