// The requests that wait for a person.
//
// No request ever slides under the pointer: a new one joins at the end, and one that has ended keeps its
// place and its height until the reader clears it or leaves the screen.
import "./approvals.css";
import { useRef, useState } from "preact/hooks";
import { gate, pending } from "../../lib/live";
import { narrow, t } from "../../lib/prefs";
import { link } from "../../lib/route";
import type { Request } from "../../lib/types";
import { Button, Empty } from "../../parts/basics";
import { askToNotify, permission } from "../../shell/announce";
import { SimulatedPanel } from "../../shell/panel";
import type { Screen } from "../../shell/screens";
import { Card } from "./card";

export const approvals: Screen = {
  path: "approvals",
  icon: "shield",
  title: () => t("Approvals", "承認"),
  count: () => pending.value.length,
  View: Approvals,
};

function Approvals() {
  const shown = useRef(new Map<string, Request>()).current;
  const [, redraw] = useState({});
  for (const request of pending.value) shown.set(request.request_id, request);
  const waiting = new Set(pending.value.map((request) => request.request_id));
  function clear() {
    for (const id of shown.keys()) if (!waiting.has(id)) shown.delete(id);
    redraw({});
  }
  if (!gate.value) return null;
  return (
    <div class="page stack">
      {narrow.value && <SimulatedPanel />}
      <div class="approvals-bar">
        <span class="muted grow clip" role="status">
          {waiting.size > 0 && t(`${waiting.size} waiting`, `承認待ち ${waiting.size} 件`)}
        </span>
        {permission.value === "default" && (
          <Button icon="bell" kind="quiet" onClick={askToNotify}>
            {t("Notify me", "通知する")}
          </Button>
        )}
        {shown.size > waiting.size && (
          <Button kind="quiet" onClick={clear}>
            {t("Clear finished", "完了分を消す")}
          </Button>
        )}
      </div>
      {[...shown].map(([id, request]) => (
        <Card key={id} request={request} waiting={waiting.has(id)} />
      ))}
      {!shown.size && (
        <Empty icon="shield" title={t("Nothing is waiting", "承認待ちはありません")}>
          <p>
            {t(
              "When an agent asks for something, it appears here. Nothing is sent until a person or a rule allows it.",
              "エージェントの依頼はここに表示されます。人かルールが許可するまで、何も送信されません。",
            )}
          </p>
          <a href={link("history", { event: "request." })}>{t("Earlier requests", "過去のリクエスト")}</a>
        </Empty>
      )}
    </div>
  );
}
