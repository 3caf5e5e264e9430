import { expect, test } from "vitest";
import { htmlText } from "../../../worker/tools/html.js";

test("a page that is nested too deeply to lay out still gives its words", () => {
  expect(htmlText(`${"<div>".repeat(1_000_000)}deep <b>down</b>`, "https://example.com/")).toBe("deep down");
});
