import "./history.css";
import { t } from "../../lib/prefs";
import { link, route } from "../../lib/route";
import { Tabs } from "../../parts/basics";
import type { Screen } from "../../shell/screens";
import { Recordings } from "./recordings";
import { Timeline } from "./timeline";

export const history: Screen = {
  path: "history",
  icon: "clock",
  title: () => t("History", "履歴"),
  View: History,
};

function History() {
  const part = route.value.path[1] === "recordings" ? "recordings" : "timeline";
  return (
    <div class="page stack">
      <Tabs
        current={part}
        tabs={[
          ["timeline", t("Timeline", "タイムライン"), link("history")],
          ["recordings", t("Recordings", "記録"), link("history/recordings")],
        ]}
      />
      {part === "timeline" ? <Timeline /> : <Recordings />}
    </div>
  );
}
