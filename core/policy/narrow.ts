import { type Access, accessOf, isReserved } from "./access.js";
import { stemOf } from "./glob.js";
import { hostMatches } from "./hosts.js";
import type { Grant, Layer } from "./limits.js";
import { samplesOf } from "./network.js";

const isEmpty = ({ write, hide = [], network, env, agents, permissions = {} }: Layer): boolean =>
  !(write || network || env || agents) && [hide, ...Object.values(permissions)].every((list) => !list?.length);

/** Globs whose stems part ways share no path. Other pairs may, and get no warning. */
function mayOverlap(one: string, other: string): boolean {
  const stem = stemOf(other);
  return stemOf(one).every((name, index) => name === (stem[index] ?? name));
}

function whyNoWrite(parent: Grant, access: Access, glob: string): string | undefined {
  const list = parent.find(({ write }) => write && !write.some((allowed) => mayOverlap(allowed, glob)));
  if (list) return `${list.from} allows ${list.write?.join(", ") || "no changes"}.`;
  const stem = stemOf(glob).join("/");
  return stem && access.hidden(stem) ? "it is hidden." : undefined;
}

function whyNoHost(parent: Grant, access: Access, pattern: string): string | undefined {
  const verdicts = samplesOf([pattern, ...parent.flatMap(({ network }) => network ?? [])])
    .filter((target) => hostMatches(pattern, ...target))
    .map((target) => access.host(...target));
  if (verdicts.some(({ verdict }) => verdict === "allow")) return undefined;
  return verdicts.some(({ verdict }) => verdict === "ask")
    ? `the run does not have it. Allow it with --allow-host ${pattern}.`
    : "a list or rule above rules it out.";
}

function whyNoVariable(parent: Grant, access: Access, { kind }: Layer, name: string): string | undefined {
  if (isReserved(name)) return "model keys and the Redis address are never granted.";
  if (kind === "run" || access.variables.includes(name)) return undefined;
  const list = parent.find((layer) => layer.kind !== "run" && layer.env && !layer.env.includes(name));
  return list ? `${list.from} does not list it.` : `the run does not have it. Allow it with --env ${name}.`;
}

/** The one way to make a child's grant. Warnings name what the layer asks for and plainly cannot have. */
export function narrow(parent: Grant, layer: Layer): { grant: Grant; warnings: string[] } {
  if (isEmpty(layer)) return { grant: parent, warnings: [] };
  const grant = [...parent, layer];
  // A ceiling asks for nothing.
  if (layer.kind === "worker") return { grant, warnings: [] };

  const access = accessOf(parent);
  const refused = (verb: string, asked: string[] | undefined, whyNot: (item: string) => string | undefined) =>
    (asked ?? []).flatMap((item) => {
      const why = whyNot(item);
      return why ? [`${layer.from} asks to ${verb} ${item}, but ${why}`] : [];
    });
  const warnings = [
    ...refused("write", layer.write, (glob) => whyNoWrite(parent, access, glob)),
    ...refused("reach", layer.kind === "run" ? [] : layer.network, (host) => whyNoHost(parent, access, host)),
    ...refused("use", layer.env, (name) => whyNoVariable(parent, access, layer, name)),
    ...[...(layer.write ?? []), ...(layer.hide ?? [])]
      .filter((glob) => glob.startsWith("!"))
      .map(
        (glob) =>
          `${layer.from} lists ${glob}, but ! makes no exception: it is part of a name. To protect a path, deny Edit(path).`,
      ),
  ];
  return { grant, warnings };
}
