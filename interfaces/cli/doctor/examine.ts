import { findRepo } from "../../../core/git/repo.js";
import { messageOf } from "../../../core/util/errors.js";
import { stateHome } from "../../../core/util/places.js";
import { openBackend } from "../../../sandbox/backends/registry.js";
import { draftTrial } from "../../api/draft.js";
import { usualRedis } from "../../api/options.js";
import type { RunOptions } from "../../api/types.js";
import { type Finding, failed, warning } from "./finding.js";
import { checkGit, checkNode, checkPrivateRedis, checkSharedRedis, describeSandbox } from "./machine.js";
import { checkKey, checkVerify, describeRepository } from "./repository.js";

/** Yields each finding as it is made. One fault hides only the checks that depend on it. */
export async function* examine(options: Omit<RunOptions, "prompt">): AsyncGenerator<Finding> {
  const { env } = process;
  const shared = options.redis ?? usualRedis(env);
  yield checkNode();
  yield await checkGit();
  yield await (shared ? checkSharedRedis(shared) : checkPrivateRedis(env)).catch((error) => failed("redis", error));

  const draft = await findRepo(process.cwd(), env).then(
    () => draftTrial(options).catch((error) => failed("repository", error)),
    (error) => warning("repository", messageOf(error)),
  );
  const config = "run" in draft ? draft.run.config : undefined;
  const place = { home: stateHome(env), env, image: options.image ?? config?.image };
  // With a shared Redis, the sandbox and the key that count are the workers'.
  const backend = await openBackend(options.sandbox ?? "auto", place).catch((error) =>
    shared ? warning("sandbox", messageOf(error)) : failed("sandbox", error),
  );
  try {
    yield* "open" in backend ? await describeSandbox(backend, env, config?.resources) : [backend];
    if (!("run" in draft)) return yield draft;
    yield* describeRepository(draft);
    if (!shared) yield checkKey(draft.run, env);
    if (!("open" in backend)) return;
    if (draft.run.root.verify) options.onNotice?.("Trying the verify command in a sandbox…");
    yield await checkVerify(draft, backend, env).catch((error) => failed("verify", error));
  } finally {
    if ("open" in backend) await backend.close();
  }
}
