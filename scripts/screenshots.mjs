// Remakes docs/images/ from a run of the demo. It needs a build and Chromium: see docs/dashboard.md.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { hostname, tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { chromium } from "playwright-core";

const folder = realpathSync(mkdtempSync(join(tmpdir(), "cordon-screenshots-")));
const env = { PATH: process.env.PATH, HOME: folder, TMPDIR: folder, CORDON_HOME: join(folder, "state") };
const cordon = resolve("dist/cordon.js");

/** The journal names this machine and the demo's temporary folder, and the images must not. */
function anonymise(run) {
  const journal = join(env.CORDON_HOME, "runs", run, "journal.jsonl");
  const text = readFileSync(journal, "utf8")
    .replaceAll(`"${hostname()}:`, '"laptop:')
    .replaceAll(folder, "")
    .replace(/\/cordon-demo-\w+/g, "");
  writeFileSync(journal, text);
  // It is now shorter than its seal says, which would count as damage.
  rmSync(join(journal, "..", "seal"));
}

async function photograph(browser, url, colorScheme) {
  const viewport = { width: 1280, height: 860 };
  const page = await browser.newPage({ colorScheme, viewport, deviceScaleFactor: 1.5, locale: "en-US" });
  await page.goto(url);
  await page.locator(".lines mark").waitFor();
  // The message box stays at the bottom of the window, so the window must hold the whole page.
  await page.setViewportSize({ ...viewport, height: await page.evaluate("document.documentElement.scrollHeight") });
  await page.screenshot({ path: `docs/images/dashboard-${colorScheme}.png` });
}

try {
  const { run } = JSON.parse(execFileSync(process.execPath, [cordon, "demo", "--json"], { env, stdio: "pipe" }));
  anonymise(run);
  const browser = await chromium.launch({ executablePath: process.env.CHROMIUM ?? "/usr/bin/chromium" });
  const ui = spawn(process.execPath, [cordon, "ui", run], { env });
  try {
    const [url] = await once(ui.stdout, "data");
    for (const scheme of ["light", "dark"]) await photograph(browser, String(url).trim(), scheme);
  } finally {
    ui.kill();
    await browser.close();
  }
} finally {
  rmSync(folder, { recursive: true, force: true });
}
