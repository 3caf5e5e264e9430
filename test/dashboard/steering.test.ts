import { expect } from "vitest";
import { agent, bash, call, hang, inTurn, report, world } from "../support/world.js";
import { browserTest, follow, inSight, press, runIs, shows, visit } from "./browser.js";
import { dashboard } from "./fixture.js";

const asking = (rule) => ({ "cordon.yaml": `permissions: { ask: ["${rule}"] }\n` });

function gate() {
  let open;
  const opened = new Promise((resolve) => {
    open = resolve;
  });
  return { open, opened };
}

function ordersOf(page) {
  const orders = [];
  page.on("request", (request) => request.method() === "POST" && orders.push(request.postDataJSON()));
  return orders;
}

browserTest("a run appears as it starts, and its questions are answered from the page", async () => {
  const w = await world({
    files: asking("Bash(echo *)"),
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
  const orders = ordersOf(page);
  await page.getByRole("button", { name: "Cancel task" }).dblclick();
  await shows(page, "dialog", "Cancel this task?");
  await page.keyboard.press("Escape");
  expect(orders).toEqual([]);
  await press(page, "Cancel task");
  await press(page, "Stop it now");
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

browserTest("a long question keeps its buttons in sight, and a quick second click answers no other", async () => {
  const write = (file_path) => call("Write", { content: "line\n".repeat(500), file_path });
  const w = await world({ files: asking("Write"), scripts: { root: [[write("a"), write("b"), bash("true")], hang] } });
  await w.run("root", "--approvals", "wait", "--detach");
  const page = await visit(`${(await dashboard(w, "last")).url}/steps`);
  const [orders, approve] = [ordersOf(page), page.getByRole("button", { name: "Approve", exact: true })];
  await runIs(page, "needs an answer");
  await inSight(approve);
  await inSight(page.locator(".ask dd", { hasText: /^a$/ }));
  await shows(page, ".ask", "Scroll to read all of it");
  await expect
    .poll(() => page.locator(".call .pill").allTextContents())
    .toEqual(["needs approval", "waiting", "waiting"]);

  // A click that comes as soon as the next question is there.
  await page.evaluate(() =>
    new MutationObserver((_, observer) => {
      if (document.querySelector(".ask dd")?.textContent !== "b") return;
      document.querySelector<HTMLElement>(".ask .primary").click();
      observer.disconnect();
    }).observe(document.body, { childList: true, subtree: true }),
  );
  await approve.click();
  await shows(page, ".ask dd", /^b$/);
  await shows(page, ".answered:focus", "The Write call was approved.");
  await page.keyboard.press("Tab");
  expect(await page.locator(".ask :focus").count()).toBe(1);

  // The page hears nothing of another answer until it has sent its own.
  await page.route("**/overview*", (route) => route.abort());
  await w.cordon("approve", "last");
  await press(page, "Deny");
  await page.unrouteAll();
  await shows(page, '.answered[role="alert"]', "too late. The Write call had already been approved elsewhere.");
  expect(orders.map(({ answer }) => answer)).toEqual(["once", "no"]);
});

browserTest("steps follow a live run, and a message shows until it is read", async () => {
  const gates = [gate(), gate()];
  const calls = (n) => Array.from({ length: 30 }, (_, index) => call("Read", { file_path: `${n}-${index}` }));
  const after = (n, reply) => () => gates[n].opened.then(() => reply);
  const w = await world({
    scripts: {
      root: [[agent("child"), ...calls(0)], after(0, calls(1)), after(1, calls(2)), hang],
      child: ["Done."],
    },
  });
  await w.run("root", "--detach");
  await w.model.reached("root", 1);
  const page = await visit(`${(await dashboard(w, "last")).url}/steps`);
  const step = (text) => page.locator("summary code", { hasText: text });
  await inSight(step("0-29"));
  gates[0].open();
  await inSight(step("1-29"));
  await inSight(page.getByLabel("Message"));

  // The user looks at another task, and comes back while the message is on its way.
  const held = gate();
  await page.route("**/actions", (route) => held.opened.then(() => route.continue()));
  await page.getByLabel("Message").fill("Mind the gap.");
  await press(page, "Send");
  await page.getByRole("treeitem").last().click();
  await shows(page, "h2", "child");
  await page.goBack();
  await shows(page, ".composer", "Sending…");
  held.open();
  await shows(page, ".unread", /Not read yet.*Mind the gap/);
  await expect.poll(() => page.getByLabel("Message").inputValue()).toBe("");

  await page.locator(".steps").hover();
  await page.mouse.wheel(0, -10_000);
  await inSight(step("child"));
  gates[1].open();
  await shows(page, ".message.user", "Mind the gap.");
  expect(await page.locator(".unread").count()).toBe(0);
  expect(await page.locator(".steps").evaluate(({ scrollTop }) => scrollTop)).toBe(0);
});

browserTest("a plan is answered, edited and approved from the page, which shows the workflow's phases", async () => {
  const plans = { plan: "Move the sessions.\n\n1. Add a store.\n2. Use it.", "plan-2": "Keep a fallback." };
  const step = ({ task }) => report(plans[task.slice(9)] ?? "Done.", { file: "README.md" });
  const w = await world({ scripts: { root: [step] } });
  const page = await visit((await dashboard(w)).url);
  const running = w.run("root", "--plan", "--approvals", "wait");
  await follow(page, /1 question/);
  const text = page.getByLabel("The text to approve");
  expect(await text.inputValue()).toBe(plans.plan);
  await page.getByLabel("Your answer").fill("And if Redis is down?");
  await press(page, "Send the answer");
  await expect.poll(() => text.inputValue(), { timeout: 60_000 }).toBe(plans["plan-2"]);
  await text.fill("Keep two fallbacks.");
  await press(page, "Approve as edited");
  await runIs(page, "completed");
  await running;
  expect(w.model.requests.at(-1).prompt).toContain("<plan>\nKeep two fallbacks.\n</plan>");

  const phases = page.getByRole("navigation", { name: "Phases" }).getByRole("button");
  await expect
    .poll(() => phases.allInnerTexts())
    .toEqual([expect.stringMatching(/Plan 2\/2/), expect.stringMatching(/Implement/)]);
  await phases.last().click();
  await expect
    .poll(() => page.getByRole("treeitem").allInnerTexts())
    .toEqual([expect.any(String), expect.stringContaining("Implement")]);
});
