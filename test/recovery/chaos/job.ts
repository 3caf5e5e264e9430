// The work that a chaos run does. Every command appends, so an effect that is lost or doubled shows in the files.
import { agent, bash, report } from "../../support/world.js";

const LINES = [1, 2, 3];
const numbers = (count) => Array.from({ length: count }, (_, index) => index + 1);

/** A root, which starts `leads` tasks, each of which starts `leaves` more. */
export function jobOf({ leads, leaves }) {
  const scripts = {};
  const files = {};
  /** Each leaf's file is committed with one line, which a damaged checkout would lose. */
  const committed = {};

  /** The pause keeps commands under way long enough for faults to fall inside them. */
  const append = (name, text) => bash(`echo ${text} >> ${name}.txt; sleep 0.2`);

  function leaf(name) {
    scripts[name] = [...LINES.map((line) => append(name, line)), report("done", { file: `${name}.txt` })];
    committed[`${name}.txt`] = "0\n";
    files[`${name}.txt`] = [0, ...LINES].map((line) => `${line}\n`).join("");
    return agent(name);
  }

  /** Its last line counts the finished files that have been merged into it. */
  function parent(name, children, pattern, merged) {
    const count = append(name, `$(grep -lx -e ${LINES.length} -e before ${pattern} | wc -l)`);
    scripts[name] = [append(name, "before"), children, count, report("done", { file: `${name}.txt` })];
    files[`${name}.txt`] = `before\n${merged}\n`;
    return agent(name, { subagent_type: "orchestrator" });
  }

  const lead = (name) =>
    parent(
      name,
      numbers(leaves).map((number) => leaf(`${name}-${number}`)),
      `${name}-*`,
      leaves,
    );
  parent(
    "root",
    numbers(leads).map((number) => lead(`lead${number}`)),
    "lead*",
    leads * (leaves + 1),
  );
  return { scripts, committed, files, steps: Object.values(scripts).flat().length };
}
