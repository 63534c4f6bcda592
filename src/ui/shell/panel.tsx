// The front of the demo's box.
import { api } from "../lib/api";
import { display, gate } from "../lib/live";
import { t } from "../lib/prefs";
import { Button } from "../parts/basics";
import { attempt } from "../parts/toast";

const WIDTH = 128;

/** A frame's lit pixels as a path. The leftmost pixel of each byte is its highest bit. */
function pixels(frame: string) {
  const bits = [...atob(frame)].flatMap((byte) => [...byte.charCodeAt(0).toString(2).padStart(8, "0")]);
  return bits
    .map((bit, at) => (bit === "1" ? `M${at % WIDTH} ${Math.floor(at / WIDTH)}h1v1h-1z` : ""))
    .join("");
}

export function SimulatedPanel() {
  if (!gate.value?.simulated_panel) return null;
  const { light } = gate.value.health;
  const press = (deny: boolean) => () => api("POST", "panel/press", { deny });
  return (
    <section class="panel night" aria-label={t("Simulated panel", "模擬パネル")}>
      <header>
        {t("Simulated panel", "模擬パネル")}
        <span class={`led ${light}`} role="img" aria-label={`LED: ${light}`} />
      </header>
      <button
        class="oled"
        title={t("Tap the button: turns the page", "ボタンを短く押す: ページ送り")}
        onClick={() => attempt(() => api("POST", "panel/press", { tap: true }))}
      >
        <svg viewBox={`0 0 ${WIDTH} ${WIDTH / 2}`} aria-hidden="true">
          <path d={pixels(display.value)} />
        </svg>
      </button>
      <div class="cluster">
        <Button kind="amber" onClick={press(false)}>
          {t("Hold button", "承認ボタン")}
        </Button>
        <Button onClick={press(true)}>{t("Hold deny", "拒否ボタン")}</Button>
      </div>
    </section>
  );
}
