// Real Chromium, for the tests of one file. Without it they are skipped, unless CORDON_REQUIRE_CHROMIUM is set.
import { existsSync } from "node:fs";
import { type BrowserContextOptions, chromium, type Locator, type Page } from "playwright-core";
import { afterAll, expect, onTestFinished, test } from "vitest";

const PLACES = [
  "/usr/bin/chromium",
  "/usr/bin/google-chrome",
  "/usr/bin/chromium-browser",
  "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
];
const executablePath = process.env.CHROMIUM || PLACES.find((path) => existsSync(path));

if (!executablePath) {
  const advice = "Install it (apt-get install chromium), or name it in CHROMIUM.";
  if (process.env.CORDON_REQUIRE_CHROMIUM) throw new Error(`The dashboard's tests need Chromium. ${advice}`);
  process.stderr.write(`Skipping the dashboard's browser tests: there is no Chromium. ${advice}\n`);
}

export const browserTest = test.skipIf(!executablePath);

let browser;
afterAll(async () => (await browser)?.close());

/** A page that fails its test if it throws, or if it breaks its own content policy. */
export async function visit(url: string, options: BrowserContextOptions = {}): Promise<Page> {
  browser ??= chromium.launch({ executablePath });
  const page: Page = await (await browser).newPage({ viewport: { width: 1280, height: 900 }, ...options });
  const faults: string[] = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on(
    "console",
    (message) => /Content Security Policy|Trusted/.test(message.text()) && faults.push(message.text()),
  );
  onTestFinished(async () => {
    await page.close();
    expect(faults).toEqual([]);
  });
  await page.goto(url);
  return page;
}

/** Waits until the element holds the text. */
export const shows = (page: Page, selector: string, text: string | RegExp) =>
  page.locator(selector).filter({ hasText: text }).first().waitFor();

export const follow = (page: Page, name: string | RegExp) => page.getByRole("link", { name }).first().click();

export const press = (page: Page, name: string) => page.getByRole("button", { name, exact: true }).click();

export const runIs = (page: Page, status: string) => shows(page, ".heading .pill", status);

/** Waits until the element lies in the window with nothing over it. Unlike a click, it does not scroll. */
export const inSight = (locator: Locator) =>
  expect
    .poll(
      () =>
        locator.evaluate((element) => {
          const { x, y, width, height } = element.getBoundingClientRect();
          return element.contains(document.elementFromPoint(x + width / 2, y + height / 2));
        }),
      { timeout: 10_000, message: `${locator} is in sight` },
    )
    .toBe(true);
