// What a run takes from the user's machine beside the repository, and the settings that can take nothing.

import type { Repo } from "../../../core/git/repo.js";
import { accessOf } from "../../../core/policy/access.js";
import { covers } from "../../../core/policy/glob.js";
import type { Grant } from "../../../core/protocol/grant.js";
import type { Local } from "../../../core/protocol/local.js";
import { formatList, oneLine } from "../../../core/util/text.js";
import { findCarried } from "../../../sandbox/environment/carry.js";
import { findOutside } from "../../../sandbox/environment/outside.js";
import type { Project } from "../../config/project.js";
import type { RunSettings } from "./settings.js";

export function environmentOf(
  repo: Repo,
  ignored: string[],
  { carry, include, mounts, granted }: Project,
  grant: Grant,
  { proof = true, remote }: RunSettings & { remote?: boolean },
): { local: Local; builtAt?: number; warnings: string[] } {
  const { builtAt, warnings, ...carried } = findCarried(repo.top, ignored, { carry, include, proof });
  const local = { checkout: repo.top, ...carried, ...findOutside(repo, carried.carried), mounts };
  if (remote) {
    const unused = [...(include.length > 0 ? ["sandbox.include"] : []), ...(carry?.length ? ["sandbox.carry"] : [])];
    const warning = `Remote workers get nothing that git ignores, whatever is in ${formatList(unused)}. Make those files in \`setup\`.`;
    // It may yet be resumed on this machine, where nothing would then guard against an old build.
    const withoutBuilds = { ...local, carried: local.carried.filter((path) => !local.built.includes(path)) };
    return { local: withoutBuilds, warnings: unused.length > 0 ? [warning] : [] };
  }
  const hidden = carried.included.filter(covers(accessOf(grant).hide)).map((path) => oneLine(path));
  if (hidden.length > 0) warnings.push(`sandbox.include has no effect on what is hidden: ${formatList(hidden, 3)}.`);
  const unset = granted.env.filter((name) => repo.env[name] === undefined);
  if (unset.length > 0) warnings.push(`sandbox.env names what is not set here: ${formatList(unset, 5)}.`);
  return { local, builtAt, warnings };
}
