import { signal } from "@preact/signals";
import { messageOf } from "../lib/api";
import { t } from "../lib/prefs";
import type { Result } from "../lib/types";
import { statusWord, type Tone } from "../lib/words";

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

/** Says how a person's own request stands. */
export function tell(
  result: Pick<Result, "status" | "next"> | null | undefined,
  done = t("Saved.", "保存しました。"),
) {
  if (!result || result.status === "done") return toast(done);
  if (result.status === "pending") {
    return toast(
      t(
        "This needs the button. Hold it on the box to go on.",
        "本体のボタンが必要です。長押しすると続行します。",
      ),
      "warn",
    );
  }
  const { label, tone } = statusWord(result.status);
  toast(result.status === "running" ? label : `${label}. ${result.next ?? ""}`, tone);
}

export function Toast() {
  const shown = latest.value;
  return <div role="status">{shown && <div class={`toast ${shown.tone}`}>{shown.text}</div>}</div>;
}
