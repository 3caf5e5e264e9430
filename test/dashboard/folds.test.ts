import fc from "fast-check";
import { expect, test } from "vitest";
import { excerpt } from "../../interfaces/dashboard/excerpt.js";
import { safeJson } from "../../interfaces/dashboard/html.js";
import { Spans } from "../../interfaces/dashboard/spans.js";

const focus = { maxLines: 100, end: "end" } as const;
const marked = ({ lines }) => lines.flatMap(({ text, mark }) => (mark ? text.slice(...mark) : []));
const squeezed = (text) => text.replace(/\s+/g, " ").trim();

test("whatever the evidence check would find is marked, however it is wrapped", () => {
  const text = fc.string({ unit: fc.constantFrom("a", "b", "é", "(", "*", " ", "\n", "\t", "\r\n"), maxLength: 60 });
  const property = fc.property(text, text, text, (before, middle, after) => {
    const quote = squeezed(middle);
    expect(squeezed(marked(excerpt(before + middle + after, { ...focus, quote })).join(" "))).toBe(quote);
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});

test("a quote is found through colours, deep in a long output and far along a line", () => {
  const whole = `${"noise\n".repeat(5000)}${"x".repeat(9000)} \u001b[32m12\u001b[0m passed\n${"noise\n".repeat(5000)}`;
  const shown = excerpt(whole, { ...focus, quote: "12 passed" });
  expect(shown).toMatchObject({ first: 4976, total: 10_001 });
  expect(marked(shown)).toEqual(["12 passed"]);
  expect(JSON.stringify(shown).length).toBeLessThan(5000);
});

test("in a file, only the cited lines are searched", () => {
  expect(excerpt("x\ny\nx\n", { ...focus, quote: "x", lines: [2, 3] }).lines).toEqual([
    { text: "x" },
    { text: "y", cited: true },
    { text: "x", cited: true, mark: [0, 1] },
  ]);
  expect(marked(excerpt("x\ny\n", { ...focus, quote: "x", lines: [2] }))).toEqual([]);
});

test("a timeline has each worker's stretch, the waits, and where a worker was lost", () => {
  const workers = [];
  const spans = new Spans(workers, 0);
  const events = [
    [1, { type: "task.activated", worker: "a", crashes: 0 }],
    [2, { type: "task.parked", waitsFor: "approval" }],
    [5, { type: "task.activated", worker: "a", crashes: 0 }],
    [6, { type: "model.requested" }],
    [20, { type: "task.activated", worker: "b", crashes: 1 }],
    [22, { type: "turn.stopped" }],
    [30, { type: "task.activated", worker: "a", crashes: 0 }],
    [31, { type: "turn.started" }],
  ];
  for (const [time, event] of events) spans.add(event, time);
  expect(workers).toEqual(["a", "b"]);
  expect(spans.all).toEqual([
    { from: 0, to: 1, waitsFor: "worker" },
    { from: 1, to: 2, worker: 0 },
    { from: 2, to: 5, waitsFor: "approval" },
    { from: 5, to: 6, worker: 0, lost: true },
    { from: 6, to: 20, waitsFor: "worker" },
    { from: 20, to: 22, worker: 1 },
    { from: 31, worker: 0 },
  ]);
});

test("characters that could disguise a command are spelled out", () => {
  expect(JSON.parse(safeJson({ command: "ls\u202e\r\u001b[2K\n" }))).toEqual({ command: "ls‹U+202E›␍‹U+001B›[2K\n" });
});
