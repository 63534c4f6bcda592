import "./shell.css";
import { useEffect } from "preact/hooks";
import { api, may, session } from "../lib/api";
import { connected, follow, gate } from "../lib/live";
import { narrow, t } from "../lib/prefs";
import { link, route } from "../lib/route";
import { actorName, roleWord } from "../lib/words";
import { Button, Notice } from "../parts/basics";
import { confirm, Dialog, dismiss, show } from "../parts/dialog";
import { Icon } from "../parts/icon";
import { Toast, toast } from "../parts/toast";
import { signOut } from "../screens/settings/account";
import { announceRequests } from "./announce";
import { Door, useDoor } from "./door";
import { SimulatedPanel } from "./panel";
import { SCREENS } from "./screens";
import { Welcome } from "./welcome";

export function App() {
  const door = useDoor();
  return (
    <>
      {door.open ? <Shell /> : <Door problem={door.problem} />}
      <Dialog />
      <Toast />
    </>
  );
}

function Shell() {
  useEffect(follow, []);
  useEffect(() => dismiss, []);
  useEffect(announceRequests, []);
  const [path] = route.value.path;
  if (path === "welcome") return <Welcome />;
  const current = SCREENS.find((screen) => screen.path === path) ?? SCREENS[0];
  return (
    <div class="shell">
      <Navigation current={current?.path} />
      <header class="top">
        <h1 class="grow clip">{current?.title()}</h1>
        <Status />
      </header>
      {SCREENS.filter((screen) => screen === current || screen.stays).map((screen) => (
        <main key={screen.path} hidden={screen !== current}>
          <screen.View />
        </main>
      ))}
    </div>
  );
}

function Navigation({ current }: { current?: string }) {
  const user = session.value?.user;
  return (
    <aside class="side night">
      <a class="brand" href={link("rack")}>
        <Icon name="gate" />
        Portcullis
      </a>
      <nav aria-label={t("Screens", "画面")}>
        {SCREENS.map(({ path, icon, title, count }) => (
          <a
            key={path}
            class="destination"
            href={link(path)}
            aria-current={path === current ? "page" : undefined}
          >
            <Icon name={icon} />
            <span>{title()}</span>
            {!!count?.() && <b>{count()}</b>}
          </a>
        ))}
      </nav>
      {!narrow.value && <SimulatedPanel />}
      <footer>
        <a class="grow clip" href={link("settings/account")}>
          {user?.name}
          <small>{user && roleWord(user.role).label}</small>
        </a>
        <Button icon="out" kind="quiet" label={t("Sign out", "サインアウト")} onClick={signOut} />
      </footer>
    </aside>
  );
}

/** All of it sits in the top bar. A banner would push the page down, and a request under the pointer. */
function Status() {
  const { alarms = [], frozen_by } = gate.value?.health ?? {};
  const listAlarms = () =>
    show(
      t("Alarms", "アラーム"),
      <div class="stack">
        {alarms.map((alarm) => (
          <Notice key={alarm}>{alarm}</Notice>
        ))}
      </div>,
    );
  async function freeze() {
    await api("POST", "freeze");
    toast(t("All agents are frozen.", "すべてのエージェントを凍結しました。"));
  }
  const thaw = () =>
    confirm(
      t("Let agents work again?", "エージェントの凍結を解除しますか?"),
      t(
        `They were frozen by ${actorName(frozen_by ?? "")}.`,
        `${actorName(frozen_by ?? "")} が凍結しました。`,
      ),
      t("Thaw", "凍結解除"),
      () => api("POST", "thaw"),
    );
  return (
    <>
      {!connected.value && (
        <span class="badge bad reconnecting" role="status">
          {t("Reconnecting…", "再接続中…")}
        </span>
      )}
      {alarms.length > 0 && (
        <Button icon="alert" kind="danger" label={t("Alarms", "アラーム")} onClick={listAlarms}>
          {alarms.length}
        </Button>
      )}
      {frozen_by ? (
        <Button key="thaw" icon="snow" kind="primary" disabled={!may("operator")} onClick={thaw}>
          {t("Frozen · Thaw", "凍結中 · 解除")}
        </Button>
      ) : (
        may("operator") && (
          <Button key="freeze" icon="snow" onClick={freeze}>
            {t("Freeze agents", "エージェントを凍結")}
          </Button>
        )
      )}
    </>
  );
}
