export const isRecord = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null && !Array.isArray(value);

/** It never looks below `levels`, so no value can overflow the stack. */
export const nestsDeeperThan = (value: unknown, levels: number): boolean =>
  typeof value === "object" &&
  value !== null &&
  (levels === 0 || Object.values(value).some((inner) => nestsDeeperThan(inner, levels - 1)));

/** A copy of a JSON value, with each string in it changed. Keys stay as they are. */
export const mapStrings = <Value extends object>(value: Value, change: (text: string) => string): Value =>
  JSON.parse(JSON.stringify(value), (_key, inner) => (typeof inner === "string" ? change(inner) : inner));
