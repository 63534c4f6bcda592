// Plays a stretch of a recording. Its timeline leaves out long silences.
import type { Terminal } from "@xterm/xterm";
import { useEffect, useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { useApi } from "../../lib/api";
import { t } from "../../lib/prefs";
import { withQuery } from "../../lib/route";
import { dateTime } from "../../lib/time";
import { Button, Notice } from "../../parts/basics";
import { createTerminal } from "../../parts/xterm";

interface Stretch {
  events: { at_ms: number; kind: "output" | "note" | "resize"; text: string }[];
  next_offset: number | null;
}

const LONGEST_PAUSE_MS = 1500;
const SPEEDS = [0.5, 1, 2, 4, 16];
const RESET = "\x1bc";

export function Player({ host, at }: { host: string; at: string | null }) {
  const [offset, setOffset] = useState<number>();
  const { data, error } = useApi<Stretch>(
    withQuery(`recordings/${encodeURIComponent(host)}`, offset === undefined ? { since: at } : { offset }),
  );
  const [position, setPosition] = useState(0);
  const [playing, setPlaying] = useState(false);
  const [speed, setSpeed] = useState(1);
  const element = useRef<HTMLDivElement>(null);
  const drawn = useRef<{ terminal?: Terminal; count: number }>({ count: 0 }).current;

  const events = useMemo(() => {
    let time = 0;
    return (data?.events ?? []).map((event, index, all) => {
      time += Math.max(0, Math.min(LONGEST_PAUSE_MS, event.at_ms - (all[index - 1] ?? event).at_ms));
      return { ...event, time };
    });
  }, [data]);
  const length = events.at(-1)?.time ?? 0;
  const count = events.findLastIndex((event) => event.time <= position) + 1;

  useLayoutEffect(() => {
    if (!element.current) return;
    const terminal = (drawn.terminal = createTerminal(element.current));
    terminal.options.disableStdin = true;
    terminal.attachCustomKeyEventHandler(() => false);
    return () => terminal.dispose();
  }, []);

  useLayoutEffect(() => {
    drawn.count = 0;
    if (offset !== undefined) return setPosition(0);
    const wanted = at ? Date.parse(at) : Infinity;
    setPosition(events.find((event) => event.at_ms >= wanted)?.time ?? length);
  }, [events]);

  useEffect(() => {
    const back = count < drawn.count;
    const due = events.slice(back ? 0 : drawn.count, count).filter((event) => event.kind === "output");
    drawn.terminal?.write((back ? RESET : "") + due.map((event) => event.text).join(""));
    drawn.count = count;
  }, [events, count]);

  useEffect(() => {
    if (!playing || !data) return;
    if (position >= length)
      return data.next_offset === null ? setPlaying(false) : setOffset(data.next_offset);
    const began = performance.now();
    const frame = requestAnimationFrame(() =>
      setPosition(Math.min(length, position + Math.max(1, performance.now() - began) * speed)),
    );
    return () => cancelAnimationFrame(frame);
  });

  function toggle() {
    if (!playing && position >= length && data?.next_offset === null) setPosition(0);
    setPlaying(!playing);
  }
  const now = events[count - 1];
  const note = events.slice(0, count).findLast((event) => event.kind === "note");
  return (
    <div class="player night">
      <Notice>{error}</Notice>
      <div class="glass" ref={element} />
      <footer>
        <Button
          icon={playing ? "pause" : "play"}
          kind="primary"
          label={playing ? t("Pause", "一時停止") : t("Play", "再生")}
          disabled={!events.length && !playing}
          onClick={toggle}
        />
        <input
          type="range"
          aria-label={t("Position", "再生位置")}
          max={length}
          step="any"
          value={position}
          onInput={(event) => setPosition(event.currentTarget.valueAsNumber)}
        />
        <select
          aria-label={t("Speed", "再生速度")}
          value={speed}
          onChange={(event) => setSpeed(Number(event.currentTarget.value))}
        >
          {SPEEDS.map((speed) => (
            <option key={speed} value={speed}>
              {speed}×
            </option>
          ))}
        </select>
        <p class="muted">
          <time>
            {now
              ? dateTime(now.at_ms)
              : data && t("Nothing was recorded here.", "この時点の記録はありません。")}
          </time>
          <span class="clip">{note?.text}</span>
        </p>
      </footer>
    </div>
  );
}
