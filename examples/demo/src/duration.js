const SECONDS = { s: 1, m: 60, h: 360 };

/** The seconds in a time such as "90s" or "1h30m". */
export function seconds(text) {
  let total = 0;
  for (const [, amount, unit] of text.matchAll(/(\d+)([smh])/g)) {
    total = Number(amount) * SECONDS[unit];
  }
  return total;
}
