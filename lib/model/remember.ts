const KEPT = 4;

/**
 * For a pure function that is called in runs with the same arguments, by identity. It keeps only the last few results,
 * which costs less than a table would. No argument may be changed afterwards.
 */
export function rememberRecent<Args extends unknown[], Result>(
  compute: (...args: Args) => Result,
): (...args: Args) => Result {
  const recent: { args: Args; result: Result }[] = [];
  let oldest = 0;
  return (...args) => {
    for (const entry of recent) if (areIdentical(entry.args, args)) return entry.result;
    const result = compute(...args);
    recent[oldest] = { args, result };
    oldest = (oldest + 1) % KEPT;
    return result;
  };
}

/** For a pure function of an object that is never changed. A result is kept for as long as its object is. */
export function rememberEach<Key extends object, Result>(compute: (key: Key) => Result): (key: Key) => Result {
  const results = new WeakMap<Key, Result>();
  return (key) => {
    if (!results.has(key)) results.set(key, compute(key));
    return results.get(key) as Result;
  };
}

function areIdentical(a: unknown[], b: unknown[]): boolean {
  for (let index = 0; index < a.length; index++) if (a[index] !== b[index]) return false;
  return a.length === b.length;
}
