// Every host at a glance.
import "./rack.css";
import { useMemo, useState } from "preact/hooks";
import { may } from "../../lib/api";
import { hosts, pending } from "../../lib/live";
import { t } from "../../lib/prefs";
import { link } from "../../lib/route";
import type { Host } from "../../lib/types";
import { actorName, stateWord } from "../../lib/words";
import { Badge, Empty } from "../../parts/basics";
import { Icon } from "../../parts/icon";
import { PowerMenu } from "../../parts/power";
import type { Screen } from "../../shell/screens";
import { Latest } from "../history/timeline";

export const rack: Screen = { path: "rack", icon: "rack", title: () => t("Rack", "ラック"), View: Rack };

const needsALook = (host: Host) =>
  !!host.hint || host.power === "off" || ["offline", "question"].includes(host.console.state);

function Rack() {
  const [words, setWords] = useState("");
  const [group, setGroup] = useState(0);
  const all = hosts.value;
  if (!all) return null;
  if (!all.length) {
    return (
      <Empty icon="rack" title={t("No hosts yet", "ホストがありません")}>
        <p>
          {t(
            "Plug in a USB-serial adapter, or add a device that speaks SSH or telnet.",
            "USB シリアル変換器を接続するか、SSH または telnet の機器を追加してください。",
          )}
        </p>
        {may("admin") && (
          <a class="button primary" href={link("settings/hosts")}>
            {t("Add a host", "ホストを追加")}
          </a>
        )}
      </Empty>
    );
  }
  const groups: [string, Host[]][] = [
    [t("All", "すべて"), all],
    [t("In use", "使用中"), all.filter((host) => host.in_use_by)],
    [t("Needs a look", "要確認"), all.filter(needsALook)],
  ];
  const matches = (host: Host) =>
    [host.name, host.description, host.profile, ...host.tags]
      .join(" ")
      .toLowerCase()
      .includes(words.trim().toLowerCase());
  const shown = groups[group]?.[1].filter(matches) ?? [];
  return (
    <div class="page wide stack">
      <div class="cluster rack-bar">
        <div class="segments">
          {groups.map(([label, members], index) => (
            <button key={index} aria-pressed={index === group} onClick={() => setGroup(index)}>
              {label} <span>{members.length}</span>
            </button>
          ))}
        </div>
        <input
          type="search"
          aria-label={t("Filter hosts", "ホストを絞り込む")}
          placeholder={t("Filter by name or tag", "名前やタグで絞り込む")}
          value={words}
          onInput={(event) => setWords(event.currentTarget.value)}
        />
      </div>
      <div class="rack">
        {shown.map((host) => (
          <Tile
            key={host.name}
            host={host}
            waiting={pending.value.filter((request) => request.host.split(",").includes(host.name)).length}
          />
        ))}
      </div>
      {!shown.length && <Empty icon="search" title={t("No host matches", "該当するホストはありません")} />}
      <Latest />
    </div>
  );
}

function Tile({ host, waiting }: { host: Host; waiting: number }) {
  const off = host.power === "off";
  const state = off
    ? ({ label: t("Powered off", "電源オフ"), tone: "bad" } as const)
    : stateWord(host.console.state);
  const facts = [
    host.profile === "auto" ? host.profile_guess : host.profile,
    host.baud ?? host.type,
    ...host.tags.map((tag) => `#${tag}`),
  ];
  return useMemo(
    () => (
      <article class="card tile" aria-label={host.name}>
        <header>
          <span class={`dot ${state.tone}`} />
          <h2>
            <a class="tile-link" href={link(`terminal/${host.name}`)}>
              {host.name}
            </a>
          </h2>
          <Badge {...state} label={host.console.rebooting && !off ? t("Booting", "起動中") : state.label} />
        </header>
        <p class="muted clip">{host.description ?? host.place}</p>
        <pre class="screen" aria-hidden="true">
          {host.lines.map((line, index) => (
            <div key={index}>{line || " "}</div>
          ))}
          {host.hint && <div class="hint">{host.hint}</div>}
          {host.type !== "serial" && !host.lines.length && !host.hint && (
            <div>{t("Connects when it is first used.", "最初の使用時に接続します。")}</div>
          )}
        </pre>
        <footer>
          {waiting > 0 && (
            <a class="badge warn" href={link("approvals")}>
              <Icon name="shield" />
              {t(`${waiting} waiting`, `承認待ち ${waiting}`)}
            </a>
          )}
          {host.in_use_by && (
            <Badge
              tone="info"
              icon={host.in_use_by.startsWith("agent:") ? "agent" : "user"}
              label={actorName(host.in_use_by)}
            />
          )}
          <span class="muted clip grow">{facts.filter(Boolean).join(" · ")}</span>
          <Activity counts={host.activity} />
          {may("operator") && <PowerMenu host={host} />}
        </footer>
      </article>
    ),
    [host, waiting, state.label],
  );
}

/** One logarithmic scale for all hosts, so a prompt shows beside a flood. The top is a full 115200 line. */
function Activity({ counts }: { counts: number[] }) {
  const height = (bytes: number) => Math.min(18, 1.35 * Math.log1p(bytes));
  const bars = counts.map((bytes, minute) =>
    bytes ? `M${minute * 3 + 1} 20v-${(2 + height(bytes)).toFixed(1)}` : "",
  );
  return (
    <svg class="activity" viewBox={`0 0 ${counts.length * 3} 20`} role="img">
      <title>{t(`Output in the last ${counts.length} minutes`, `直近 ${counts.length} 分間の出力`)}</title>
      <path class="floor" d={`M0 19H${counts.length * 3}`} />
      <path d={bars.join("")} />
    </svg>
  );
}
