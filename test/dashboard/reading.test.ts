import { expect } from "vitest";
import { packagePath } from "../../core/util/places.js";
import { agent, bash, call, report, world } from "../support/world.js";
import { browserTest, follow, shows, visit } from "./browser.js";
import { dashboard, multiply, savedPage } from "./fixture.js";

const claims = (...claims) => call("Report", { status: "completed", summary: "Fixed.", claims });

async function teamRun() {
  const w = await world({
    files: { "sum.js": "// Adds.\nexport const sum = (a, b) => a - b;\n", "AGENTS.md": "Be brief.\n" },
    scripts: {
      root: [
        agent("child"),
        bash("seq 30000"),
        ({ task }) =>
          claims(
            { text: "It counts far.", evidence: [{ receipt: "r2", quote: "15000 15001" }] },
            { text: "It adds.", evidence: [{ file: "sum.js", lines: [2], quote: "a + b" }] },
            { text: "The child did it.", evidence: [{ task: `${task}.1` }] },
          ),
      ],
      child: [
        bash("echo 1 failed; exit 3"),
        report("Too early.", { receipt: "r1", quote: "0 failed" }),
        bash("sed -i 's/a - b/a + b/' sum.js; echo 0 failed"),
        report("All pass.", { receipt: "r3", quote: "0 failed" }),
      ],
    },
  });
  expect((await w.run("root", "--verify", "grep -q 'a + b' *.js")).code).toBe(0);
  return w;
}

async function readThrough(page) {
  await shows(page, ".report", /Proof.*went from failing to passing.*unknown.*Files.*sum\.js.*source.*\+1 −1/s);
  await shows(page, ".evidence .title", /seq 30000.*exit 0/);
  expect(await page.locator(".lines mark").allTextContents()).toEqual(["15000", "15001"]);
  const [box, mark] = [
    await page.locator(".lines").boundingBox(),
    await page.locator(".lines mark").first().boundingBox(),
  ];
  expect(mark.y > box.y && mark.y < box.y + box.height, "the quote is in sight").toBe(true);

  await follow(page, /It adds/);
  await shows(page, '.cited[data-line="2"] mark', "a + b");
  await follow(page, /The child did it/);
  await follow(page, /All pass/);
  await shows(page, ".lines mark", "0 failed");
  await follow(page, /Too early/);
  await shows(page, ".evidence", /contradicted.*exited with 3, not 0.*exit 3.*1 failed.*not found/s);

  await follow(page, /^steps/i);
  await page.locator("summary", { hasText: "echo 1 failed" }).click();
  await shows(page, ".call pre", "1 failed");
  await follow(page, /^diff/i);
  await shows(page, ".hunks .added", "a + b");
  await follow(page, /^context/i);
  await shows(page, ".manifest", "AGENTS.md");
  await page.goBack();
  await shows(page, ".hunks .removed", "a - b");
}

browserTest("a claim leads to the output, the lines or the task behind it", async () => {
  const w = await teamRun();
  const page = await visit((await dashboard(w)).url);
  await follow(page, /@@root/);
  await readThrough(page);
});

browserTest("a saved page does the same with no network, no controls and no path of the machine", async () => {
  const w = await teamRun();
  const { html, url } = await savedPage(w);
  for (const folder of [w.root, packagePath("agents")]) expect(html).not.toContain(folder);
  const page = await visit(url, { offline: true });
  await readThrough(page);
  expect(await page.locator("form, .button").count()).toBe(0);
  expect(await page.evaluate(() => performance.getEntriesByType("resource").length)).toBe(0);
});

browserTest("agents' text stays text, served or saved, and fits a phone", async () => {
  const text = `</script><!--<script><img src=x onerror="window.ran=1"><a href="x">$& ${"w".repeat(200)}`;
  const w = await world({
    scripts: {
      root: [[text, agent("child", { description: text })], "Done."],
      child: [
        [text, call("Write", { file_path: "<img src=x>", content: text }), bash(`echo '${text}'`)],
        report(text, { receipt: "r2", quote: text }),
      ],
    },
  });
  await w.run("root");
  for (const { url } of [await dashboard(w, "last.1"), await savedPage(w, "last.1")]) {
    const page = await visit(url, { viewport: { width: 360, height: 700 } });
    for (const [tab, selector] of [
      [/^report/i, ".lines mark"],
      [/^steps/i, ".message"],
      [/^diff/i, ".added"],
    ]) {
      await follow(page, tab);
      await shows(page, selector, text);
      expect(await page.locator("img, main script, a:not([href^='#'])").count()).toBe(0);
      const beyond = await page.$$eval(".card, .card *:not(.clipped *)", (all) =>
        all.flatMap((one) => (one.getBoundingClientRect().right > innerWidth ? one.className : [])),
      );
      expect(beyond).toEqual([]);
    }
    expect(await page.evaluate("window.ran")).toBeUndefined();
  }
});

browserTest("the context view marks a compaction, and gives each request's manifest", async () => {
  const w = await world({ scripts: { root: [bash("seq 2000"), "Done."] } });
  const { run } = (await w.run("root")).json;
  await w.cordon("send", run, "/compact");
  await w.cordon("send", run, "Go on.");
  const page = await visit(`${(await dashboard(w, run)).url}/context`);
  await shows(page, ".context", /A summary after request 2 took/);
  expect(await page.locator(".compaction").count()).toBe(1);
  await shows(page, ".manifest", "user");
  await page.getByRole("slider").press("Home");
  await shows(page, "h3", "Manifest of request 1");
  const sources = await page.locator(".manifest code").allTextContents();
  expect(sources.filter((source) => ["tools", "prompt", "user"].includes(source))).toEqual(["tools", "prompt"]);
});

browserTest("a thousand tasks make a few dozen rows, and the keyboard reaches each", async () => {
  const w = await world({ scripts: { root: [agent("child"), "Done."], child: [bash("true"), "Done."] } });
  const { run } = (await w.run("root")).json;
  multiply(w, run, 1000);
  const page = await visit((await dashboard(w, run)).url);
  const [tree, rows] = [page.getByRole("tree"), page.getByRole("treeitem")];
  const chosen = (text) => shows(page, '[aria-selected="true"]', text);
  await tree.press("End");
  await chosen("copy 1000");
  expect(await rows.count()).toBeLessThan(50);
  await tree.press("ArrowUp");
  await shows(page, "h2", "copy 999");
  await tree.press("ArrowLeft");
  await chosen("orchestrator");
  await tree.press("ArrowLeft");
  await expect.poll(() => rows.count()).toBe(1);
  await page.getByRole("searchbox").fill("COPY 512");
  await shows(page, '[role="treeitem"]', "copy 512");
  expect(await rows.count()).toBe(2);
});
