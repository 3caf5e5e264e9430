import { readFileSync } from "node:fs";
import { expect } from "vitest";
import { packagePath } from "../../core/util/places.js";
import { agent, bash, call, report, world } from "../support/world.js";
import { browserTest, follow, inSight, shows, visit } from "./browser.js";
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

browserTest("evidence opens where it matters, and a link or a read that fails says so", async () => {
  const w = await world({
    scripts: {
      root: [
        agent("child"),
        bash("seq 300"),
        call("Report", { status: "completed" }),
        claims(
          { text: "It counts.", evidence: [{ receipt: "r2" }] },
          { text: "Made up.", evidence: [{ receipt: "r9" }] },
        ),
        claims(
          { text: "It counted.", evidence: [{ receipt: "r2" }] },
          { text: "It helped.", evidence: [{ task: "1" }] },
        ),
      ],
      child: [bash("echo fine"), report("All is fine.", { receipt: "r1" })],
    },
  });
  await w.run("root");
  expect((await w.cordon("show")).stdout).toMatch(/task 1 {2}child.*\n.*All is fine/);
  const { url } = await dashboard(w, "last");
  const page = await visit(url);
  await page.locator(".lines").scrollIntoViewIfNeeded();
  await inSight(page.locator('.lines [data-line="300"]'));
  await shows(page, ".report .section", /Sent back to the agent.*summary.*r9/s);
  expect(await page.locator(".report .section", { hasText: "Sent back" }).locator(".line").count()).toBe(2);

  await page.route("**/claim/**", (route) => route.abort(), { times: 1 });
  await follow(page, /It helped.*task 1/);
  await shows(page, '.evidence [role="alert"]', "does not answer");
  await shows(page, ".evidence .child", "All is fine.");

  await follow(page, /^steps/i);
  await page.locator("summary", { hasText: "seq 300" }).click();
  expect(await page.locator(".call pre").evaluate((pre) => pre.scrollHeight - pre.scrollTop - pre.clientHeight)).toBe(
    0,
  );
  await follow(page, /It counts/);
  await shows(page, ".evidence", /as it stood when.*It counts\./);
  for (const claim of ["999-0", "nonsense"]) {
    await page.goto(`${url}/report/${claim}`);
    await shows(page, '.report [role="alert"]', "a claim that this report does not have");
    expect(await page.locator(".evidence").count()).toBe(0);
  }
});

browserTest("a batch counts only its tasks, and leads to the one that did not land", async () => {
  const batch = `verify: "! test -e bad"\ntasks:\n  - { id: a, prompt: "@@good" }\n  - { id: b, prompt: "@@bad", verify: "true" }\n`;
  const w = await world({
    files: { "batch.yaml": batch },
    scripts: { good: ["Done."], bad: [bash("touch bad"), report("Made.", { file: "bad" })] },
  });
  await w.cordon("batch", "batch.yaml", "--proof", "off");
  const page = await visit((await dashboard(w)).url);
  await follow(page, /2 tasks/);
  await shows(page, ".failures", "Its change still makes");
  expect(await page.locator(".chip").allTextContents()).toEqual(["1 completed", "1 failed"]);
  expect(await page.getByLabel("Message").count()).toBe(0);
  await page.locator(".failures a").click();
  await shows(page, ".report", /Sent back to the agent.*Your change breaks the tree/s);
  await follow(page, /^steps/i);
  await shows(page, ".step:last-child", /dropped.*Its change still makes/);
  expect(await page.locator(".step .label.good", { hasText: "completed" }).count()).toBe(0);

  for (const colorScheme of ["light", "dark"] as const) {
    await page.emulateMedia({ colorScheme });
    for (const [tone, ratio] of await page.evaluate(pillContrasts))
      expect(ratio, `${tone} in ${colorScheme}`).toBeGreaterThanOrEqual(4.5);
  }
});

/** By WCAG's formula, for a pill of each tone. It runs in the page. */
function pillContrasts() {
  const canvas = document.createElement("canvas").getContext("2d");
  const luminance = (...layers) => {
    for (canvas.fillStyle of layers) canvas.fillRect(0, 0, 1, 1);
    const [r, g, b] = Array.from(canvas.getImageData(0, 0, 1, 1).data, (c) => ((c / 255 + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const pill = document.querySelector(".heading .pill");
  return ["good", "bad", "warn", "live", "quiet"].map((tone) => {
    pill.className = `pill ${tone}`;
    const { color, backgroundColor } = getComputedStyle(pill);
    const ratio =
      luminance(color) / luminance(getComputedStyle(document.documentElement).backgroundColor, backgroundColor);
    return [tone, Math.max(ratio, 1 / ratio)];
  });
}

browserTest("cited images are drawn, served or saved, an SVG stays inert, and `show` names copies", async () => {
  const png = readFileSync(packagePath("docs", "images", "dashboard-light.png"));
  const gif = "R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7";
  const w = await world({
    files: { "old.png": png },
    scripts: {
      root: [
        bash(`echo ${gif} | base64 -d > /tmp/shot`),
        call("Read", { file_path: "/tmp/shot" }),
        report("See.", { file: "old.png" }, { receipt: "r2" }, { file: "chart.svg" }),
      ],
    },
  });
  const site = await w.site();
  const svg = `<svg xmlns="http://www.w3.org/2000/svg" width="7" height="7"><script>fetch("${site.url}")</script><image href="${site.url}"/></svg>`;
  w.write({ "chart.svg": svg });
  expect((await w.run("root")).json.claims[0].evidence[0].found.excerpt).toBeUndefined();

  for (const { url } of [await savedPage(w), await dashboard(w, "last")]) {
    const page = await visit(url);
    for (const [pointer, type, width] of [
      [/old\.png/, "PNG", png.readUInt32BE(16)],
      [/See.*Read/, "GIF", 1],
      [/chart\.svg/, "SVG", 7],
    ]) {
      await follow(page, pointer);
      await expect.poll(() => page.getByAltText(type).evaluate((image) => image.naturalWidth)).toBe(width);
    }
    await shows(page, ".lines", "<script>");
    if (url.startsWith("file:")) continue;
    await follow(page, /^steps/i);
    await page.locator("summary", { hasText: /^Read/ }).click();
    await page.getByAltText("GIF").waitFor();
  }
  expect(site.visits).toEqual([]);

  const copies = ({ stdout }) => stdout.match(/\/\S+\/images\/\S+/g).map((path) => readFileSync(path, "base64"));
  const shown = await w.cordon("show");
  expect(shown.stdout).toContain("It is a GIF image, 1x1, 42 bytes.");
  expect(copies(shown)).toEqual([png.toString("base64"), gif]);
  expect(copies(await w.cordon("show", "last", "r2"))).toEqual([gif]);
});
