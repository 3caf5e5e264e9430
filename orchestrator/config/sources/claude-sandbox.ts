// The limits in the `sandbox` key of Claude Code's settings, as deny rules.

import type { Permissions } from "../../../core/protocol/grant.js";
import { within } from "../../../core/protocol/names.js";
import { userHome } from "../../../core/util/places.js";
import { pathFrom } from "../files.js";
import { readRule } from "../permissions/rules.js";
import { type Located, quoted } from "../read/located.js";
import { Anything, looseMap, TextList, validate } from "../read/validate.js";
import type { Scope } from "../scope.js";
import { realOrSame } from "../state.js";

const texts = TextList.optional();

const Sandbox = looseMap({
  filesystem: looseMap({ denyRead: texts, allowRead: texts, denyWrite: texts }).optional(),
  network: looseMap({ deniedDomains: texts }).optional(),
  credentials: Anything,
});

/** Relative paths start at `folder`. Unlike in a rule, `/path` is absolute. */
export function readClaudeSandbox(scope: Scope, written: Located, folder: string): Permissions {
  const data = validate(written, Sandbox);
  const files = data.at("filesystem");
  const home = realOrSame(userHome(scope.env));
  const pathOf = ({ value }: Located<string>) => pathFrom(folder, value.trim(), home);
  const deny = (tool: string, item: Located<string>, specifier: string) =>
    readRule(scope, item.with(`${tool}(${specifier})`), "deny");

  const exceptions = files.at("allowRead").items();
  const reads = files
    .at("denyRead")
    .items()
    .flatMap((item) => {
      const path = pathOf(item);
      const reopened = exceptions.filter((one) => within(path, pathOf(one)) && pathOf(one) !== path);
      // The usual way to keep commands in a project is to deny the home folder and allow the project.
      if (reopened.some((one) => within(pathOf(one), scope.root))) return [];
      for (const one of reopened.filter((other) => within(scope.root, pathOf(other))))
        scope.warn(one, `allowRead makes no exception in Cordon, so ${quoted(one.value)} stays hidden. Deny less.`);
      return deny("Read", item, `/${path}`);
    });
  const writes = files
    .at("denyWrite")
    .items()
    .flatMap((item) => deny("Edit", item, `/${pathOf(item)}`));
  const hosts = data
    .at("network")
    .at("deniedDomains")
    .items()
    .flatMap((item) => deny("WebFetch", item, `domain:${item.value.replace(/:\d+$/, "")}`));
  if (data.value.credentials) {
    const cure = "Tasks get only the variables that you grant. List files under sandbox.hide in cordon.yaml.";
    scope.warn(data.at("credentials"), `sandbox.credentials has no effect in Cordon. ${cure}`);
  }
  return { deny: [...reads, ...writes, ...hosts] };
}
