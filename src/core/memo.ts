/** Does `work` once for each object, for as long as that object lives. Neither it nor the result may be changed. */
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
