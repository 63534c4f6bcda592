// One entry of the audit log: a line, which opens to all that was stored.
import { Fragment } from "preact";
import { useState } from "preact/hooks";
import { t } from "../../lib/prefs";
import { link } from "../../lib/route";
import { clockTime } from "../../lib/time";
import type { AuditRecord, Status } from "../../lib/types";
import { actorName, statusWord, type Tone } from "../../lib/words";
import { Badge } from "../../parts/basics";
import { Exact } from "../../parts/exact";
import { Icon } from "../../parts/icon";

/** An event that is not here is shown by its own name. */
const EVENTS: Record<string, [string, string, Tone]> = {
  "adapter.plugged": ["Plugged in", "変換器の接続", "good"],
  "adapter.unplugged": ["Unplugged", "変換器の取り外し", "warn"],
  "agent.added": ["Agent added", "エージェント追加", "plain"],
  "agent.revoked": ["Agent revoked", "エージェント失効", "warn"],
  "agents.frozen": ["Frozen", "凍結", "bad"],
  "agents.thawed": ["Thawed", "凍結解除", "good"],
  "box.clock_set": ["Clock set", "時計の設定", "plain"],
  "box.started": ["Box started", "本体起動", "plain"],
  "box.stopped": ["Box stopped", "本体停止", "plain"],
  "capture.changed": ["Device changed", "コンフィグの変化", "warn"],
  "capture.first": ["First capture", "初回のコンフィグ取得", "plain"],
  "config.edited": ["Config edited", "設定の編集", "warn"],
  "config.read": ["Capture read", "コンフィグ閲覧", "plain"],
  "config.reloaded": ["Config reloaded", "設定再読み込み", "plain"],
  "console.attached": ["Watching", "閲覧開始", "plain"],
  "console.control": ["Line control", "回線制御", "warn"],
  "console.detached": ["Left console", "閲覧終了", "plain"],
  "console.read": ["Console read", "コンソール閲覧", "plain"],
  "console.released": ["Released", "操作終了", "plain"],
  "console.searched": ["Log searched", "記録検索", "plain"],
  "console.taken": ["Took console", "操作開始", "info"],
  "events.read": ["Events read", "イベント閲覧", "plain"],
  "inventory.read": ["Inventory read", "インベントリ閲覧", "plain"],
  "grant.added": ["Grant given", "一時許可", "warn"],
  "grant.ended": ["Grant ended", "一時許可終了", "plain"],
  "host.offline": ["Offline", "オフライン", "bad"],
  "host.online": ["Online", "オンライン", "good"],
  "host.tested": ["Host tested", "接続テスト", "plain"],
  "host_key.confirmed": ["Key confirmed", "ホスト鍵の確認", "warn"],
  "power.came_back": ["Power came back", "電源の復帰", "warn"],
  "power.cycle_finished": ["Cycle finished", "電源再投入の完了", "plain"],
  "request.amended": ["More output", "追加の出力", "plain"],
  "request.answered": ["Answered", "対応済み", "good"],
  "request.approved": ["Approved", "承認", "good"],
  "request.armed": ["Armed", "ボタン待機", "warn"],
  "request.edited": ["Edited", "編集", "warn"],
  "request.sending": ["Sent", "送信", "plain"],
  "request.submitted": ["Asked", "依頼", "info"],
  "secret.removed": ["Secret removed", "秘密情報削除", "plain"],
  "secret.set": ["Secret stored", "秘密情報保存", "plain"],
  "terminal.closed": ["Terminal closed", "端末の終了", "plain"],
  "terminal.opened": ["Terminal opened", "端末の開始", "plain"],
  "user.added": ["User added", "ユーザー追加", "plain"],
  "user.changed": ["User changed", "ユーザー変更", "plain"],
  "user.removed": ["User removed", "ユーザー削除", "warn"],
  "user.sign_in_failed": ["Sign-in failed", "サインイン失敗", "bad"],
  "user.signed_in": ["Signed in", "サインイン", "plain"],
  "user.signed_out": ["Signed out", "サインアウト", "plain"],
  "user.token_added": ["Token made", "トークン作成", "warn"],
  "user.token_revoked": ["Token revoked", "トークン失効", "plain"],
};

function eventWord(event: string) {
  const [english, japanese, tone] = EVENTS[event] ?? [];
  if (english && japanese) return { label: t(english, japanese), tone };
  if (event.startsWith("request.")) return statusWord(event.slice("request.".length) as Status);
  return { label: event.replace(/[._]/g, " ").replace(/^./, (first) => first.toUpperCase()) };
}

const text = (value: unknown) => (typeof value === "string" ? value : JSON.stringify(value));

function Gist({ detail, request_id = "" }: AuditRecord) {
  const steps = (detail.steps as { command: string }[] | undefined)?.slice(0, 12);
  const command = detail.command ?? steps?.map((step) => step.command).join("; ");
  if (command) return <Exact command text={text(command)} />;
  const told = detail.device_error ?? detail.note ?? detail.output;
  const plain = Object.entries(detail).filter(
    ([key, value]) => typeof value !== "object" && !key.endsWith("sha256"),
  );
  const gist = told
    ? text(told)
    : plain.map(([key, value]) => `${key.replaceAll("_", " ")}: ${value}`).join(" · ");
  return <Exact text={(gist || request_id).slice(0, 200).replace(/\s+/g, " ")} />;
}

export function Entry({ record }: { record: AuditRecord }) {
  const { seq, time, event, actor, host, request_id, detail } = record;
  const [open, setOpen] = useState(false);
  const icon = actor.startsWith("agent:")
    ? "agent"
    : actor.startsWith("user:")
      ? "user"
      : actor === "button"
        ? "button"
        : "gate";
  return (
    <details class="entry" onToggle={(toggle) => setOpen(toggle.currentTarget.open)}>
      <summary>
        <time class="muted" dateTime={time}>
          {clockTime(time)}
        </time>
        <span class="clip">
          <Badge {...eventWord(event)} />
        </span>
        <span class="who clip">
          <Icon name={icon} /> <Exact text={actorName(actor)} />
        </span>
        <b class="clip">{host}</b>
        <span class="gist clip muted">
          <Gist {...record} />
        </span>
      </summary>
      {open && (
        <div class="stack">
          <dl>
            {Object.entries({ entry: seq, event, time, ...detail }).map(([key, value]) => (
              <Fragment key={key}>
                <dt>{key}</dt>
                <dd class="mono">
                  <Exact text={text(value)} />
                </dd>
              </Fragment>
            ))}
          </dl>
          <div class="cluster">
            {host && (
              <a class="button" href={link("history/recordings", { host, at: time })}>
                <Icon name="play" />
                {t("Play from here", "ここから再生")}
              </a>
            )}
            {request_id && (
              <a class="button" href={link("history", { request_id })}>
                {t("All of this request", "このリクエストの全履歴")}
              </a>
            )}
          </div>
        </div>
      )}
    </details>
  );
}
