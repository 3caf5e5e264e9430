// Bounds what a finished run's archive keeps of files that were later overwritten or deleted.

import type { Archive } from "./archive.js";

const KEPT_BYTES = 64 * 2 ** 20;
const CHECKPOINT_START = '[{"path":';

const idsIn = (text: string): string[] => text.match(/\b[0-9a-f]{40}\b/g) ?? [];

/** Discards the largest of those versions until the rest fit. Only a fork or a shell at an earlier receipt needs them. */
export function discardOldVersions(archive: Archive): void {
  // What a working tree or a remote has had may be any version, and the next change is merged against it.
  if (archive.applied || archive.shipped()) return;
  const sizes = archive.blobSizes();
  const sizeOf = (id: string) => sizes.get(id) ?? 0;
  const bytesOf = (ids: string[]) => ids.reduce((sum, id) => sum + sizeOf(id), 0);
  if (bytesOf([...sizes.keys()]) <= KEPT_BYTES) return;

  const versions = oldVersions(archive).sort((a, b) => sizeOf(b) - sizeOf(a));
  const discarded: string[] = [];
  let surplus = bytesOf(versions) - KEPT_BYTES;
  for (const id of versions) {
    if (surplus <= 0) break;
    discarded.push(id);
    surplus -= sizeOf(id);
  }
  if (discarded.length > 0) archive.discardBlobs(discarded);
}

/** The contents that calls wrote, which no task still has, and which no merge, commit, stored checkpoint or other entry names. */
function oldVersions(archive: Archive): string[] {
  const written = new Set<string>();
  const current = new Map<string, string | undefined>();
  const named = new Set(idsIn(JSON.stringify(archive.record().run)));
  const committing = new Set<string>();
  let previous = "";
  for (const entries of archive.journal().read()) {
    for (const entry of entries) {
      const json = JSON.stringify(entry);
      if (entry.type === "files.changed") {
        for (const { path, before, after } of entry.changes) {
          if (after) written.add(after.oid);
          // A file with conflict markers lands as it was before them.
          if (after?.marked && before) named.add(before.oid);
          current.set(`${entry.task} ${path}`, after?.oid);
        }
      } else for (const id of idsIn(entry.type === "subagent.merged" ? previous + json : json)) named.add(id);
      previous = json;
      // A pull request repeats each of the agent's commits, with the files as they were at the end of that call.
      if (entry.type === "git.committed") committing.add(entry.task);
      if (entry.type === "tool.completed" && committing.delete(entry.task))
        for (const id of current.values()) if (id) named.add(id);
    }
  }
  const inUse = new Set([...current.values(), ...named]);
  const unused = () => [...written].filter((id) => !inUse.has(id));
  if (unused().length === 0) return [];
  for (const id of named) {
    const content = written.has(id) ? undefined : archive.findBlob(id)?.toString();
    if (content?.startsWith(CHECKPOINT_START)) for (const file of idsIn(content)) inUse.add(file);
  }
  return unused();
}
