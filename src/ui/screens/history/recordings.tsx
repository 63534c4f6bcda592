// Searching what devices printed, and playing it back.
import { useState } from "preact/hooks";
import { api, useApi } from "../../lib/api";
import { periods } from "../../lib/choices";
import { narrow, t } from "../../lib/prefs";
import { link, replace, route, withQuery } from "../../lib/route";
import { dateTime } from "../../lib/time";
import { Empty, Notice, Section } from "../../parts/basics";
import { Menu } from "../../parts/dialog";
import { Exact } from "../../parts/exact";
import { Field, Form, type Values } from "../../parts/form";
import { Player } from "./player";

interface Found {
  matches: { time: string; text: string }[];
  total: number;
}

export function Recordings() {
  const { data: names, error } = useApi<string[]>("recordings");
  const { query } = route.value;
  const [host, at] = [query.get("host") ?? names?.[0], query.get("at")];
  if (!names) return <Notice>{error}</Notice>;
  if (!host) return <Empty icon="clock" title={t("Nothing is recorded yet", "まだ記録がありません")} />;
  const download = (format: string) => () => {
    const href = `/api/${withQuery(`recordings/${encodeURIComponent(host)}/${format}`, { since: at })}`;
    Object.assign(document.createElement("a"), {
      href,
      download: `${host}.${format === "text" ? "txt" : "cast"}`,
    }).click();
  };
  return (
    <>
      <div class="recording-bar">
        <Field
          key={host}
          name="host"
          label={t("Host", "ホスト")}
          initial={host}
          choices={names.map((name) => [name, name])}
          onValue={(host) => replace("history/recordings", { host, at })}
        />
        <label class="field">
          <span>{t("Play from", "再生開始時刻")}</span>
          <input
            type="datetime-local"
            step={1}
            value={at && !isNaN(Date.parse(at)) ? dateTime(at).replace(" ", "T") : ""}
            onChange={({ currentTarget: { value } }) =>
              replace("history/recordings", { host, at: value && new Date(value).toISOString() })
            }
          />
        </label>
        <Menu
          icon="download"
          worded={!narrow.value}
          label={t("Download", "ダウンロード")}
          items={[
            [t("As text", "テキスト形式"), download("text")],
            [t("As asciicast", "asciicast 形式"), download("asciicast")],
          ]}
        />
      </div>
      <Player key={`${host} ${at}`} host={host} at={at} />
      <Search host={host} all={names} />
    </>
  );
}

function Search({ host, all }: { host: string; all: string[] }) {
  const [results, setResults] = useState<[string, Found][]>();
  async function search({ pattern = "", since, scope }: Values) {
    const found: [string, Found][] = [];
    for (const name of scope ? all : [host]) {
      const query = { pattern: `(?i)${pattern}`, since, limit: scope ? 20 : 200 };
      found.push([
        name,
        await api<Found>("GET", withQuery(`recordings/${encodeURIComponent(name)}/search`, query)),
      ]);
    }
    setResults(found.filter(([, { total }]) => total));
  }
  return (
    <Section title={t("Search the recordings", "記録を検索")}>
      <div class="recording-search">
        <Form submit={t("Search", "検索")} onSubmit={search}>
          <Field
            name="pattern"
            type="search"
            mono
            required
            label={t("Text or regular expression", "文字列または正規表現")}
            placeholder="LINK-3-UPDOWN"
          />
          <Field
            name="scope"
            label={t("In", "対象")}
            choices={[
              ["", host],
              ["all", t("All hosts", "すべてのホスト")],
            ]}
          />
          <Field name="since" label={t("Period", "期間")} choices={periods()} />
        </Form>
      </div>
      {results?.length === 0 && <p class="muted">{t("No line matches.", "該当する行はありません。")}</p>}
      {results?.map(([name, { matches, total }]) => (
        <div key={name} class="timeline">
          <h3>
            {name} ·{" "}
            {total > matches.length
              ? t(`the latest ${matches.length} of ${total}`, `${total} 件中の最新 ${matches.length} 件`)
              : total}
          </h3>
          {matches.map(({ time, text }, index) => (
            <a
              key={index}
              class="match"
              href={link("history/recordings", { host: name, at: time })}
              onClick={(event) => event.currentTarget.closest("main")?.scrollTo(0, 0)}
            >
              <time class="muted">{dateTime(time)}</time>
              <code>
                <Exact text={text} />
              </code>
            </a>
          ))}
        </div>
      ))}
    </Section>
  );
}
