// A run as one self-contained page.
import { messageOf } from "../../core/util/errors.js";
import { findRun } from "../../orchestrator/run/archive/runs.js";
import type { Site } from "../../orchestrator/run/site.js";
import type { Snapshot } from "./data.js";
import { pageOf } from "./html.js";
import { Reader } from "./reader.js";
import { RunResources } from "./resources.js";
import type { Words } from "./story.js";

/** The real error would name folders of this machine. */
const UNREADABLE = "This could not be read when the page was saved: the run's repository or archive was incomplete.";

export async function snapshotPage(site: Site, task: string, words: Words): Promise<string> {
  const reader = new Reader(await findRun(site, task), words).advance();
  const paths = reader.overview().rows.flatMap(({ id }) => {
    const claims = [...reader.story(id).claims.keys()].map((key) => `claim/${id}/${key}`);
    return [`detail/${id}`, `diff/${id}`, ...claims];
  });
  const snapshot: Snapshot = { run: reader.view.root.id, task, resources: {} };
  const troubles = new Set<string>();
  const explain = (error: unknown) => {
    troubles.add(messageOf(error));
    return UNREADABLE;
  };
  const resources = new RunResources(site, reader, explain);
  try {
    for (const path of ["overview", ...paths]) {
      snapshot.resources[path] = await resources.get(path).then(
        (value) => ({ value }),
        (error: unknown) => ({ error: explain(error) }),
      );
    }
  } finally {
    await resources.close();
  }
  for (const trouble of troubles) site.notify(`The page is incomplete. ${trouble}`);
  return pageOf(snapshot).html;
}
