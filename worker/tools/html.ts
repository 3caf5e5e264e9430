import { convert } from "html-to-text";
import { withinLimit } from "./time-limit.js";

/** A page's readable text, with its links made absolute. A huge or deeply nested one only loses its tags. */
export function htmlText(html: string, url: string): string {
  try {
    return withinLimit(() => laidOut(html, url)) ?? withoutTags(html);
  } catch {
    return withoutTags(html);
  }
}

const withoutTags = (html: string): string =>
  html
    .replace(/<[^<>]*>/g, " ")
    .replace(/ +/g, " ")
    .trim();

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
