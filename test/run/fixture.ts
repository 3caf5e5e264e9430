import { blocksOf, report, world } from "../support/world.js";

export * from "../support/world.js";

/** The tool results that a script's last request held, in call order. */
export function resultsOf(w, script = "root") {
  const blocks = w.model
    .steps(script)
    .at(-1)
    .body.messages.flatMap(({ content }) => blocksOf(content));
  return blocks
    .filter(({ type }) => type === "tool_result")
    .map(({ content, is_error }) => ({
      text: blocksOf(content)
        .flatMap(({ text }) => text ?? [])
        .join("\n"),
      images: blocksOf(content).filter(({ type }) => type === "image"),
      failed: is_error === true,
    }));
}

/** One run that makes these calls, a step each. `said` has each one's result under its name, without the receipt. */
export async function makeCalls(
  calls,
  { flags = [], before = (_world) => {}, ending = report("Done."), ...options } = {},
) {
  const w = await world({ ...options, scripts: { root: [...Object.values(calls), ending], ...options.scripts } });
  await before(w);
  const { json, code } = await w.run("root", ...flags);
  const all = resultsOf(w);
  const byName = (pick) => Object.fromEntries(Object.keys(calls).map((name, index) => [name, pick(all[index])]));
  const said = byName((result) => result?.text.replace(/\s*\[r\d+\]$/, ""));
  return { w, json, code, said, results: byName((result) => result) };
}

export const ofType = (events, wanted) => events.filter(({ type }) => type === wanted);
