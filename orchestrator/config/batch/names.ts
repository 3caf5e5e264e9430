// Tasks are named for people: `types-packages-api`, not `types-17`.

const ITEM_CHARACTERS = 32;

/** A long path keeps its end, which tells most. */
function slugOf(item: string): string {
  const words = item.normalize("NFKD").replace(/\p{M}/gu, "").match(/\w+/g) ?? [];
  const slug = words.join("-");
  if (slug.length <= ITEM_CHARACTERS) return slug;
  return item.includes("/")
    ? slug.slice(-ITEM_CHARACTERS - 1).replace(/^\w*-|^\w/, "")
    : slug.slice(0, ITEM_CHARACTERS + 1).replace(/-\w*$|\w$/, "");
}

/** Gives names that differ in any letter case, from each other and from all of `ids`. */
export function namer(ids: string[]): (id: string, item: string, index: number) => string {
  const taken = new Set(ids.map((id) => id.toLowerCase()));
  const repeats = new Map<string, number>();
  return (id, item, index) => {
    const stem = `${id}-${slugOf(item) || index + 1}`;
    let [name, repeat] = [stem, repeats.get(stem.toLowerCase()) ?? 1];
    while (taken.has(name.toLowerCase())) name = `${stem}-${++repeat}`;
    repeats.set(stem.toLowerCase(), repeat);
    taken.add(name.toLowerCase());
    return name;
  };
}
