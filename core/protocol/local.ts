import * as z from "zod";

/** What a worker on the user's own machine may show of it. A remote worker ignores this. */
export const Local = z.object({
  /** The user's checkout. The workspace appears at this path. */
  checkout: z.string(),
  /** Ignored dependency folders that exist in the checkout, relative to it. */
  carried: z.array(z.string()),
  /** Other folders to show read-only: `sandbox.mounts`, and the user's own hook and skill folders. */
  mounts: z.array(z.string()),
});
export type Local = z.infer<typeof Local>;
