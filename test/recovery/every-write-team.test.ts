import { bash, call, report } from "../support/world.js";
import { mate, mates } from "../team/fixture.js";
import { testEveryWrite } from "./every-write.js";

const done = report("done", { file: "README.md" });
const item = (subject) => call("TaskCreate", { subject, description: "" });

// Each step waits for what it needs, so the order in which a worker takes the tasks up cannot change their steps.
testEveryWrite("a team", {
  files: mates,
  scripts: {
    root: [
      [item("One"), item("Two"), call("TaskUpdate", { taskId: "2", addBlockedBy: ["1"] })],
      [mate("web"), mate("api")],
      done,
    ],
    api: [
      [call("TaskUpdate", { taskId: "1", status: "in_progress" }), item("Three")],
      [
        call("SendMessage", { to: "web", message: "the-words" }),
        call("TaskUpdate", { taskId: "1", status: "completed" }),
      ],
      call("AwaitTeam", { taskId: "2" }),
      done,
    ],
    web: [
      call("AwaitTeam", { taskId: "1" }),
      [call("TaskUpdate", { taskId: "2", status: "completed" }), call("TaskList")],
      ({ raw }) => bash(`echo '${raw.match(/the-words/g)} ${raw.match(/#\d \[\w+\] \w+/g).slice(-3)}' >> result.txt`),
      report("done", { file: "result.txt" }),
    ],
  },
  job: { prompt: "@@root", agent: "lead" },
  expected: {
    statuses: Array(4).fill("completed"),
    text: "the-words #1 [completed] One,#2 [completed] Two,#3 [pending] Three\n",
    counts: { "model.responded": 11 },
  },
});
