/** Caches the result of `work` for each object, for as long as that object lives. The object must not change. */
export function memo<Key extends object, Value>(work: (key: Key) => Value): (key: Key) => Value {
  const known = new WeakMap<Key, Value>();
  return (key) => {
    const value = known.get(key);
    if (value !== undefined) return value;
    const made = work(key);
    known.set(key, made);
    return made;
  };
}

/** A fold over a list that changes only at its end. Given the same list again, it adds only what is new. */
export function growingFold<Item, State>(start: () => State, add: (state: State, item: Item) => void) {
  const folds = new WeakMap<readonly Item[], { state: State; length: number; last?: Item }>();
  return (items: readonly Item[]): State => {
    const known = folds.get(items);
    const { state, length } = known && known.last === items[known.length - 1] ? known : { state: start(), length: 0 };
    for (const item of items.slice(length)) add(state, item);
    folds.set(items, { state, length: items.length, last: items.at(-1) });
    return state;
  };
}
