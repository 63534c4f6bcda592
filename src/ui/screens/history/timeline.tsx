// The audit log, newest first, a page at a time.
import { Fragment } from "preact";
import { useEffect, useState } from "preact/hooks";
import { api, session, useApi } from "../../lib/api";
import { periods } from "../../lib/choices";
import { hostNames, revision } from "../../lib/live";
import { t } from "../../lib/prefs";
import { go, link, replace, route, withQuery } from "../../lib/route";
import { isoDay, longDay } from "../../lib/time";
import type { AuditRecord } from "../../lib/types";
import { Badge, Button, Empty, Notice, Section } from "../../parts/basics";
import { Field } from "../../parts/form";
import { Icon } from "../../parts/icon";
import { Entry } from "./entry";

const PAGE = 100;

export function Timeline() {
  const { before_seq, ...filter } = Object.fromEntries(route.value.query);
  // Someone who is limited to some hosts reads the log one host at a time.
  const everything = session.value?.user?.sees_everything;
  if (!everything) filter.host ||= hostNames.value[0] ?? "";
  const [held, setHeld] = useState(false);
  const shownRevision = useSettled(held || !!before_seq);
  const { data, error } = useApi<AuditRecord[]>(
    useTyped(withQuery("audit", { ...filter, before_seq, limit: PAGE })),
    shownRevision,
  );
  const set = (key: string) => (value: string) => replace("history", { ...filter, [key]: value.trim() });
  const anyHost = everything ? [["", t("All hosts", "すべてのホスト")] as const] : [];
  const names = new Set([...hostNames.value, ...(filter.host ? [filter.host] : [])]);
  return (
    <>
      <div class="columns" key={filter.request_id}>
        <Field
          name="event"
          label={t("Kind", "種類")}
          initial={filter.event}
          onValue={set("event")}
          choices={kinds()}
        />
        <Field
          name="host"
          label={t("Host", "ホスト")}
          initial={filter.host}
          onValue={set("host")}
          choices={[...anyHost, ...[...names].map((name) => [name, name] as const)]}
        />
        <Field
          name="since"
          label={t("Period", "期間")}
          initial={filter.since}
          onValue={set("since")}
          choices={periods()}
        />
        <Field
          name="actor"
          type="search"
          label={t("Who", "実行者")}
          placeholder={t("Agent or user", "名前")}
          initial={filter.actor}
          onValue={set("actor")}
        />
        <Field
          name="text"
          type="search"
          label={t("Containing", "含む文字列")}
          placeholder="reload"
          initial={filter.text}
          onValue={set("text")}
        />
      </div>
      {everything && <Chain />}
      {filter.request_id && (
        <div>
          <Button icon="close" onClick={() => set("request_id")("")}>
            {filter.request_id}
          </Button>
        </div>
      )}
      <Notice>{error}</Notice>
      {data && (
        <div class="card timeline" onPointerEnter={() => setHeld(true)} onPointerLeave={() => setHeld(false)}>
          {data.map((record, index) => (
            <Fragment key={record.seq}>
              {isoDay(record.time) !== isoDay(data[index - 1]?.time ?? 0) && <h3>{longDay(record.time)}</h3>}
              <Entry record={record} />
            </Fragment>
          ))}
          {!data.length && <Empty icon="clock" title={t("Nothing matches", "該当する履歴はありません")} />}
        </div>
      )}
      <div class="cluster">
        {before_seq && <Button onClick={() => go("history", filter)}>{t("Newest", "最新へ")}</Button>}
        {data?.length === PAGE && (
          <Button onClick={() => go("history", { ...filter, before_seq: data.at(-1)?.seq })}>
            {t("Older", "さらに前へ")}
          </Button>
        )}
      </div>
    </>
  );
}

/** `path`, once typing has paused: each reading may go through the whole log. */
function useTyped(path: string) {
  const [typed, setTyped] = useState(path);
  useEffect(() => {
    const timer = setTimeout(() => setTyped(path), 150);
    return () => clearTimeout(timer);
  }, [path]);
  return typed;
}

/** The log's revision, at most once a second, and not while the reader is pointing at the list. */
function useSettled(held: boolean) {
  const [settled, setSettled] = useState(revision.peek());
  const behind = !held && settled !== revision.value;
  useEffect(() => {
    if (!behind) return;
    const timer = setTimeout(() => setSettled(revision.peek()), 1000);
    return () => clearTimeout(timer);
  }, [behind, settled]);
  return settled;
}

const kinds = (): [string, string][] => [
  ["", t("Everything", "すべて")],
  ["request.", t("Requests", "リクエスト")],
  ["request.approved", t("Approvals", "承認")],
  ["request.denied", t("Denials", "拒否")],
  ["user.", t("Sign-ins and users", "サインインとユーザー")],
  ["console.", t("Consoles", "コンソール")],
  ["power.", t("Power", "電源")],
  ["host.", t("Hosts", "ホスト")],
  ["agent", t("Agents", "エージェント")],
  ["grant.", t("Grants", "一時許可")],
  ["config.", t("Config", "設定")],
];

interface Verified {
  ok: boolean;
  entries: number;
  damage?: string;
}

/** A check reads the whole log, so its answer is kept until the reader asks for another. */
let lastCheck: Verified | undefined;

function Chain() {
  const [verified, setVerified] = useState(lastCheck);
  const verify = async () => setVerified((lastCheck = await api<Verified>("GET", "audit/verify")));
  useEffect(() => void (verified || verify().catch(console.warn)), []);
  const count = verified?.entries.toLocaleString();
  return (
    <div class="cluster chain">
      <span class="grow">
        {!verified && <Badge label={t("Checking the chain…", "チェーンを検証中…")} />}
        {verified?.ok && (
          <Badge
            tone="good"
            icon="check"
            label={t(`Chain intact through entry ${count}`, `${count} 件目までチェーンは正常`)}
          />
        )}
        <Notice>{verified?.damage}</Notice>
      </span>
      <Button icon="shield" onClick={verify}>
        {t("Verify", "検証")}
      </Button>
      <a class="button" href="/api/audit/export" download="audit.jsonl">
        <Icon name="download" />
        {t("Export", "エクスポート")}
      </a>
    </div>
  );
}

/** The last few entries, for another screen. */
export function Latest() {
  const { data } = useApi<AuditRecord[]>(
    session.value?.user?.sees_everything ? "audit?limit=6" : undefined,
    useSettled(false),
  );
  return data?.length ? (
    <Section
      title={t("Latest", "最近の履歴")}
      action={<a href={link("history")}>{t("All history", "すべての履歴")}</a>}
    >
      <div class="timeline">
        {data.map((record) => (
          <Entry key={record.seq} record={record} />
        ))}
      </div>
    </Section>
  ) : null;
}
