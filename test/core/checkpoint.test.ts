import { expect, test } from "vitest";
import { Checkpoint, entryOf } from "../../core/protocol/checkpoint.js";

const versions = [null, ...["base", "one", "two"].map((text) => entryOf("100644", Buffer.from(text)))];
const paths = Array.from({ length: 700 }, (_, index) => `d${index % 350}/f${index}`).sort();
const base = new Map(paths.map((path, index) => [path, versions[index % 2]]));
const differences = (from, to) =>
  paths.flatMap((path) =>
    from.get(path) === to.get(path) ? [] : { path, before: from.get(path), after: to.get(path) },
  );

test("checkpoints that share their older changes behave as plain lists of files", () => {
  let seed = 1;
  const pick = (list) => {
    seed = (seed * 48271) % 2147483647;
    return list[seed % list.length];
  };
  const history = [{ files: base, checkpoint: Checkpoint.base }];
  for (let step = 0; step < 80; step++) {
    const last = history.at(-1);
    const files = new Map(last.files);
    for (let count = pick([1, 5, 120]); count > 0; count--) files.set(pick(paths), pick(versions));
    const checkpoint = last.checkpoint.with(differences(last.files, files));
    const changed = differences(base, files);
    expect(checkpoint.changes).toEqual(changed);
    for (const other of [last, pick(history)]) {
      expect(checkpoint.since(other.checkpoint)).toEqual(differences(other.files, files));
      expect(other.checkpoint.since(checkpoint)).toEqual(differences(files, other.files));
    }
    const [folder] = pick(paths).split("/");
    expect(checkpoint.changesBeneath(folder)).toBe(changed.some(({ path }) => path.startsWith(`${folder}/`)));
    history.push({ files, checkpoint });
  }
});
