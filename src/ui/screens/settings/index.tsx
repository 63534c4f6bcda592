import "./settings.css";
import type { FunctionComponent } from "preact";
import { may } from "../../lib/api";
import { t } from "../../lib/prefs";
import { link, route } from "../../lib/route";
import { Tabs } from "../../parts/basics";
import type { Screen } from "../../shell/screens";
import { Account } from "./account";
import { Agents } from "./agents";
import { Box } from "./box";
import { mayConfigure } from "./config";
import { Hosts } from "./hosts";
import { Policy } from "./policy";
import { Secrets } from "./secrets";
import { Users } from "./users";

export const settings: Screen = {
  path: "settings",
  icon: "sliders",
  title: () => t("Settings", "設定"),
  View: Settings,
};

function Settings() {
  const all: [path: string, title: string, allowed: boolean, View: FunctionComponent][] = [
    ["hosts", t("Hosts", "ホスト"), mayConfigure(), Hosts],
    ["secrets", t("Secrets", "秘密情報"), may("admin"), Secrets],
    ["agents", t("Agents", "エージェント"), may("operator"), Agents],
    ["policy", t("Rules and grants", "ルールと一時許可"), true, Policy],
    ["users", t("Users", "ユーザー"), may("admin"), Users],
    ["box", t("This box", "本体"), true, Box],
    ["account", t("Account", "アカウント"), true, Account],
  ];
  const parts = all.filter(([, , allowed]) => allowed);
  const [current = "", , , View = Account] =
    parts.find(([path]) => path === route.value.path[1]) ?? parts[0] ?? [];
  return (
    <div class="page stack">
      <Tabs current={current} tabs={parts.map(([path, title]) => [path, title, link(`settings/${path}`)])} />
      <View />
    </div>
  );
}
