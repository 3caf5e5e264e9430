import { execFileSync } from "node:child_process";
import fc from "fast-check";
import { expect, test } from "vitest";
import { commandFiller } from "../../orchestrator/config/batch/command.js";
import { Template } from "../../orchestrator/config/batch/template.js";
import { Located } from "../../orchestrator/config/read/located.js";

const fill = (command: string, item: string) =>
  commandFiller(new Template(new Located("batch.yaml", command, () => 1, ["verify"]), ["item"]))(
    new Map([["item", item]]),
  );

const PIECES = [
  "'",
  '"',
  "\\",
  "$(echo ran)",
  "`echo ran`",
  "$HOME",
  "*",
  "?",
  "{a,b}",
  " ",
  "\n",
  ";",
  "#",
  "~",
  "é",
  "a",
];
const values = fc.sample(fc.array(fc.constantFrom(...PIECES), { maxLength: 6 }), { seed: 6, numRuns: 25 });

test.each([
  "printf '<%s>' {{item}}",
  "printf '<%s>' '{{item}}'",
  'printf "<%s>" "{{item}}"',
  "printf '<%s>' $'{{item}}'",
  "printf %s \\<{{item}}\\>",
  '# it\'s a comment\nprintf %s "<"\'{{item}}\'">"',
  `printf %s "$(printf '<%s>' "{{item}}")"`,
  `printf %s "$(printf '<%s>' {{item}})"`,
  `name={{item}}; printf '<%s>' "$name"`,
  `for one in {{item}}; do printf '<%s>' "$one"; done`,
  `sh -c 'printf "<%s>" {{item}}'`,
  `env A=1 bash -c "printf '<%s>' '{{item}}'"`,
  `sh -c 'printf "<%s>" "$1"' sh {{item}}`,
  `eval printf "'<%s>'" {{item}}`,
])("a value stays text in %j", (command) => {
  const items = [...PIECES, "", ...values.map((pieces) => pieces.join(""))];
  const script = items.map((item) => `${fill(command, item)}\nprintf '\\0'`).join("\n");
  const printed = execFileSync("bash", ["--norc", "-c", script], { env: { PATH: process.env.PATH } }).toString();
  expect(printed.split("\0").slice(0, -1)).toEqual(items.map((item) => `<${item}>`));
});

test.each([
  "echo $(( {{item}} + 1 ))",
  "[[ {{item}} -eq 1 ]]",
  "echo `echo {{item}}`",
  "echo ${x:-{{item}} }",
  "cat <<END\n{{item}}\nEND",
  "true # {{item}}",
  "echo test -e {{item}} | sh",
  "echo '{{item}}",
])("only a plain value may stand in %j", (command) => {
  expect(fill(command, "12")).toBe(command.replace("{{item}}", "12"));
  expect(() => fill(command, "a b")).toThrow(/^batch.yaml:1: "a b" cannot be quoted safely/);
});

test("a value cannot become part of an expansion", () => {
  expect(() => fill('echo "${{item}}"', "(echo ran)")).toThrow(/part of a \$variable/);
});
