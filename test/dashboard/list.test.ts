import { expect } from "vitest";
import { bash, call, world } from "../support/world.js";
import { browserTest, inSight, shows, visit } from "./browser.js";
import { dashboard } from "./fixture.js";

browserTest("the list puts questions first, gives reasons, and keeps its place", async () => {
  const w = await world({
    files: { "cordon.yaml": 'permissions: { ask: ["Bash(echo *)"] }\n' },
    scripts: { asks: [bash("echo a")], fails: [call("Report", { status: "failed", summary: "No." })] },
  });
  await w.run("asks", "--approvals", "wait", "--detach");
  const { reason } = (await w.run("fails")).json;
  const page = await visit((await dashboard(w)).url);
  const entries = page.locator(".runs > a");
  await shows(page, ".runs > a:first-child", /@@asks.*1 question/);
  expect(await entries.first().getByRole("img").getAttribute("aria-label")).toBe("needs an answer");
  expect(await entries.last().locator(".reason").textContent()).toBe(reason);
  await expect.poll(() => page.title()).toBe("(1) Runs · Cordon");

  // Far more runs than one page holds. Only the last is real.
  await page.route("**/api/runs", async (route) => {
    const [real] = await (await route.fetch()).json();
    await route.fulfill({
      json: [...Array.from({ length: 150 }, (_, n) => ({ ...real, id: `copy${1000 + n}` })), real],
    });
  });
  await page.getByRole("button", { name: "Show more" }).click();
  await entries.last().click();
  await shows(page, "h1", "@@fails");
  await page.goBack();
  await expect.poll(() => entries.count()).toBe(151);
  await inSight(entries.last());
  await page.unrouteAll({ behavior: "ignoreErrors" });
});
