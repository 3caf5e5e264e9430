/** Less than the road lets through, so that a page is never cut. */
export const PAGE_CHARS = 28_000;

/** As many lines from the start as fit on a page, and at least one. */
export function fill<Item>(items: Iterable<Item>, show: (item: Item) => string): string[] {
  const page: string[] = [];
  let room = PAGE_CHARS;
  for (const item of items) {
    const line = show(item);
    room -= line.length + 1;
    if (room < 0 && page.length > 0) break;
    page.push(line);
  }
  return page;
}
