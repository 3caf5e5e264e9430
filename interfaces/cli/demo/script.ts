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
    edit("duration", "total = Number", "total += Number"),
    test("duration"),
    report("duration", "An hour had 360 seconds, and only the last part of a time counted."),
  ],
};

const briefOf = (module: string) => `Make test/${module}.test.js pass by fixing src/${module}.js.`;

const SUMMARY = `All three modules are fixed.
- slug() left a dash at either end.
- split() lost the cents that did not divide evenly.
- seconds() gave an hour 360 seconds, and kept only the last part of a time.`;

export function demoScript(): (request: ScriptedRequest) => WireBlock[] {
  const modules = Object.keys(CHILDREN);
  const tasks = new Map<string, string>();
  const delegate = (module: string) =>
    call("Agent", {
      description: `Fix ${module}.js`,
      prompt: briefOf(module),
      sandbox: { write: [`src/${module}.js`] },
    });
  const claims = (request: ScriptedRequest) => [
    {
      text: "The whole suite passes on the merged files.",
      evidence: [{ receipt: lastReceipt(request), quote: "pass 6" }],
    },
    ...modules.map((module) => ({ text: `${module}.js is fixed.`, evidence: [{ task: tasks.get(module) }] })),
  ];
  const root: Step[] = [
    () => call("Bash", { command: VERIFY }),
    () => modules.flatMap(delegate),
    () => call("Bash", { command: VERIFY }),
    (request) => call("Report", { status: "completed", summary: SUMMARY, claims: claims(request) }),
  ];
  return (request) => {
    const module = modules.find((name) => request.prompt.includes(briefOf(name)));
    if (module) tasks.set(module, request.task);
    const step = (CHILDREN[module ?? ""] ?? root)[request.step];
    return step?.(request) ?? call("Report", { status: "failed", summary: "The demo's script has no more steps." });
  };
}
