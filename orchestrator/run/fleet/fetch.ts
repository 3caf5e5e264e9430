// Gives a run whose host has gone an archive on this machine, so that this process can host it and land its work.

import { existsSync } from "node:fs";
import { resolveCommit } from "../../../core/git/commits.js";
import { findRepo } from "../../../core/git/repo.js";
import { packFile, type Run } from "../../../core/protocol/run.js";
import type { Store } from "../../../core/store/store.js";
import { UsageError } from "../../../core/util/errors.js";
import { oneLine } from "../../../core/util/text.js";
import { Archive } from "../archive/archive.js";
import type { ArchivedRun } from "../archive/runs.js";
import type { ProcessContext } from "../context.js";

/** A new archive has only its record. Its first host fills it from Redis. */
export async function archiveHere({ cwd, env, home }: ProcessContext, store: Store, run: Run): Promise<ArchivedRun> {
  const { id, base } = run;
  const archive = new Archive(home, id);
  if (archive.exists) return { archive, record: archive.record() };
  if ((await store.followers(id)).hosted)
    throw new UsageError(`Run ${id} still has its host, which will land it. To follow it: cordon watch ${id}`);
  const repo = await findRepo(cwd, env);
  if (!(await resolveCommit(repo, base.head))) {
    const clone = `a clone of ${oneLine(run.repository ?? "its repository")}`;
    throw new UsageError(`Run ${id} started from ${base.head}, which is not here. Use ${clone} that has that commit.`);
  }
  for (const { name } of base.packs)
    if (!existsSync(packFile(home, name))) await store.fetchPack(name, packFile(home, name));

  await store.markFetched(id);
  archive.prepare();
  const repository = { top: repo.top, commonDir: repo.commonDir };
  // `local` names folders of the machine that it came from.
  return { archive, record: archive.saveRecord({ repository, sandbox: "remote", run: { ...run, local: undefined } }) };
}
