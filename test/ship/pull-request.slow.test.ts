import { spawnSync } from "node:child_process";
import { expect, test } from "vitest";
import { bash, call, report, world } from "../run/fixture.js";
import { gitHub, gitLab } from "./forges.js";

const has = (program: string) =>
  Boolean(process.env.CORDON_REQUIRE_TOOLCHAINS) || !spawnSync(program, ["--version"]).error;
const [withGh, withGlab] = [test.runIf(has("gh")), test.runIf(has("glab"))];

const done = (summary = "Add the greeting. It was missing.") => report(summary, { file: "README.md" });
const by = (login, authorAssociation, body) => ({ author: { login }, authorAssociation, body });

async function onGitHub(root, files = {}) {
  const w = await world({ files, scripts: { root } });
  const forge = await gitHub(w);
  const log = (branch) =>
    forge.remote("log", "--reverse", "--name-only", "--format=%an: %s", `main..${branch}`).replaceAll("\n\n", "\n");
  return { w, ...forge, log };
}

withGh("from an issue to a pull request, with a fix by hand and the review sent back", async () => {
  const { w, state, url, remote, log } = await onGitHub([
    bash("echo hello >a.txt; env"),
    call("Report", {
      status: "completed",
      summary: "Add the greeting. Thanks @all, fixes #9.",
      risks: ["It is in English."],
    }),
    bash("echo please >>a.txt"),
    done("Say please in the greeting"),
  ]);
  state.issue = { title: "No greeting", body: "issue-words", author: { id: "U1", login: "reporter" } };
  state.comments = [by("reporter", "NONE", "more-detail"), by("stranger", "NONE", "outside-words")];
  w.write({ "scratch.txt": "private\n" });
  const { branch } = (await w.run("root", "--issue", "#7", "--verify", "grep -q hello a.txt")).json;
  expect(w.model.steps("root")[0].last).toMatch(/issue-words.*more-detail/s);

  const opened = await w.cordon("pr", "--json");
  expect([opened.json, opened.stderr]).toEqual([{ url, branch }, expect.stringMatching(/Left out.*scratch.txt/)]);
  expect(state.requests).toMatchObject([
    { title: "Add the greeting", baseRefName: "main", headRefName: branch, draft: false },
  ]);
  expect(state.requests[0].body).toMatch(/Closes #7.*### Proof.*grep -q hello a.txt.*### Risks.*English.*<details>/s);
  expect(state.requests[0].body).not.toMatch(/@all|#9|scratch/);

  await w.cordon("apply");
  w.write({ "a.txt": "hello, you\n" });
  state.reviews = [by("grace", "MEMBER", "review-words")];
  state.onLines = [
    { user: { login: "grace" }, author_association: "MEMBER", body: "line-words", path: "a.txt", line: 1 },
  ];
  state.checks = [
    { __typename: "CheckRun", name: "lint", conclusion: "FAILURE" },
    { __typename: "CheckRun", name: "unit", conclusion: "SUCCESS" },
  ];
  const sent = await w.cordon("send", "last", "--from-pr", "--pr");
  expect(sent.code, sent.stderr).toBe(0);
  expect([sent.stdout.includes("cordon apply"), sent.stdout.includes("cordon pr")]).toEqual([true, false]);
  const { last, raw } = w.model.steps("root")[2];
  expect(last).toMatch(/review-words.*On a.txt:1: line-words.*The check lint fails/s);
  expect(raw).not.toMatch(/outside-words|check unit|made-up-token/);
  expect(log(branch)).toBe("Ada: Add the greeting\na.txt\nAda: Say please in the greeting\na.txt\n");
  expect([remote("show", `${branch}:a.txt`), state.requests.length]).toEqual(["hello, you\nplease\n", 1]);
  expect(state.requests[0].body).toMatch(/Add the greeting.*Say please/s);
});

withGh("a first push after a follow-up is named for the first turn, and tells of both", async () => {
  const { w, state, remote } = await onGitHub([bash("echo hi >a.txt"), done(), done("Check the greeting again.")]);
  const { branch } = (await w.run("root")).json;
  await w.cordon("send", "last", "check it", "--pr");
  expect([state.requests[0].title, remote("log", "-1", "--format=%B", branch).trim()]).toEqual([
    "Add the greeting",
    "Add the greeting\n\nIt was missing.\n\nCheck the greeting again.",
  ]);
});

const commit = (file, message) => `echo x >${file}; git add -A; git commit -qm '${message}'`;

withGh.each([
  [
    "Add the second part",
    "Ada: Add the first part\na.txt\nAda: Add the second part\nb.txt\nAda: Add the greeting\nc.txt\n",
  ],
  ["wip", "Ada: Add the greeting\na.txt\nb.txt\nc.txt\n"],
])("the agent's commits are kept if all are good, without the user's files: %s", async (second, expected) => {
  const work = [commit("a.txt", "Add the first part"), commit("b.txt", second), "echo x >c.txt"];
  const { w, log } = await onGitHub([...work.map((command) => bash(command)), done()]);
  w.write({ "unpushed.txt": "" });
  w.git("add", ".");
  w.git("commit", "-qm", "Not pushed");
  w.write({ "scratch.txt": "private\n" });
  await w.run("root");
  expect(log((await w.cordon("pr", "--json")).json.branch)).toBe(expected);
});

withGh.each([
  ["echo more >>mine.txt", [], /builds on your version of mine.txt/],
  ["echo x >a.txt", ["--verify", "cat mine.txt a.txt"], /Without your mine.txt, .*exits with 1:\ncat: mine.txt/s],
])("a change that depends on uncommitted work is pushed only once that is: %s", async (command, flags, why) => {
  const { w, remote, log } = await onGitHub([bash(command), done()]);
  w.write({ "mine.txt": "mine\n" });
  const { branch, files } = (await w.run("root", ...flags)).json;
  const { code, stderr } = await w.cordon("pr");
  expect([code, stderr, remote("branch", "--list", branch)]).toEqual([2, expect.stringMatching(why), ""]);
  w.git("add", ".");
  w.git("commit", "-qm", "Mine");
  w.git("push", "-q", "origin", "main");
  await w.cordon("pr");
  expect(log(branch)).toBe(`Ada: Add the greeting\n${files}\n`);
});

withGh("what others pushed stays, and the user's commit on the run's branch joins it", async () => {
  const { w, state, remote } = await onGitHub([bash("echo one >a.txt"), done()]);
  const { branch } = (await w.run("root")).json;
  await w.cordon("pr");
  const commitOn = (start, files) => {
    w.git("checkout", "-q", start);
    w.write(files);
    w.git("add", ".");
    w.git("commit", "-qm", `Edit ${Object.keys(files)}`);
  };
  commitOn(`origin/${branch}`, { "theirs.txt": "" });
  w.git("push", "-q", "origin", `HEAD:${branch}`);
  commitOn(branch, { "a.txt": "by hand\n" });
  await w.cordon("pr");
  expect(remote("log", "--format=%s", `main..${branch}`)).toBe("Edit a.txt\nEdit theirs.txt\nAdd the greeting\n");
  expect(state.requests[0].body).toMatch(/Commits by hand.*others pushed/s);
});

withGh("--pr and --notify ship a completed run and no other, which `pr` opens as a draft", async () => {
  const { w, state, url } = await onGitHub([bash("echo one >a.txt"), done()]);
  const hook = await w.site();
  const ship = (...flags) => w.run("root", "--pr", "--notify", hook.url, ...flags);
  await ship("--agent", "nobody");
  await ship("--verify", "false");
  expect(state.requests).toEqual([]);
  await w.cordon("pr");
  expect(state.requests.splice(0)).toMatchObject([
    { draft: true, body: expect.stringContaining("This work is failed") },
  ]);
  const { branch, usage } = (await ship()).json;
  expect(hook.visits.map(({ body }) => JSON.parse(body))).toMatchObject([
    { status: "error" },
    { status: "failed" },
    { status: "completed", branch, usd: usage.usd, url },
  ]);
});

withGlab("GitLab gets the same through glab", async () => {
  const w = await world({ scripts: { root: [bash("echo one >a.txt"), done(), bash("echo two >a.txt"), done()] } });
  const note = (id, body) => ({ author: { id, username: `user${id}` }, body, system: false });
  const { posted, url, remote } = await gitLab(w, {
    "issues/7": { title: "No greeting", description: "issue-words", author: { id: 9 } },
    "issues/7/notes": [],
    "members/all/1": {},
    "merge_requests/1/notes": [note(1, "review-words"), note(2, "outside-words")],
    "merge_requests/1/pipelines": [{ id: 5 }],
    "pipelines/5/jobs": [{ id: 6, name: "lint" }],
    "jobs/6/trace": "log-words",
  });
  const { branch } = (await w.run("root", "--issue", "7")).json;
  expect((await w.cordon("pr", "--draft")).stdout).toBe(`${url}\n`);
  await w.cordon("send", "last", "--from-pr", "--pr");
  const { raw } = w.model.steps("root")[2];
  expect([raw, raw.includes("outside-words")]).toEqual([
    expect.stringMatching(/issue-words.*review-words.*lint fails.*log-words/),
    false,
  ]);
  expect(posted).toMatchObject([
    { method: "POST", source_branch: branch, title: "Draft: Add the greeting" },
    { method: "PUT" },
  ]);
  expect(remote("show", `${branch}:a.txt`)).toBe("two\n");
});
