import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { gitHub } from "../ship/forges.js";
import { agent, bash, report, world } from "../support/world.js";
import { browserTest, follow, press, runIs, shows, visit } from "./browser.js";
import { dashboard } from "./fixture.js";

browserTest("a run is started, denied a call, given a higher limit and forked, and its cost is charted", async () => {
  const w = await world({
    files: { "cordon.yaml": 'budget: { steps: 2 }\npermissions: { ask: ["Bash(rm *)"] }\n' },
    scripts: { root: [bash("rm README.md"), bash("echo two"), "Done."] },
  });
  const { url, ui } = await dashboard(w);
  const page = await visit(url);
  await press(page, "New run");
  await page.getByLabel("What is to be done").fill("@@root");
  await page.getByLabel("Agent").fill("orchestrater");
  await press(page, "Start");
  await shows(page, 'dialog [role="alert"]', "Did you mean orchestrator?");
  await page.getByLabel("Agent").fill("");
  await page.getByLabel("Cost limit").fill("3");
  await press(page, "Start");

  await page.getByLabel("Reason for denying").fill("We need that file.");
  await press(page, "Deny");
  await runIs(page, "limit");
  expect(w.model.steps("root").at(-1).raw).toContain("We need that file.");
  await shows(page, ".figures", "of $3.00");
  await press(page, "Resume with a higher limit");
  await page.getByLabel("Step limit").fill("9");
  await press(page, "Carry on");
  await runIs(page, "completed");
  const first = (await w.cordon("show", "--json")).json;

  await page.locator("summary", { hasText: "rm README.md" }).click();
  await press(page, "Fork from here");
  await page.getByLabel("What to do from there").fill("Try another way.");
  await press(page, "Start the fork");
  await shows(page, ".heading", `fork of ${first.run}@r1`);
  await shows(page, "h1", "Try another way.");
  await follow(page, "Runs");
  await follow(page, "Spending");
  await shows(page, ".spending .figures", /Runs2/);
  ui.kill();
  const fork = (await w.cordon("watch", "--json")).json;
  expect(fork.run).not.toBe(first.run);
  expect(fork.status).not.toBe("interrupted");

  await page.goto(`${(await dashboard(w)).url}#stats`);
  const cost = `$${(first.usage.usd + fork.usage.usd).toFixed(3)}`;
  await press(page, "7 days");
  await page.getByRole("img", { name: `${cost}, 2 runs` }).waitFor();
  expect(await page.locator(".days > div").count()).toBe(7);
  await press(page, "By agent");
  await shows(page, "tr", `orchestrator${cost}2`);
});

browserTest("a task is dropped, and the rest is applied in parts", async () => {
  const makes = (...files) => [
    bash(files.map((file) => `echo new > ${file}`).join("; ")),
    report("Made.", { file: files[0] }),
  ];
  const w = await world({
    scripts: {
      root: [[agent("kept"), agent("unwanted")], "Done."],
      kept: makes("a.md", "b.md"),
      unwanted: makes("c.md"),
    },
  });
  const run = (await w.run("root", "--verify", "test -e a.md")).json;
  const page = await visit(`${(await dashboard(w, "last.2")).url}/steps`);
  await press(page, "Drop");
  await press(page, "Drop it");
  await shows(page, ".step:last-child", "You dropped its change.");
  await runIs(page, "completed");
  expect(w.landed(run, "c.md")).toBeUndefined();

  await page.getByRole("treeitem").first().click();
  await shows(page, "h2", "orchestrator");
  await press(page, "Apply");
  await page.getByLabel("Only these paths").fill("a.*");
  await press(page, "Apply them");
  await shows(page, "dialog", "Applied 1 file.");
  expect(w.git("status", "--short")).toBe("?? a.md\n");
  await press(page, "Close");

  w.write({ "b.md": "mine\n" });
  await press(page, "Apply");
  await page.getByLabel("Only these paths").fill("");
  await press(page, "Apply them");
  await shows(page, 'dialog [role="alert"]', "your edits conflict in b.md");
  await page.getByLabel("write conflict markers").check();
  await press(page, "Apply them");
  await shows(page, "dialog", "for you to resolve in b.md");
  expect(readFileSync(join(w.repo, "b.md"), "utf8")).toContain("<<<<<<<");
});

browserTest("a pull request is opened as a draft, and the page says what it left out", async ({ skip }) => {
  skip(!process.env.CORDON_REQUIRE_TOOLCHAINS && !!spawnSync("gh", ["--version"]).error, "There is no gh.");
  const w = await world({ scripts: { root: [bash("echo hello > a.md"), report("Greet.", { file: "a.md" })] } });
  const { state, url, remote } = await gitHub(w);
  w.write({ "scratch.txt": "private\n" });
  const { branch } = (await w.run("root")).json;
  const page = await visit((await dashboard(w, "last")).url);
  await press(page, "Pull request");
  await page.getByLabel("draft").check();
  await press(page, "Push and open");
  await shows(page, "dialog", /Left out.*scratch\.txt/);
  expect(await page.getByRole("link", { name: url }).getAttribute("href")).toBe(url);
  expect(state.requests).toMatchObject([{ headRefName: branch, draft: true }]);
  expect(remote("diff", "--name-only", "main", branch)).toBe("a.md\n");
});
