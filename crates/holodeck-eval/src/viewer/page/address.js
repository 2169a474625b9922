// All that the page shows is named after the `#` of its address, so links, reloads and Back keep it.

/** @typedef {Record<string, string | null>} Changes A value that is null or empty is removed. */

/** @param {string} key */
export function setting(key) {
  return new URLSearchParams(location.hash.slice(1)).get(key) ?? "";
}

/** The address with `changes`. @param {Changes} changes */
export function link(changes, from = location.hash) {
  const settings = new URLSearchParams(from.slice(1));
  for (const [key, value] of Object.entries(changes)) {
    if (value) settings.set(key, value);
    else settings.delete(key);
  }
  return `#${settings}`;
}

/** Goes to `link(changes)` without adding to the history. @param {Changes} changes */
export function adjust(changes) {
  location.replace(link(changes));
}
