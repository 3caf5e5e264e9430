// YAML, JSON and TOML, each parsed into a value that knows its lines.

import { type Node, type ParseError, parseTree, printParseErrorCode } from "jsonc-parser";
import { parse, TomlError } from "smol-toml";
import * as yaml from "yaml";
import { messageOf } from "../../../core/util/errors.js";
import { checkNesting, FileError, Located, MAX_NESTING, type Path, quoted, tooDeep } from "./located.js";
import { normalizeKey } from "./spelling.js";
import { lineFinder } from "./text.js";

const ERROR_MESSAGES: Partial<Record<yaml.YAMLError["code"], string>> = {
  TAB_AS_INDENT: "YAML cannot be indented with tabs. Use spaces.",
  MULTIPLE_DOCS: "A second YAML document starts here. Remove the --- above it.",
  BLOCK_AS_IMPLICIT_KEY: 'A value holds ": ", or the next line is indented too far. Quote the value or align the line.',
  BAD_DQ_ESCAPE: "A backslash between double quotes starts an escape. Use single quotes.",
  TAG_RESOLVE_FAILED: "YAML reads a value that starts with ! as a tag. Put it in quotes.",
};

function describeYamlError({ code, message }: yaml.YAMLError): string {
  if (/^Implicit (map )?keys/.test(message)) {
    return 'This is not "key: value". Check for a missing colon, or a missing space after it.';
  }
  return ERROR_MESSAGES[code] ?? `This is not valid YAML: ${message}. Check the indentation, quotes and brackets.`;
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

function yamlOffset(document: yaml.Document, path: Path): number {
  let node: unknown = document.contents;
  let offset = 0;
  for (const key of path) {
    const pairs = yaml.isMap(node) ? node.items : [];
    const pair =
      pairs.find((item) => String(item.key) === key) ??
      pairs.find((item) => normalizeKey(String(item.key)) === normalizeKey(key));
    node = yaml.isSeq(node) ? node.items[Number(key)] : pair?.value;
    const marker = pair?.key ?? node;
    if (!yaml.isNode(marker)) break;
    offset = marker.range?.[0] ?? offset;
  }
  return offset;
}

/** Finds unknown aliases and repeated keys. The parser gives no line for the first, and is slow to find the second. */
function checkNodes(document: yaml.Document, fail: (offset: number, message: string) => never): void {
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
function keepAsText(document: yaml.Document, key: string): void {
  yaml.visit(document, {
    Scalar(_, node, above) {
      if (typeof node.value !== "number" && typeof node.value !== "boolean") return;
      if (above.some((one) => yaml.isPair(one) && normalizeKey(String(one.key)) === key)) node.value = node.source;
    },
  });
}

/** `firstLine` is the line of `file` at which the text starts. Throws `FileError`. */
export function parseYaml(text: string, file: string, firstLine = 1, { verbatim = "" } = {}): Located {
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
    fail(unclosed ? source.slice(0, fault.pos[0]).trimEnd().length : fault.pos[0], describeYamlError(fault));
  }
  checkNodes(document, fail);
  if (verbatim) keepAsText(document, verbatim);

  let value: unknown;
  try {
    value = document.toJS({ maxAliasCount: 10_000 });
  } catch (error) {
    fail(0, `The YAML cannot be expanded: ${messageOf(error)}. Use fewer aliases.`);
  }
  checkNesting(value, { file, line: firstLine });
  return new Located(file, value, (path) => lineOf(yamlOffset(document, path)));
}

function jsonOffset(tree: Node | undefined, path: Path): number {
  let [node, offset] = [tree, 0];
  for (const key of path) {
    const named = (same: (name: string) => boolean) => node?.children?.find((pair) => same(pair.children?.[0]?.value));
    const member =
      node?.type === "array"
        ? node.children?.[Number(key)]
        : (named((name) => name === key) ?? named((name) => normalizeKey(name) === normalizeKey(key)));
    offset = member?.offset ?? offset;
    node = member?.type === "property" ? member.children?.[1] : member;
  }
  return offset;
}

/** JSON, with comments and trailing commas forgiven. Throws `FileError`. */
export function parseJson(text: string, file: string): Located {
  const lineOf = lineFinder(text);
  const where = (offset: number) => ({ file, line: lineOf(offset) });
  const errors: ParseError[] = [];
  let tree: Node | undefined;
  try {
    tree = parseTree(text, errors, { allowTrailingComma: true, allowEmptyContent: true });
  } catch (error) {
    throw error instanceof RangeError ? tooDeep(where(0)) : error;
  }
  if (errors[0]) {
    const fault = printParseErrorCode(errors[0].error).replace(/\B[A-Z]/g, " $&");
    const message = `This is not valid JSON: ${fault.toLowerCase()}. Check the commas, quotes and brackets.`;
    throw new FileError(where(errors[0].offset), message);
  }

  function valueAt({ type, value, offset, children = [] }: Node, depth: number): unknown {
    if (depth > MAX_NESTING) throw tooDeep(where(offset));
    if (type === "array") return children.map((item) => valueAt(item, depth + 1));
    if (type !== "object") return value;
    const members = new Map<string, unknown>();
    for (const [key, member] of children.map((pair) => pair.children ?? [])) {
      if (!key || !member) continue;
      // A second list of rules or hooks would silently replace the first. A repeated "//" is only a comment.
      if (members.has(key.value) && member.children) {
        throw new FileError(where(key.offset), `"${key.value}" is set twice. Join the two.`);
      }
      members.set(key.value, valueAt(member, depth + 1));
    }
    return Object.fromEntries(members);
  }
  return new Located(file, tree && valueAt(tree, 0), (path) => lineOf(jsonOffset(tree, path)));
}

/** The TOML parser gives no positions, so each key of the path is searched for, from the line of the one before it. */
function tomlLine(text: string, path: Path): number {
  const keysOf = (line: string) => /^\s*\[*([^=\]]*)[=\]]/.exec(line)?.[1]?.replace(/["']/g, "").split(".") ?? [];
  const lines = text.split("\n");
  let at = 0;
  for (const key of path) {
    const holds = (line: string, index: number) =>
      index >= at && keysOf(line).map(normalizeKey).includes(normalizeKey(key));
    at = Math.max(at, lines.findIndex(holds));
  }
  return at + 1;
}

/** Throws `FileError`. */
export function parseToml(text: string, file: string): Located {
  try {
    const value = parse(text);
    checkNesting(value, { file, line: 1 });
    return new Located(file, value, (path) => tomlLine(text, path));
  } catch (error) {
    if (!(error instanceof TomlError)) throw error;
    const fault = error.message.split("\n")[0]?.replace("Invalid TOML document: ", "");
    throw new FileError({ file, line: error.line }, `This is not valid TOML: ${fault}. Check the quotes and brackets.`);
  }
}
