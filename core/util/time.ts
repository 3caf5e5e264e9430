export const DAY_MS = 24 * 60 * 60_000;

/** Node fires a longer timer at once. */
export const LONGEST_TIMER_MS = 2 ** 31 - 1;
