// A host's stored configurations, and what changed between them.
import { may, useApi } from "../../lib/api";
import { hostNames, revision } from "../../lib/live";
import { t } from "../../lib/prefs";
import { replace, route, withQuery, type Query } from "../../lib/route";
import { dateTime } from "../../lib/time";
import { Button, Empty, Notice } from "../../parts/basics";
import { Columns, Field } from "../../parts/form";
import { start } from "./job";
import { Diff, Listing } from "./text";

export function Configs() {
  const { host = hostNames.value[0], version, since } = Object.fromEntries(route.value.query);
  const versions = useApi<{ version: number; time: string }[]>(host && `hosts/${host}/versions`, revision.value).data;
  const { data, error } = useApi<{ config?: string; diff?: string }>(
    versions?.length ? withQuery(`hosts/${host}/configuration`, { version, diff_since: since }) : undefined,
    versions?.at(-1)?.version,
  );
  const pick = (change: Query) => replace("jobs/configs", { host, version, since, ...change });
  const choices = (versions ?? []).map((it) => [`${it.version}`, `${it.version} · ${dateTime(it.time)}`] as const).reverse();
  const title = t("Capture now", "今すぐ取得");
  return (
    <>
      <Columns>
        <Field
          name="host"
          label={t("Host", "ホスト")}
          initial={host}
          choices={hostNames.value.map((name) => [name, name])}
          onValue={(host) => pick({ host, version: null, since: null })}
        />
        <Field
          key={`version ${host}`}
          name="version"
          label={t("Version", "版")}
          initial={version}
          choices={[["", t("Latest", "最新")], ...choices]}
          onValue={(version) => pick({ version })}
        />
        <Field
          key={`since ${host}`}
          name="since"
          label={t("Compare with", "比較対象")}
          initial={since}
          choices={[["", t("Nothing", "なし")], ["previous", t("The one before", "直前の版")], ...choices]}
          onValue={(since) => pick({ since })}
        />
      </Columns>
      {may("operator") && host && (
        <div class="cluster">
          <Button icon="download" onClick={() => start(title, { job: "capture", hosts: [host] })}>
            {title}
          </Button>
        </div>
      )}
      <Notice>{error}</Notice>
      {versions?.length === 0 && <Empty icon="search" title={t("No configuration is stored", "保存済みのコンフィグはありません")} />}
      {data?.diff === "" && <Notice tone="info">{t("Nothing differs.", "差分はありません。")}</Notice>}
      <Diff text={data?.diff} />
      <Listing text={data?.config} />
    </>
  );
}
