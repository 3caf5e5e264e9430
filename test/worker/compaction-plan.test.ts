import fc from "fast-check";
import { expect, test } from "vitest";
import { pruned, sizesFor, tailOf, tokensOf } from "../../worker/engines/agent/compaction-plan.js";

test.each([
  ["a large window stops at the ceiling", 1_000_000, { threshold: 150_000, recent: 20_000 }],
  ["a middling one leaves room for a reply", 100_000, { threshold: 83_616, recent: 20_000 }],
  ["a small one keeps half free", 10_000, { threshold: 5000, recent: 2000 }],
])("%s", (_, window, sizes) => expect(sizesFor(window, 150_000)).toEqual(sizes));

test("no cut parts a call from its result, keeps thinking, or keeps more than it may", () => {
  const sizes = fc.array(fc.array(fc.nat(20_000), { minLength: 1, maxLength: 4 }), { maxLength: 12 });
  const property = fc.property(sizes, fc.integer({ min: 500, max: 20_000 }), (steps, tokens) => {
    const text = (length) => ({ type: "text", text: "x".repeat(length) });
    const messages = [{ role: "user", content: [text(10)] }].concat(
      steps.flatMap((outputs, step) => [
        {
          role: "assistant",
          content: [
            { type: "thinking", raw: 1 },
            ...outputs.map((_, n) => ({ type: "tool_call", id: `${step}.${n}` })),
          ],
        },
        ...outputs.map((length, n) => ({
          role: "user",
          content: [{ type: "tool_result", callId: `${step}.${n}`, content: [text(length), text(4)] }],
        })),
      ]),
    );
    const ids = (kept, key) => kept.flatMap(({ content }) => content.flatMap((block) => block[key] ?? []));
    const { cut, tail } = tailOf(messages, tokens);
    expect(ids(tail, "callId")).toEqual(ids(tail, "id"));
    expect([cut + tail.length, cut > 0, tokensOf(tail) <= tokens]).toEqual([messages.length, true, true]);
    const kept = pruned(messages, tokens);
    expect([ids(kept, "callId"), ids(kept, "raw")]).toEqual([ids(messages, "id"), []]);
  });
  fc.assert(property, { seed: 5, numRuns: 100 });
});
