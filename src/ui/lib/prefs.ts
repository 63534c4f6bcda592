// What this browser remembers, and the language that follows from it.
import { computed, effect, signal, type Signal } from "@preact/signals";

/** A signal that outlasts the page. Where the browser allows no storage, it is an ordinary one. */
export function remembered<T>(key: string, initial: T, store: "local" | "session" = "local"): Signal<T> {
  const value = signal(initial);
  try {
    const storage = window[`${store}Storage`];
    value.value = JSON.parse(storage.getItem(key) ?? "null") ?? initial;
    value.subscribe((now) =>
      now === initial ? storage.removeItem(key) : storage.setItem(key, JSON.stringify(now)),
    );
  } catch (error) {
    console.warn(`${key} will not be remembered`, error);
  }
  return value;
}

export function media(query: string): Signal<boolean> {
  const list = matchMedia(query);
  const matches = signal(list.matches);
  list.addEventListener("change", () => (matches.value = list.matches));
  return matches;
}

export const language = remembered<"en" | "ja">(
  "language",
  navigator.language.startsWith("ja") ? "ja" : "en",
);
export const theme = remembered<"system" | "light" | "dark">("theme", "system");
export const narrow = media("(max-width: 760px)");
const systemDark = media("(prefers-color-scheme: dark)");
const dark = computed(() => (theme.value === "system" ? systemDark.value : theme.value === "dark"));

/** Each string stands beside its translation, so none can be missing. Call it while rendering. */
export const t = (english: string, japanese: string) => (language.value === "ja" ? japanese : english);

effect(() => {
  document.documentElement.lang = language.value;
  document.documentElement.dataset.theme = dark.value ? "dark" : "light";
});
