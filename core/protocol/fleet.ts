// What a worker tells the rest of its fleet about itself.
import * as z from "zod";

/** The most that a worker lets be spent, in dollars. What counts against each is spent on any worker. */
export const MoneyCeilings = z.object({
  perRun: z.number().positive().optional(),
  /** For all runs together, in a day of UTC. */
  perDay: z.number().positive().optional(),
});
export type MoneyCeilings = z.infer<typeof MoneyCeilings>;

export const WorkerProfile = z.object({
  name: z.string(),
  version: z.string().optional(),
  sandbox: z.string().optional(),
  startedAt: z.number(),
  slots: z.number(),
  maxUsd: MoneyCeilings,
  /** It takes no more tasks, and stops once it has handed back those that it has. */
  draining: z.boolean(),
});
export type WorkerProfile = z.infer<typeof WorkerProfile>;
