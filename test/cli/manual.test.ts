import { existsSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { marked } from "marked";
import { expect, test } from "vitest";
import { createProgram } from "../../interfaces/cli/program.js";
import { PAGES } from "../docs/pages.js";

function outline(page: string) {
  const links: string[] = [];
  const anchors: string[] = [];
  marked.walkTokens(marked.lexer(readFileSync(page, "utf8")), (token) => {
    if (token.type === "link") links.push(token.href);
    if (token.type === "html") links.push(...(token.raw.match(/(?<=src(set)?=")[^"]+/g) ?? []));
    if (token.type === "heading")
      anchors.push(
        token.text
          .toLowerCase()
          .replace(/[^\w -]/g, "")
          .replaceAll(" ", "-"),
      );
  });
  return { links, anchors };
}

test.each(PAGES)("every link in %s leads to a file and a heading", (page) => {
  const broken = outline(page).links.filter((link) => {
    if (URL.canParse(link)) return false;
    const [path, anchor] = link.split("#");
    const file = path ? join(dirname(page), path) : page;
    return !existsSync(file) || (anchor && !outline(file).anchors.includes(anchor));
  });
  expect(broken).toEqual([]);
});

test("the README links to every page", () => {
  expect(["README.md", ...outline("README.md").links]).toEqual(expect.arrayContaining(PAGES));
});

test("the reference names every command and flag, and no other", async () => {
  const reference = readFileSync("docs/reference.md", "utf8");
  const { commands } = createProgram();
  const names = commands.map((command) => command.name());
  const flags = commands.flatMap(({ options }) => options.map(({ long }) => long));
  const ofOtherPrograms = ["--format", "--global", "--test"];

  expect(new Set(reference.match(/(?<=\bcordon )[a-z]+/g))).toEqual(new Set(names));
  expect(new Set(reference.match(/--[a-z][a-z-]*/g))).toEqual(
    new Set([...flags, "--help", "--version", ...ofOtherPrograms]),
  );
});
