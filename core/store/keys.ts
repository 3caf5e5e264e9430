// Every name that Cordon uses in Redis.

export const QUEUE = { prefix: "cordon", name: "tasks" };

/**
 * BullMQ's keys start with this. These follow it:
 *
 *   <job>                  a hash, with the job's `priority` and the name `pb` of the worker that took it
 *   <job>:lock             the token of the activation that holds the job
 *   de:<id>, dn:<id>       the job that has a deduplication id, and the one to add when that has finished
 *   wait, active           lists of jobs
 *   prioritized, delayed   sorted sets of jobs
 *   stalled                the set of jobs that the next check for stalls examines
 *   marker                 what idle workers block on
 *   meta                   a hash of the queue's settings
 */
export const QUEUE_KEYS = `${QUEUE.prefix}:${QUEUE.name}:`;

/** A hash of the wakes that follow from a write and are not yet known to be in the queue. */
export const PENDING_WAKES = "cordon:owed";

/** A hash of the runs that are safe in an archive and that nobody follows. */
export const RELEASED = "cordon:released";

/** With a run's id: the length of its log when another machine than its starter's fetched it and removed it. */
export const FETCHED = "cordon:fetched:";

/** A hash of the money that each task has reserved for a call under way. */
export const HELD = "cordon:held";

/** Followed by a day's number. What all runs have spent on it. */
export const SPENT = "cordon:spent:";

/** Never exists. Deleting it shows whether Redis takes writes. */
export const PROBE = "cordon:probe";

export const RUNS = "cordon:run:";
export const PACKS = "cordon:pack:";

/** Runs and packs gather here, under keys that expire, until they are whole. */
export const UPLOADS = "cordon:upload:";

/** A hash of the run itself and its packs. The run is in Redis exactly as long as this key is. */
export const runKey = (run: string): string => RUNS + run;

/** The rest of a run lies in these keys beside `runKey`, however many tasks it has. */
export const PARTS = {
  /** A hash of events (`task#seq`) and letters (`task@seq`), and of how many each task has (`task#`, `task@`). */
  entries: ":entries",
  /** A list of the fields of `entries`, in the order in which they were stored. */
  log: ":log",
  blobs: ":blobs",
  /** Blob ids, scored by how long the log was when they came. */
  arrivals: ":arrivals",
  ledger: ":ledger",
  /** A hash of reasons by task. */
  cancelled: ":cancelled",
  /** The ids of writes that have no event to be recognised by. */
  writes: ":writes",
};

/** Beside `runKey` too: a set of the deduplication ids of the run's jobs. It stays when a restore replaces the parts. */
export const JOBS = ":jobs";

export const coolDownKey = (account: string): string => `cordon:cool:${account}`;

/** Channels are shared by all the databases of a server, so their names hold the database's number. */
export const channelsOf = (db: number) => ({
  /** `mail <task>` and `cancel <task>`, for the activations under way. */
  tasks: `cordon:${db}:news`,
  /** Carries nothing. Its subscribers are the workers. */
  workers: `cordon:${db}:workers`,
  /** Followed by a worker's name. That worker subscribes for as long as it holds tasks or takes them. */
  worker: `cordon:${db}:worker:`,
  /** Followed by a worker's profile, as JSON. */
  profile: `cordon:${db}:profile:`,
  /** Followed by a run's id. Its host subscribes. */
  host: `cordon:${db}:host:`,
  /** `<run> <message>`, where the run is `*` for all. */
  alerts: `cordon:${db}:trouble`,
  /** Followed by a run's id. Announces that its log has grown. */
  log: `cordon:${db}:log:`,
});
export type Channels = ReturnType<typeof channelsOf>;

/** How long these stay: a pack that no run uses, an upload that was cut off, and the record of a fetched run. */
export const KEEP_MS = { pack: 6 * 3_600_000, upload: 3_600_000, fetched: 90 * 24 * 3_600_000 };
