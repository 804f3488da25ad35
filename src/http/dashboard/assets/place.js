// What the page shows, kept in the URL so that Back, a reload and a shared link lead there again.
// It is in the fragment, which no server or proxy logs.

/** @type {{names: string[], show: (...values: string[]) => void, shown?: string}[]} */
const watchers = [];

const current = () => new URLSearchParams(location.hash.slice(1));

/** @param {string} name */
export const placeOf = (name) => current().get(name) ?? "";

/**
 * Calls `show` with the values of `names` once the operator is signed in, and when they change.
 * @param {string[]} names
 * @param {(...values: string[]) => void} show
 */
export function watch(names, show) {
  watchers.push({ names, show });
}

/**
 * @param {Record<string, string>} changes An empty value is left out of the URL.
 * @param {"pushState" | "replaceState"} [step] Whether Back returns to the present place.
 */
export function go(changes, step = "pushState") {
  const place = current();
  for (const [name, value] of Object.entries(changes)) {
    if (value) place.set(name, value);
    else place.delete(name);
  }
  if (`${place}` !== `${current()}`) history[step](null, "", `#${place}`);
  showPlace();
}

export function followPlace() {
  window.addEventListener("popstate", showPlace);
  showPlace();
}

function showPlace() {
  for (const watcher of watchers) {
    const values = watcher.names.map(placeOf);
    if (watcher.shown === JSON.stringify(values)) continue;
    watcher.shown = JSON.stringify(values);
    watcher.show(...values);
  }
}
