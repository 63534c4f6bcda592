import { useState } from "preact/hooks";
import { api, may, useApi } from "../../lib/api";
import { revision } from "../../lib/live";
import { t } from "../../lib/prefs";
import { dateTime } from "../../lib/time";
import type { MayAwaitButton } from "../../lib/types";
import { listOf } from "../../lib/words";
import { Button, Copyable, Notice, Row, Section } from "../../parts/basics";
import { confirm, DialogForm, show } from "../../parts/dialog";
import { Field, type Values } from "../../parts/form";

export interface Agent {
  name: string;
  hosts: string[];
  last_seen: string | null;
}

interface Enrolment extends MayAwaitButton {
  token: string;
  setup: { client: string; how: string; text: string }[];
}

export function HostsField({ initial, required }: { initial?: string; required?: boolean }) {
  return (
    <Field
      name="hosts"
      label={t("Hosts", "ホスト")}
      initial={initial}
      required={required}
      placeholder={required ? "" : "*"}
      hint={t(
        "Names, globs or tag:NAME, with commas between.",
        "名前、ワイルドカード、tag:NAME をカンマで区切ります。",
      )}
    />
  );
}

function SetUp({ token, pending, setup }: Enrolment) {
  const clients = setup.filter((snippet) => snippet.client !== "Certificate");
  const [client, setClient] = useState(clients[0]?.client);
  return (
    <div class="stack">
      <Notice tone="warn">
        {t("The token is shown only this once.", "トークンは今回しか表示されません。")}{" "}
        {pending &&
          t(
            "It works once the button on the box has been held.",
            "本体のボタンを長押しすると有効になります。",
          )}
      </Notice>
      <Copyable text={token} />
      <Field
        name="client"
        label={t("Set up for", "クライアント")}
        onValue={setClient}
        choices={clients.map(({ client }) => [client, client])}
      />
      {setup
        .filter((snippet) => snippet.client === client || !clients.includes(snippet))
        .map(({ client, how, text }) => (
          <div key={client} class="field">
            <small>
              {client}: {how}
            </small>
            <Copyable text={text} />
          </div>
        ))}
    </div>
  );
}

async function enrol({ name = "", hosts }: Values) {
  const enrolment = await api<Enrolment>("POST", `agents/${encodeURIComponent(name)}`, {
    hosts: listOf(hosts),
  });
  show(t(`Connect ${name}`, `${name} を接続`), <SetUp {...enrolment} />);
}

export function Agents() {
  const { data, error } = useApi<Agent[]>("agents", revision.value);
  const add = () =>
    show(
      t("Add an agent", "エージェントを追加"),
      <DialogForm submit={t("Add agent", "エージェントを追加")} onSubmit={enrol}>
        <Field name="name" required label={t("Name", "名前")} placeholder="claude" />
        <HostsField />
      </DialogForm>,
    );
  const revoke = (name: string) =>
    confirm(
      t(`Revoke ${name}?`, `${name} を失効させますか?`),
      t(
        "Its token stops working, and its work stops at once.",
        "トークンは無効になり、作業は直ちに止まります。",
      ),
      t("Revoke", "失効"),
      () => api("DELETE", `agents/${name}`),
    );
  const seen = (time: string | null) =>
    time
      ? t(`last seen ${dateTime(time)}`, `最終接続 ${dateTime(time)}`)
      : t("not seen since the box started", "本体の起動後は未接続");
  return (
    <Section
      title={t("Agents", "エージェント")}
      about={t(
        "Each has its own token for the MCP endpoint. It can ask, and never approve.",
        "それぞれが MCP 用のトークンを持ちます。依頼はできますが、承認はできません。",
      )}
      action={
        may("admin") && (
          <Button icon="plus" kind="primary" onClick={add}>
            {t("Add agent", "追加")}
          </Button>
        )
      }
    >
      <Notice>{error}</Notice>
      {data?.map(({ name, hosts, last_seen }) => (
        <Row key={name} title={name} detail={`${hostsInWords(hosts)} · ${seen(last_seen)}`}>
          {may("admin") && (
            <Button
              icon="trash"
              kind="quiet"
              label={t(`Revoke ${name}`, `${name} を失効`)}
              onClick={() => revoke(name)}
            />
          )}
        </Row>
      ))}
    </Section>
  );
}

export const hostsInWords = (hosts: string[]) =>
  hosts.includes("*") ? t("All hosts", "すべてのホスト") : hosts.join(", ");
