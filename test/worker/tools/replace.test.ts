import fc from "fast-check";
import { expect, test } from "vitest";
import { replace } from "../../../worker/tools/files/replace.js";
import { decode, encode, withLf } from "../../../worker/tools/files/text.js";

test.each([
  ["dollar signs", "a b", "a", "$& $$ $1", "$& $$ $1 b"],
  ["CRLF", "a\r\nb\r\nc\r\n", "a\nb", "a\nx\nb", "a\r\nx\r\nb\r\nc\r\n"],
  ["CRLF as typed", "a\r\nb\r\n", "a\r\nb", "x\r\ny", "x\r\ny\r\n"],
  ["a match that starts with an ending", "a\r\nb\r\n", "\nb", "", "a\r\n"],
  ["a last line without an ending", "a\r\nb", "b", "b\nc", "a\r\nb\r\nc"],
  ["mixed endings", "a\r\nb\nc\r\nd\n", "a\nb\nc\n", "a\nb\nC\n", "a\r\nb\nC\r\nd\n"],
  ["an LF part of a mixed file", "a\r\nb\nc\n", "b", "b\nx", "a\r\nb\nx\nc\n"],
  ["trailing spaces", "k  \na \t\nb\nz  \n", "a\nb", "a\nB", "k  \na \t\nB\nz  \n"],
  [
    "curly quotes",
    "“x”\nsay(“hi”) – 1\nend\n",
    'say("hi") - 1\nend',
    'say("hi") - 1\nEND',
    "“x”\nsay(“hi”) – 1\nEND\n",
  ],
  ["the exact match before a forgiven one", "it’s it's", "it's", "x", "it’s x"],
  ["removing trailing spaces", "a  \nb\n", "a  \nb", "a\nb", "a\nb\n"],
])("an edit handles %s", (_, text, from, to, wanted) => {
  expect(replace(text, from, to, false).text).toBe(wanted);
});

test.each([
  ["a\nb\na\n", "a", "b", /matches 2 times \(from line 1, 3\).*replace_all/],
  ["aaa", "aa", "b", /matches 2 times/],
  ["a", "a", "a", /the same/],
  ["a", "z", "b", /Read the file again/],
  ["a\n", "1\ta", "b", /line numbers/],
  ["x\n\tif (a)\n\t\tb\n", "  if (a)\n    b", "c", /Line 2 has it with other indentation/],
  ["const answer = compute(42);", "const answer = 1;", "const answer = compute(42);", /may have been made/],
  ["start\nmiddle\nend\n", "start\nother\nend", "x", /not in the file/],
])("an edit of %j from %j is refused", (text, from, to, message) => {
  expect(() => replace(text, from, to, false)).toThrow(message);
});

test("replacing all agrees with replaceAll, whatever the line endings", () => {
  const text = (minLength) => fc.string({ unit: fc.constantFrom("a", "b", "\n", "$"), minLength, maxLength: 8 });
  const check = (before, from, after, to, ending) => {
    const lf = before + from + after;
    fc.pre(from !== to && lf.includes("\n"));
    const edited = replace(lf.replaceAll("\n", ending), from, to, true).text;
    expect(withLf(edited)).toBe(lf.replaceAll(from, () => to));
    expect(edited).toBe(withLf(edited).replaceAll("\n", ending));
  };
  fc.assert(fc.property(text(0), text(1), text(0), text(0), fc.constantFrom("\n", "\r\n"), check), { seed: 1 });
});

test("any bytes that count as text come back as they were", () => {
  const marks = fc.constantFrom([], [0xef, 0xbb, 0xbf], [0xff, 0xfe], [0xfe, 0xff]);
  const check = (mark, body) => {
    const bytes = Buffer.from([...mark, ...body]);
    expect(encode(decode(bytes))).toEqual(bytes);
  };
  fc.assert(fc.property(marks, fc.uint8Array({ min: 1 }), check), { seed: 1, numRuns: 500 });
});
