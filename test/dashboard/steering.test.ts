import { expect } from "vitest";
import { agent, bash, hang, inTurn, world } from "../support/world.js";
import { browserTest, follow, press, shows, visit } from "./browser.js";
import { dashboard } from "./fixture.js";

const runIs = (page, status) => shows(page, ".heading .pill", status);

browserTest("a run appears as it starts, and its questions are answered from the page", async () => {
  const w = await world({
    files: { "cordon.yaml": 'permissions: { ask: ["Bash(echo *)"] }\n' },
    scripts: { root: [bash("echo a"), bash("echo b"), bash("echo c"), bash("true"), bash("echo c"), "Done."] },
  });
  const page = await visit((await dashboard(w)).url);
  await shows(page, "main", "No runs yet");
  const running = w.run("root", "--approvals", "wait");
  await follow(page, /1 question/);
  for (const [command, button] of [
    ["echo a", "Deny"],
    ["echo b", "Approve"],
    ["echo c", "Approve for this run"],
  ]) {
    await shows(page, ".ask dd", command);
    await press(page, button);
  }
  await runIs(page, "completed");
  expect((await running).json.denials.map(({ input }) => input.command)).toEqual(["echo a"]);
  const answers = (await w.trace()).filter(({ type }) => type === "approval.answered").map(({ answer }) => answer);
  expect(answers.slice(0, 3)).toEqual(["no", "once", "always"]);
});

browserTest("a task is cancelled, and the finished run is given more to do", async () => {
  const w = await world({ scripts: { root: [agent("child"), "Done.", "Did more."], child: [hang] } });
  const running = w.run("root");
  await w.model.reached("child");
  const { url, ui } = await dashboard(w, "last.1");
  const page = await visit(url);
  await press(page, "Cancel task");
  await press(page, "Press again to cancel");
  expect((await running).json.tasks.map(({ status }) => status)).toEqual(["completed", "cancelled"]);

  await runIs(page, "completed");
  await page.getByRole("treeitem").first().click();
  await shows(page, "h2", "orchestrator");
  await page.getByLabel("Message").fill("One more thing.");
  await page.keyboard.press("Enter");
  await shows(page, ".report", "Did more.");
  await runIs(page, "completed");
  expect(w.model.steps("root").at(-1).raw).toContain("One more thing.");

  ui.kill("SIGTERM");
  await shows(page, '[role="alert"]', "does not answer");
  await page.getByLabel("Message").fill("Never lost.");
  await press(page, "Send");
  await shows(page, '.composer [role="alert"]', "does not answer");
  expect(await page.getByLabel("Message").inputValue()).toBe("Never lost.");
});

browserTest("a run whose process died shows as interrupted, and resumes", async () => {
  const w = await world({ scripts: { root: [inTurn(bash("true"), hang, "Done.")] } });
  const host = w.start(["run", "@@root"]);
  await w.model.reached("root", 1);
  const page = await visit((await dashboard(w, "last")).url);
  await runIs(page, "running");
  host.kill();
  await runIs(page, "interrupted");
  await press(page, "Resume");
  await runIs(page, "completed");
  await shows(page, ".legend", "worker lost");
});
