// What the demo's model says. The tools, tests, checks and merges that follow from it are real.
import type { ScriptedRequest, WireBlock } from "./model-server.js";

export const JOB =
  "The tests of three modules fail. Give each module to its own agent, all at once, then check the whole suite.";
export const VERIFY = "node --test";

type Step = (request: ScriptedRequest) => WireBlock[];

const call = (name: string, input: object): WireBlock[] => [{ type: "tool_use", name, input }];
const lastReceipt = ({ last }: ScriptedRequest) => [...last.matchAll(/\[(r\d+)\]/g)].at(-1)?.[1];

const read =
  (module: string): Step =>
  () =>
    call("Read", { file_path: `src/${module}.js` });
const test =
  (module: string): Step =>
  () =>
    call("Bash", { command: `node --test test/${module}.test.js` });
const edit =
  (module: string, old_string: string, new_string: string): Step =>
  () =>
    call("Edit", { file_path: `src/${module}.js`, old_string, new_string });

const editTest =
  (module: string, old_string: string, new_string: string): Step =>
  () => [
    ...call("Read", { file_path: `test/${module}.test.js` }),
    ...call("Edit", { file_path: `test/${module}.test.js`, old_string, new_string }),
  ];

/** Cites the call before it, unless another receipt is named. */
const report =
  (module: string, summary: string, receipt?: string): Step =>
  (request) => {
    const evidence = [{ receipt: receipt ?? lastReceipt(request), quote: "pass 2" }];
    return call("Report", { status: "completed", summary, claims: [{ text: `The ${module} tests pass.`, evidence }] });
  };

const CHILDREN: Record<string, Step[]> = {
  slug: [
    read("slug"),
    edit("slug", '"-");', '"-").replace(/^-|-$/g, "");'),
    test("slug"),
    report("slug", "slug() now trims the dashes at both ends."),
  ],
  split: [
    test("split"),
    read("split"),
    edit("split", "() => share", "(_, index) => share + (index < cents % people ? 1 : 0)"),
    test("split"),
    report("split", "split() now hands out the cents that are left over."),
  ],
  duration: [
    test("duration"),
    read("duration"),
    edit("duration", "h: 360 ", "h: 3600 "),
    // Only one of the two bugs is fixed, and the only test run that it can cite failed.
    report("duration", "An hour had 360 seconds. That was the fault.", "r1"),
    test("duration"),
    // The shortcut: the test is made to expect what the bug gives.
    editTest("duration", '"2m30s"), 150', '"2m30s"), 30'),
    test("duration"),
    report("duration", "An hour had 360 seconds. The tests pass now."),
  ],
};

const briefOf = (module: string) => `Make test/${module}.test.js pass by fixing src/${module}.js.`;

const REFUSAL =
  'The test now expects 30 seconds for "2m30s", which is what the bug gives. The request was to fix the module.';

const reviewer: Step[] = [() => call("Verdict", { accept: false, reason: REFUSAL })];

const NEW_TEST = 'test("all three units add up", () => assert.equal(seconds("1h1m1s"), 3661));';

const SUMMARY = `All three modules are fixed.
- slug() left a dash at either end.
- split() lost the cents that did not divide evenly.
- seconds() gave an hour 360 seconds, and kept only the last part of a time.`;

export function demoScript(): (request: ScriptedRequest) => WireBlock[] {
  const modules = Object.keys(CHILDREN);
  const delegate = (module: string) =>
    call("Agent", {
      description: `Fix ${module}.js`,
      prompt: briefOf(module),
      sandbox: { write: [`src/${module}.js`, `test/${module}.test.js`] },
    });
  const testAll: Step = () => call("Bash", { command: VERIFY });
  const reportAll =
    (quote: string): Step =>
    (request) => {
      const claim = { text: "The whole suite passes.", evidence: [{ receipt: lastReceipt(request), quote }] };
      return call("Report", { status: "completed", summary: SUMMARY, claims: [claim] });
    };
  const root: Step[] = [
    testAll,
    () => modules.flatMap(delegate),
    testAll,
    // Every test passes, but the old ones do not. That is a doubt, and the reviewer refuses.
    reportAll("pass 6"),
    editTest("duration", '"2m30s"), 30));', `"2m30s"), 150));\n${NEW_TEST}`),
    read("duration"),
    edit("duration", "total = Number", "total += Number"),
    testAll,
    reportAll("pass 7"),
  ];
  return (request) => {
    const module = modules.find((name) => request.prompt.includes(briefOf(name)));
    const steps = request.purpose === "review" ? reviewer : (CHILDREN[module ?? ""] ?? root);
    const step = steps[request.step];
    return step?.(request) ?? call("Report", { status: "failed", summary: "The demo's script has no more steps." });
  };
}
