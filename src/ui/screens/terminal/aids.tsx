// Search in the scrollback, and the keys that a phone lacks.
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { t } from "../../lib/prefs";
import { Button } from "../../parts/basics";
import type { Line } from "./line";

export function Find({ line }: { line: Line }) {
  const input = useRef<HTMLInputElement>(null);
  const [found, setFound] = useState(true);
  useLayoutEffect(() => input.current?.focus(), []);
  function find(direction: "findPrevious" | "findNext") {
    const text = input.current?.value ?? "";
    setFound(line.search[direction](text) || !text);
  }
  function close() {
    line.finding.value = false;
    line.terminal.focus();
  }
  function onKey(event: KeyboardEvent) {
    if (event.isComposing || !["Enter", "Escape"].includes(event.key)) return;
    event.preventDefault();
    if (event.key === "Escape") close();
    else find(event.shiftKey ? "findNext" : "findPrevious");
  }
  function afresh() {
    line.terminal.clearSelection();
    find("findPrevious");
  }
  return (
    <div class="find">
      <input
        ref={input}
        aria-label={t("Find", "検索")}
        aria-invalid={!found}
        onInput={afresh}
        onKeyDown={onKey}
      />
      <Button icon="up" kind="quiet" label={t("Earlier", "前へ")} onClick={() => find("findPrevious")} />
      <Button icon="down" kind="quiet" label={t("Later", "次へ")} onClick={() => find("findNext")} />
      <Button icon="close" kind="quiet" label={t("Close", "閉じる")} onClick={close} />
    </div>
  );
}

const ARROWS = { "←": "D", "↓": "B", "↑": "A", "→": "C" };

export function Keys({ line }: { line: Line }) {
  const arrow = (letter: string) =>
    `\x1b${line.terminal.modes.applicationCursorKeysMode ? "O" : "["}${letter}`;
  function toggleControl() {
    line.control.value = !line.control.value;
    line.terminal.focus();
  }
  return (
    // Focus stays in the terminal, so the phone's own keyboard stays up.
    <div class="keys" onMouseDown={(event) => event.preventDefault()}>
      <button onClick={() => line.type("\x1b")}>Esc</button>
      <button onClick={() => line.type("\t")}>Tab</button>
      <button aria-pressed={line.control.value} onClick={toggleControl}>
        Ctrl
      </button>
      <button onClick={() => line.type("\x03")}>^C</button>
      <button onClick={() => line.type("?")}>?</button>
      {Object.entries(ARROWS).map(([label, letter]) => (
        <button key={label} onClick={() => line.type(arrow(letter))}>
          {label}
        </button>
      ))}
    </div>
  );
}
