import type { Document, YAMLError } from "yaml";
import { messageOf } from "../../../core/util/errors.js";
import { checkNesting, Data, MAX_NESTING, type Path, tooDeep } from "./data.js";
import { FileError, quoted } from "./problem.js";
import { fold } from "./spelling.js";

type Yaml = typeof import("yaml");

const CURES: Partial<Record<YAMLError["code"], string>> = {
  TAB_AS_INDENT: "YAML cannot be indented with tabs. Use spaces.",
  MULTIPLE_DOCS: "A second YAML document starts here. Remove the --- above it.",
  BLOCK_AS_IMPLICIT_KEY: 'A value holds ": ", or the next line is indented too far. Quote the value or align the line.',
  BAD_DQ_ESCAPE: "A backslash between double quotes starts an escape. Use single quotes.",
  TAG_RESOLVE_FAILED: "YAML reads a value that starts with ! as a tag. Put it in quotes.",
};

function cureFor({ code, message }: YAMLError): string {
  if (/^Implicit (map )?keys/.test(message)) {
    return 'This is not "key: value". Check for a missing colon, or a missing space after it.';
  }
  return CURES[code] ?? `This is not valid YAML: ${message}. Check the indentation, quotes and brackets.`;
}

/** Text that was pasted from a page is often indented with no-break spaces. */
const withPlainIndents = (text: string): string =>
  text.replace(/^[ \u00a0]+/gm, (indent) => " ".repeat(indent.length)).replace(/^( *(?:[\w-]+:|-))\u00a0/gm, "$1 ");

/** The parser takes seconds to find that it has run out of stack. */
function depthOffset(text: string): number | undefined {
  let depth = 0;
  for (const { 0: token, index } of text.matchAll(/[[\]{}]|(?:- ){256}/g)) {
    depth = "]}".includes(token) ? Math.max(0, depth - 1) : depth + token.length;
    if (depth > MAX_NESTING * 4) return index;
  }
  return undefined;
}

function offsetOf(yaml: Yaml, document: Document, path: Path): number {
  let node: unknown = document.contents;
  let offset = 0;
  for (const key of path) {
    const pairs = yaml.isMap(node) ? node.items : [];
    const pair =
      pairs.find((item) => String(item.key) === key) ?? pairs.find((item) => fold(String(item.key)) === fold(key));
    node = yaml.isSeq(node) ? node.items[Number(key)] : pair?.value;
    const marker = pair?.key ?? node;
    if (!yaml.isNode(marker)) break;
    offset = marker.range?.[0] ?? offset;
  }
  return offset;
}

/** Faults that the parser lets pass, finds slowly, or finds without a place. */
function checkNodes(yaml: Yaml, document: Document, fail: (offset: number, message: string) => never): void {
  const anchors = new Set<string | undefined>();
  yaml.visit(document, (_, node) => {
    if (yaml.isAlias(node) && !anchors.has(node.source)) {
      fail(node.range?.[0] ?? 0, `YAML reads *${node.source} as an alias. Put it in quotes.`);
    }
    if (yaml.isScalar(node) || yaml.isCollection(node)) anchors.add(node.anchor);
    const keys = new Set<unknown>();
    for (const { key } of yaml.isMap(node) ? node.items : []) {
      if (!yaml.isScalar(key)) continue;
      if (keys.has(key.value)) fail(key.range?.[0] ?? 0, `${quoted(key.value)} is set twice. Keep one.`);
      keys.add(key.value);
    }
  });
}

/** Keeps `3.10` and `007` as they were written, in the lists beneath every `key`. */
function keepAsText(yaml: Yaml, document: Document, key: string): void {
  yaml.visit(document, {
    Scalar(_, node, above) {
      if (typeof node.value !== "number" && typeof node.value !== "boolean") return;
      if (above.some((one) => yaml.isPair(one) && fold(String(one.key)) === key)) node.value = node.source;
    },
  });
}

/** `firstLine` is the line of `file` at which the text starts. Throws `FileError`. */
export async function parseYaml(text: string, file: string, firstLine = 1, { verbatim = "" } = {}): Promise<Data> {
  // In a bundle, a CommonJS package that is imported lazily has only its default export.
  const { default: yaml } = await import("yaml");
  const source = withPlainIndents(text);
  const deep = depthOffset(source);
  if (deep !== undefined) throw tooDeep({ file, line: firstLine + source.slice(0, deep).split("\n").length - 1 });

  const lineCounter = new yaml.LineCounter();
  const lineOf = (offset: number) => firstLine - 1 + Math.max(1, lineCounter.linePos(offset).line);
  const fail = (offset: number, message: string): never => {
    throw new FileError({ file, line: lineOf(offset) }, message);
  };
  const options = { lineCounter, merge: true, prettyErrors: false, uniqueKeys: false, logLevel: "error" } as const;
  const document = yaml.parseDocument(source, options);
  const fault = document.errors[0] ?? document.warnings.find(({ code }) => code === "TAG_RESOLVE_FAILED");
  if (fault) {
    // An open bracket or quote is noticed only where the next thing starts.
    const unclosed = /end with a|Missing closing/.test(fault.message);
    fail(unclosed ? source.slice(0, fault.pos[0]).trimEnd().length : fault.pos[0], cureFor(fault));
  }
  checkNodes(yaml, document, fail);
  if (verbatim) keepAsText(yaml, document, verbatim);

  let value: unknown;
  try {
    value = document.toJS({ maxAliasCount: 10_000 });
  } catch (error) {
    fail(0, `The YAML cannot be expanded: ${messageOf(error)}. Use fewer aliases.`);
  }
  checkNesting(value, { file, line: firstLine });
  return new Data(file, value, (path) => lineOf(offsetOf(yaml, document, path)));
}
