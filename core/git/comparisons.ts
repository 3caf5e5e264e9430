// The work on files' contents that can take seconds. This is also the whole of the thread that does it for large ones.
import { likenesses } from "./likeness.js";
import { isBinary, mergeText } from "./merge-text.js";
import { patchText } from "./patch-text.js";

const COMPARISONS = {
  /** Undefined if a version is binary. */
  merge: (versions: [Buffer, Buffer, Buffer]): { content: Uint8Array; clean: boolean } | undefined =>
    versions.some(isBinary) ? undefined : mergeText(...versions),
  patch: patchText,
  likeness: likenesses,
};
export type Comparisons = typeof COMPARISONS;

export interface Job {
  name: keyof Comparisons;
  /** A Buffer reaches another thread as a plain array of bytes. */
  contents: Uint8Array[];
  options?: unknown;
}

export default function work({ name, contents, options }: Job): unknown {
  const buffers = contents.map(({ buffer, byteOffset, length }) => Buffer.from(buffer, byteOffset, length));
  return Reflect.apply(COMPARISONS[name], undefined, [buffers, options]);
}
