// Tabs of consoles, one or two on show. They stay connected while another screen is shown.
import "./terminal.css";
import { useEffect } from "preact/hooks";
import { useApi } from "../../lib/api";
import { hostNamed, hostNames } from "../../lib/live";
import { narrow, remembered, t } from "../../lib/prefs";
import { link, replace, route } from "../../lib/route";
import { stateWord } from "../../lib/words";
import { Button, Empty } from "../../parts/basics";
import { dismiss, show } from "../../parts/dialog";
import type { Screen } from "../../shell/screens";
import { Pane } from "./pane";

export const terminal: Screen = {
  path: "terminal",
  icon: "terminal",
  title: () => t("Terminal", "ターミナル"),
  View: Terminals,
  stays: true,
};

const tabs = remembered<string[]>("tabs", [], "session");
/** The hosts on show. */
const panes = remembered<string[]>("panes", [], "session");
const focused = remembered("focused", "", "session");

function open(name: string) {
  if (!tabs.value.includes(name)) tabs.value = [...tabs.value, name];
  if (!panes.value.includes(name)) {
    panes.value = panes.value.includes(focused.value)
      ? panes.value.map((pane) => (pane === focused.value ? name : pane))
      : [name];
  }
  focused.value = name;
}

function close(name: string) {
  tabs.value = tabs.value.filter((tab) => tab !== name);
  panes.value = panes.value.filter((pane) => pane !== name);
  const next = panes.value[0] ?? tabs.value.at(-1);
  replace(next ? `terminal/${next}` : "terminal");
}

function toggleSplit() {
  const other = tabs.value.findLast((tab) => tab !== focused.value);
  panes.value = panes.value.length > 1 || !other ? [focused.value] : [focused.value, other];
}

/** An agent's own terminal on a host is called `HOST~N`. */
const hostOf = (name: string) => name.replace(/~\d+$/, "");

function Dot({ name }: { name: string }) {
  return <span class={`dot ${stateWord(hostNamed(hostOf(name))?.console.state ?? "offline").tone}`} />;
}

function Picker() {
  const { data: recorded = [] } = useApi<string[]>("recordings");
  const agents = recorded.filter((name) => name !== hostOf(name) && hostNames.value.includes(hostOf(name)));
  return (
    <div class="picker">
      {[...hostNames.value, ...agents].map((name) => (
        <a key={name} class="button" href={link(`terminal/${name}`)} onClick={dismiss}>
          <Dot name={name} />
          <span class="clip">{name}</span>
        </a>
      ))}
    </div>
  );
}

function Terminals() {
  const [screen, wanted] = route.value.path;
  const visible = screen === "terminal";
  useEffect(() => void (visible && wanted && open(wanted)), [visible, wanted]);
  if (!tabs.value.length) {
    return visible ? (
      <Empty icon="terminal" title={t("Open a console", "コンソールを開く")}>
        <p>
          {t(
            "You watch until you type, so looking gets in nobody's way.",
            "入力するまでは閲覧のみなので、他の作業を妨げません。",
          )}
        </p>
        <Picker />
      </Empty>
    ) : null;
  }
  const shown = narrow.value ? [focused.value] : panes.value;
  return (
    <div class="terminals night">
      <div class="tab-bar">
        <nav aria-label={t("Open consoles", "開いているコンソール")}>
          {tabs.value.map((name) => (
            <div key={name} class={`tab ${shown.includes(name) ? "shown" : ""}`}>
              <a href={link(`terminal/${name}`)} aria-current={name === focused.value ? "page" : undefined}>
                <Dot name={name} />
                {name}
              </a>
              <Button
                icon="close"
                kind="quiet"
                label={t(`Close ${name}`, `${name} を閉じる`)}
                onClick={() => close(name)}
              />
            </div>
          ))}
        </nav>
        <Button
          icon="plus"
          kind="quiet"
          label={t("Open a console", "コンソールを開く")}
          onClick={() => show(t("Open a console", "コンソールを開く"), <Picker />)}
        />
        <span class="grow" />
        {!narrow.value && (
          <Button
            icon="split"
            kind="quiet"
            label={t("Side by side", "左右に並べる")}
            disabled={tabs.value.length < 2}
            onClick={toggleSplit}
          />
        )}
      </div>
      <div class="panes">
        {tabs.value.map((name) => (
          <Pane
            key={name}
            name={name}
            shown={shown.includes(name)}
            focused={visible && name === focused.value}
            onFocus={() => name === focused.value || replace(`terminal/${name}`)}
          />
        ))}
      </div>
    </div>
  );
}
