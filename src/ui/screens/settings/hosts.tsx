import { hostNamed } from "../../lib/live";
import { t } from "../../lib/prefs";
import { stateWord } from "../../lib/words";
import { Badge, Button, Notice, Row, Section } from "../../parts/basics";
import { confirm, show } from "../../parts/dialog";
import { Adapters } from "./adapters";
import { edit, shown, useConfig, type Config } from "./config";
import { HostForm, kindOf } from "./host-form";
import { testHost } from "./host-test";

export function Hosts() {
  const { data: config, error } = useConfig();
  if (!config) return <Notice>{error}</Notice>;
  const add = () => show(t("Add a host", "ホストを追加"), <HostForm config={config} keys={{}} />);
  return (
    <>
      <Section
        title={t("Hosts", "ホスト")}
        about={t(
          "Edits go to the config file, and keep its comments.",
          "変更は設定ファイルに書き込まれ、コメントは保持されます。",
        )}
        action={
          <Button icon="plus" kind="primary" onClick={add}>
            {t("Add host", "ホストを追加")}
          </Button>
        }
      >
        <Notice>{error}</Notice>
        {Object.keys(config.hosts).map((name) => (
          <HostRow key={name} config={config} name={name} />
        ))}
      </Section>
      <Adapters />
    </>
  );
}

function HostRow({ config, name }: { config: Config; name: string }) {
  const keys = config.hosts[name] ?? {};
  const [kind, host] = [kindOf(keys), hostNamed(name)];
  const remove = () =>
    confirm(
      t(`Remove ${name}?`, `${name} を削除しますか?`),
      t(
        "Its console is closed. Its history and its recording are kept.",
        "コンソールは閉じられます。履歴と記録は残ります。",
      ),
      t("Remove", "削除"),
      () => edit(config, { edit: "remove_host", name }),
    );
  return (
    <Row
      title={
        <>
          {name} {host && <Badge {...stateWord(host.console.state)} />}
          {keys.protected && <Badge icon="button" label={t("Protected", "保護")} />}
        </>
      }
      detail={[kind, shown(keys[kind]), host?.hint].filter(Boolean).join(" · ")}
    >
      <Button onClick={() => testHost(name)}>{t("Test", "テスト")}</Button>
      <Button
        icon="edit"
        kind="quiet"
        label={t(`Edit ${name}`, `${name} を編集`)}
        disabled={kind === "command"}
        onClick={() => show(name, <HostForm config={config} name={name} keys={keys} />)}
      />
      <Button icon="trash" kind="quiet" label={t(`Remove ${name}`, `${name} を削除`)} onClick={remove} />
    </Row>
  );
}
