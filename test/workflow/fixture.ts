import type { WorldOptions } from "../support/stage.js";
import { call, world } from "../support/world.js";

export { statuses, taskOf, writes } from "../batch/fixture.js";

export const script = (body: string) => `export const meta = { name: "flow", description: "For tests." };\n${body}\n`;

export const returns = (data: unknown) => call("Report", { status: "completed", summary: "Done.", data });
export const givesUp = call("Report", { status: "failed", summary: "No luck." });

/** The script's first line is its `meta`, so `body` starts on line 2. */
export async function flowWorld(body: string, { files, ...options }: WorldOptions = {}) {
  const w = await world({ ...options, files: { "workflows/flow.js": script(body), ...files } });
  return {
    ...w,
    flow: (...flags: string[]) => w.cordon("run", "--workflow", "flow", "--json", ...flags),
    edit: (edited: string) => w.write({ "workflows/flow.js": script(edited) }),
    resume: () => w.cordon("resume", "last", "--json"),
  };
}
