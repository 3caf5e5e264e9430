import type { Node, ParseError } from "jsonc-parser";
import { Data, MAX_NESTING, type Path, tooDeep } from "./data.js";
import { FileError } from "./problem.js";
import { fold } from "./spelling.js";
import { lineFinder } from "./text.js";

function offsetOf(tree: Node | undefined, path: Path): number {
  let [node, offset] = [tree, 0];
  for (const key of path) {
    const named = (same: (name: string) => boolean) => node?.children?.find((pair) => same(pair.children?.[0]?.value));
    const member =
      node?.type === "array"
        ? node.children?.[Number(key)]
        : (named((name) => name === key) ?? named((name) => fold(name) === fold(key)));
    offset = member?.offset ?? offset;
    node = member?.type === "property" ? member.children?.[1] : member;
  }
  return offset;
}

/** JSON, with comments and trailing commas forgiven. Throws `FileError`. */
export async function parseJson(text: string, file: string): Promise<Data> {
  const { parseTree, printParseErrorCode } = await import("jsonc-parser");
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
  return new Data(file, tree && valueAt(tree, 0), (path) => lineOf(offsetOf(tree, path)));
}
