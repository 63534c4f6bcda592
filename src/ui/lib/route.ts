// The address after `#`. Browsers never send it, so a one-time link stays out of every log.
import { signal } from "@preact/signals";

function read() {
  const [path = "", query] = location.hash.replace(/^#\/?/, "").split("?");
  return { path: path.split("/"), query: new URLSearchParams(query) };
}

export const route = signal(read());
addEventListener("hashchange", () => (route.value = read()));

export type Query = Record<string, string | number | boolean | null | undefined>;

/** `path` with the parameters that have a value. */
export function withQuery(path: string, query: Query = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null && value !== "");
  return given.length
    ? `${path}?${new URLSearchParams(given.map(([key, value]) => [key, `${value}`]))}`
    : path;
}

export const link = (path: string, query?: Query) => `#/${withQuery(path, query)}`;

export function go(path: string, query?: Query) {
  location.hash = link(path, query);
}

/** As `go`, but Back does not return to the present address. */
export function replace(path: string, query?: Query) {
  history.replaceState(null, "", link(path, query));
  route.value = read();
}
