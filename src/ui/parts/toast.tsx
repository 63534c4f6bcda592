import { signal } from "@preact/signals";
import { messageOf } from "../lib/api";
import type { Tone } from "../lib/words";

const latest = signal<{ text: string; tone: Tone }>();
let timer: number | undefined;

export function toast(text: string, tone: Tone = "good") {
  latest.value = { text, tone };
  clearTimeout(timer);
  timer = setTimeout(() => (latest.value = undefined), tone === "good" ? 3000 : 10_000);
}

/** Runs `work`, and shows why if it fails. */
export async function attempt(work: () => unknown) {
  try {
    await work();
  } catch (error) {
    toast(messageOf(error), "bad");
  }
}

export function Toast() {
  const shown = latest.value;
  return <div role="status">{shown && <div class={`toast ${shown.tone}`}>{shown.text}</div>}</div>;
}
