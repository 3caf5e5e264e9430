// What a run in this repository would meet.
import { resolveModel } from "../../../core/protocol/models.js";
import type { Run } from "../../../core/protocol/run.js";
import { type Env, stateHome } from "../../../core/util/places.js";
import { oneLine, plural } from "../../../core/util/text.js";
import type { Draft } from "../../../orchestrator/run/start/draft.js";
import type { Backend } from "../../../sandbox/sandbox.js";
import { keyProblem } from "../../../worker/models/endpoint.js";
import { tryCommand } from "../../../worker/proof/try.js";
import { type Finding, failed, ok, warning } from "./finding.js";

export const describeRepository = ({ repo, run }: Draft): Finding[] => [
  ok("repository", `${repo.top}, with ${plural(run.config.agents.length, "agent")}`),
  ...[...new Set(run.warnings)].map((text) => warning("config", text)),
];

export function checkKey({ root, config }: Run, env: Env): Finding {
  const problem = keyProblem(resolveModel(root.model, config.models), env);
  return problem ? failed("model", problem) : ok("model", `${root.model} is set up; no request was sent`);
}

const IGNORED = "If it passes outside, it may need ignored build output: build in `verify`, or use `sandbox.carry`.";

/** A check that fails may be the very job for a run, so only one that cannot start is a fault. */
export async function checkVerify({ run, blobs }: Draft, backend: Backend, env: Env): Promise<Finding> {
  const { verify } = run.root;
  if (!verify)
    return warning("verify", "None is set, so only the agents' own checks back a run. `cordon init` proposes one.");
  const { exit, output } = await tryCommand({ run, backend, home: stateHome(env), env, blobs }, verify);
  const command = `\`${oneLine(verify)}\``;
  if (exit === 0) return ok("verify", `${command} passes in a sandbox`);
  const cure = "Put it on your PATH, or provide it with `setup`, `sandbox.mounts` or `image` in cordon.yaml.";
  const finding =
    exit === 126 || exit === 127
      ? failed("verify", `${command} needs a program that the sandbox lacks. ${cure}`)
      : warning(
          "verify",
          `${command} runs in a sandbox, and fails on your files as they are (exit ${exit}). ${IGNORED}`,
        );
  return { ...finding, output: output.trimEnd().split("\n").slice(-15).join("\n").slice(-4000) };
}
