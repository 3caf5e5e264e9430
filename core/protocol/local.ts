import * as z from "zod";

const paths = z.array(z.string());

/** What a worker on the user's own machine may show of it. A remote worker ignores this. */
export const Local = z.object({
  /** The user's checkout. The workspace appears at this path. */
  checkout: z.string(),
  /** The ignored files and folders that tasks get, relative to the checkout. */
  carried: paths,
  /** Those of `carried` that `sandbox.include` names. */
  included: paths.optional(),
  /** Those of `carried` that are build output which no setting asked for. */
  built: paths.optional(),
  /** Folders of `carried` that are copied, since a build script may remove them, and a mount point cannot be removed. */
  copied: paths.optional(),
  /** Files in build output that look like secrets. */
  withheld: paths.optional(),
  /** The project's dependency folders that lie outside the checkout. */
  outside: paths.optional(),
  /** The absolute path of the Python environment to activate. */
  venv: z.string().optional(),
  /** Other folders to show read-only: `sandbox.mounts`, and the user's own hook and skill folders. */
  mounts: paths,
});
export type Local = z.infer<typeof Local>;
