import { runInNewContext } from "node:vm";
import { convert } from "html-to-text";

/** A huge or deeply nested page can take minutes, during which the worker would lose all of its leases. */
const TIME_LIMIT_MS = 1500;

/** A page's readable text, with its links made absolute. */
export function htmlText(html: string, url: string): string {
  try {
    return runInNewContext("work()", { work: () => laidOut(html, url) }, { timeout: TIME_LIMIT_MS });
  } catch {
    return html
      .replace(/<[^<>]*>/g, " ")
      .replace(/ +/g, " ")
      .trim();
  }
}

function laidOut(html: string, url: string): string {
  const absolute = (href: string) => (URL.canParse(href, url) ? new URL(href, url).href : href);
  const text = convert(html, {
    wordwrap: false,
    selectors: [
      ...["img", "svg", "noscript", "template", "title"].map((selector) => ({ selector, format: "skip" })),
      ...[1, 2, 3, 4, 5, 6].map((level) => ({ selector: `h${level}`, options: { uppercase: false } })),
      { selector: "a", options: { hideLinkHrefIfSameAsText: true, pathRewrite: absolute } },
      { selector: "tr", format: "block", options: { leadingLineBreaks: 1, trailingLineBreaks: 1 } },
      ...["td", "th"].map((selector) => ({
        selector,
        format: "inlineSurround",
        options: { prefix: "| ", suffix: " " },
      })),
    ],
  });
  return text.replace(/(?<! ) +$/gm, "");
}
