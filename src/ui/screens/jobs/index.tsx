import "./jobs.css";
import { t } from "../../lib/prefs";
import { link, route } from "../../lib/route";
import { Tabs } from "../../parts/basics";
import type { Screen } from "../../shell/screens";
import { Configs } from "./configs";
import { Events } from "./events";
import { Files } from "./files";
import { Inventory } from "./inventory";
import { Run } from "./run";

export const jobs: Screen = {
  path: "jobs",
  icon: "play",
  title: () => t("Jobs", "ジョブ"),
  View: Jobs,
};

function Jobs() {
  const parts = [
    ["run", t("Run", "実行"), Run],
    ["inventory", t("Inventory", "インベントリ"), Inventory],
    ["configs", t("Configurations", "コンフィグ"), Configs],
    ["files", t("Files", "ファイル"), Files],
    ["events", t("Events", "イベント"), Events],
  ] as const;
  const [current, , View] = parts.find(([id]) => id === route.value.path[1]) ?? parts[0];
  return (
    <div class="page stack">
      <Tabs current={current} tabs={parts.map(([id, label]) => [id, label, link(`jobs/${id}`)])} />
      <View />
    </div>
  );
}
