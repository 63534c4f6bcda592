// What has happened to hosts.
import { useApi } from "../../lib/api";
import { revision } from "../../lib/live";
import { t } from "../../lib/prefs";
import { dateTime } from "../../lib/time";
import { Empty, Notice, Section } from "../../parts/basics";
import { Table } from "./text";

type HostEvent = Record<"time" | "host" | "event" | "text", string>;

export function Events() {
  const { data, error } = useApi<{ events: HostEvent[] }>("events", revision.value);
  if (!data) return <Notice>{error}</Notice>;
  if (!data.events.length) return <Empty icon="bell" title={t("Nothing has happened", "イベントはありません")} />;
  return (
    <Section title={t("Events", "イベント")}>
      <Table
        heads={[t("Time", "時刻"), t("Host", "ホスト"), t("Event", "イベント"), t("Detail", "詳細")]}
        rows={data.events.map(({ time, host, event, text }) => [dateTime(time), host, event, text]).reverse()}
      />
    </Section>
  );
}
