import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { parseLogEntry } from "../../core/protocol/events.js";

const stamp = { task: "abcd2345", seq: 0, at: 1 };
const reread = (line) => JSON.stringify(parseLogEntry(line));

test("every line of a format-1 archive is read back byte for byte", () => {
  const file = new URL("../fixtures/archive/format-1/jmk7rd8k/journal.jsonl", import.meta.url);
  const lines = readFileSync(file, "utf8").trimEnd().split("\n");
  expect(lines.map(reread)).toEqual(lines);
});

test.each([
  [
    "a message with its keys in any order",
    {
      message: {
        content: [
          { raw: { thinking: "t", type: "thinking", signature: "s" }, type: "thinking" },
          { input: { z: 1, a: 2 }, name: "Bash", id: "c1", type: "tool_call" },
        ],
        role: "assistant",
      },
      source: "model",
      type: "message.appended",
    },
  ],
  ["a field from a later release", { type: "warning", text: "t", severity: 2 }],
  ["a type of event from a later release", { type: "board.updated", cards: [] }],
  ["a call without input", { type: "model.tool_requested", receipt: "r1", callId: "c1", tool: "Bash" }],
  ["a wait without end", { type: "task.parked", waitsFor: "rate limit", until: Number.POSITIVE_INFINITY }],
  ["an ending without a report", { type: "turn.stopping", status: "limit", reason: "Out of steps." }],
])("%s is read back byte for byte", (_, fields) => {
  const line = JSON.stringify({ ...fields, ...stamp });
  expect(reread(line)).toBe(line);
});

test.each([
  ["entry", null],
  ["type", stamp],
  ["seq", { type: "board.updated", task: "abcd2345", at: 1 }],
  ["usd", { ...stamp, type: "model.failed", purpose: "step", error: "e", usd: "1" }],
  ["status", { ...stamp, type: "turn.stopping", reason: "r" }],
  ["changes.0.path", { ...stamp, type: "files.changed", changes: [{ path: "../a", before: null, after: null }] }],
  ["mail.answer", { ...stamp, type: "letter", mail: { kind: "answer", question: "q", answer: "maybe" } }],
])("an entry is refused for its %s", (field, entry) => {
  expect(() => parseLogEntry(JSON.stringify(entry))).toThrow(`${field}: `);
});
