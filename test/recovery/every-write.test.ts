import { agent, bash, call, report } from "../support/world.js";
import { testEveryWrite } from "./every-write.js";

const scripts = {
  root: [
    bash("echo before >> result.txt"),
    [agent("left"), agent("right")],
    bash("cat left.txt right.txt shared.txt >> result.txt"),
    report("done", { receipt: "r4" }),
  ],
  left: [
    [bash("echo left >> left.txt; rm old.txt"), call("Read", { file_path: "shared.txt" })],
    call("Edit", { file_path: "shared.txt", old_string: "top", new_string: "top top" }),
    report("done", { file: "left.txt" }),
  ],
  right: [
    bash("echo right >> right.txt; echo end >> shared.txt; chmod +x right.txt"),
    report("done", { receipt: "r1" }),
  ],
};
const files = { "shared.txt": "top\n\n\n\nbottom\n", "old.txt": "old\n" };

testEveryWrite("a parent and its children", {
  scripts,
  files,
  job: { prompt: "@@root", verify: "test -x right.txt" },
  expected: {
    statuses: Array(4).fill("completed"),
    text: "before\nleft\nright\ntop top\n\n\n\nbottom\nend\n",
    counts: { "model.responded": 9 },
  },
});
