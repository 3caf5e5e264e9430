// What a row finds, and how it is printed.
export interface Figure {
  name: string;
  value: number;
  unit: string;
  atMost?: number;
  atLeast?: number;
}

export type Row = (laps: number) => Promise<Figure[]>;

export const figure = (
  name: string,
  value: number,
  unit: string,
  target?: Pick<Figure, "atMost" | "atLeast">,
): Figure => ({ name, value, unit, ...target });

export const median = (values: number[]): number => values.toSorted((a, b) => a - b)[values.length >> 1] ?? Number.NaN;

/** Runs the entrants in turn, so that a slow spell of the machine falls on all. Gives each one's medians. */
export async function inTurns<Name extends string, Key extends string>(
  laps: number,
  entrants: Record<Name, () => Promise<Record<Key, number>>>,
): Promise<Record<Name, Record<Key, number>>> {
  const results = Object.fromEntries(Object.keys(entrants).map((name) => [name, [] as Record<string, number>[]]));
  for (let lap = 0; lap < laps; lap++) for (const name in entrants) results[name]?.push(await entrants[name]());
  const medians = (all: Record<string, number>[]) =>
    Object.fromEntries(Object.keys(all[0] ?? {}).map((key) => [key, median(all.map((one) => one[key] ?? 0))]));
  const entries = Object.entries(results).map(([name, all]) => [name, medians(all)]);
  return Object.fromEntries(entries);
}

/** Says whether every target is met. */
export function printFigures(row: string, figures: Figure[]): boolean {
  const meets = ({ value, atMost = Infinity, atLeast = -Infinity }: Figure) => value <= atMost && value >= atLeast;
  console.log(`\n${row}`);
  for (const one of figures) {
    const { name, value, unit, atMost, atLeast } = one;
    const target = atMost === undefined ? atLeast !== undefined && `at least ${atLeast}` : `at most ${atMost}`;
    const shown = String(Math.abs(value) >= 100 ? Math.round(value) : Number(value.toPrecision(3)));
    const verdict = target ? `${meets(one) ? "met" : "MISSED"}: ${target}` : "";
    console.log(`  ${name.padEnd(62)}${shown.padStart(7)} ${unit.padEnd(11)}${verdict}`.trimEnd());
  }
  return figures.every(meets);
}
