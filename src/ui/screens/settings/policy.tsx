// Standing rules, and grants that end by themselves.
import { api, may, useApi } from "../../lib/api";
import { riskChoices, spans, type Choices } from "../../lib/choices";
import { gate } from "../../lib/live";
import { t } from "../../lib/prefs";
import type { Result, Risk } from "../../lib/types";
import { listOf, riskWord, type Tone } from "../../lib/words";
import { Badge, Button, Notice, Row, Section } from "../../parts/basics";
import { confirm, DialogForm, show } from "../../parts/dialog";
import { Columns, Field, type Values } from "../../parts/form";
import { tell } from "../../parts/toast";
import { TimeLeft } from "../approvals/card";
import { HostsField, hostsInWords, type Agent } from "./agents";
import { changes, edit, shown, useConfig, type Config, type Keys } from "./config";

export function Policy() {
  const { data: config, error } = useConfig();
  return (
    <>
      <Grants />
      <Notice>{error}</Notice>
      {config && <Rules config={config} />}
    </>
  );
}

function Grants() {
  const { data: agents } = useApi<Agent[]>(may("operator") ? "agents" : undefined);
  const give = async (values: Values) =>
    tell(
      await api<Result>("POST", "grants", {
        ...values,
        hosts: listOf(values.hosts),
        minutes: Number(values.minutes),
      }),
      t("Granted.", "一時許可しました。"),
    );
  const add = () =>
    show(
      t("Give a grant", "一時許可を与える"),
      <DialogForm submit={t("Grant", "許可")} onSubmit={give}>
        <Field
          name="agent"
          label={t("Agent", "エージェント")}
          choices={agents?.map(({ name }) => [name, name])}
        />
        <HostsField required />
        <Columns>
          <Field name="max_risk" label={t("Up to", "上限")} choices={riskChoices()} />
          <Field name="minutes" label={t("For", "期間")} initial={30} choices={spans()} />
        </Columns>
      </DialogForm>,
    );
  return (
    <Section
      title={t("Grants", "一時許可")}
      about={t(
        "A grant lets an agent work without asking, for a while.",
        "一時許可の間、エージェントは承認なしに作業できます。",
      )}
      action={
        may("operator") && (
          <Button icon="plus" disabled={!agents?.length} onClick={add}>
            {t("Add grant", "追加")}
          </Button>
        )
      }
    >
      {gate.value?.grants.map(({ grant_id, agent, hosts, max_risk, expires_in_s, granted_by }) => (
        <Row
          key={grant_id}
          title={
            <>
              {agent} <Badge {...riskWord(max_risk)} /> <TimeLeft seconds={expires_in_s} />
            </>
          }
          detail={`${hosts.join(", ")} · ${t(`by ${granted_by}`, `許可者 ${granted_by}`)}`}
        >
          {may("operator") && (
            <Button onClick={() => api("DELETE", `grants/${grant_id}`)}>{t("End now", "終了")}</Button>
          )}
        </Row>
      ))}
    </Section>
  );
}

const verdicts = (): Record<string, { label: string; tone: Tone }> => ({
  ask: { label: t("Ask", "確認"), tone: "warn" },
  allow: { label: t("Allow", "許可"), tone: "good" },
  deny: { label: t("Deny", "拒否"), tone: "bad" },
});

/** Without a `number`, it adds a rule. */
function RuleForm({ config, rule, number }: { config: Config; rule: Keys; number?: number }) {
  const risks: Choices = [["", "—"], ...riskChoices()];
  function submit({ agents, hosts, commands = "", min_risk, max_risk, then }: Values) {
    const lists = {
      agents: listOf(agents),
      hosts: listOf(hosts),
      commands: commands.split(/\s*\n\s*/).filter(Boolean),
    };
    const given = Object.entries({ ...lists, min_risk, max_risk, then }).map(([key, value]) => [
      key,
      value?.length ? value : undefined,
    ]);
    return edit(config, {
      edit: number ? "change_rule" : "add_rule",
      number,
      keys: changes(number ? rule : {}, Object.fromEntries(given)),
    });
  }
  return (
    <DialogForm submit={t("Save", "保存")} onSubmit={submit}>
      <Columns>
        <Field
          name="then"
          label={t("Verdict", "判定")}
          initial={shown(rule.then ?? "ask")}
          choices={Object.entries(verdicts()).map(([value, { label }]) => [value, label])}
        />
        <Field
          name="agents"
          label={t("Agents", "エージェント")}
          initial={shown(rule.agents)}
          placeholder="*"
        />
      </Columns>
      <HostsField initial={shown(rule.hosts)} />
      <Columns>
        <Field
          name="min_risk"
          label={t("From risk", "リスクの下限")}
          initial={shown(rule.min_risk)}
          choices={risks}
        />
        <Field
          name="max_risk"
          label={t("Up to risk", "リスクの上限")}
          initial={shown(rule.max_risk)}
          choices={risks}
        />
      </Columns>
      <Field
        name="commands"
        mono
        lines={3}
        label={t("Only these commands", "対象のコマンド")}
        initial={(rule.commands as string[] | undefined)?.join("\n")}
        placeholder="show *"
        hint={t("One glob a line. Empty means any.", "1 行に 1 つ。空欄ならすべてが対象です。")}
      />
    </DialogForm>
  );
}

function Rules({ config }: { config: Config }) {
  const ask = (rule: Keys, number?: number) =>
    show(
      number ? t(`Rule ${number}`, `ルール ${number}`) : t("Add a rule", "ルールを追加"),
      <RuleForm config={config} rule={rule} number={number} />,
    );
  const remove = (rule: Keys, number: number) =>
    confirm(
      t(`Remove rule ${number}?`, `ルール ${number} を削除しますか?`),
      reach(rule),
      t("Remove", "削除"),
      () => edit(config, { edit: "remove_rule", number }),
    );
  return (
    <Section
      title={t("Rules", "ルール")}
      about={t(
        "Deny wins, then ask, then allow. With no match, a person is asked.",
        "拒否、確認、許可の順に優先します。該当がなければ人に確認します。",
      )}
      action={
        <Button icon="plus" onClick={() => ask({})}>
          {t("Add rule", "追加")}
        </Button>
      }
    >
      {config.rules.map((rule, index) => (
        <Row
          key={index}
          title={
            <>
              <span class="muted">{index + 1}</span>
              <Badge label={shown(rule.then)} {...verdicts()[shown(rule.then)]} />
              {shown(rule.agents ?? "*").replace(/^\*$/, t("Any agent", "すべてのエージェント"))}
            </>
          }
          detail={reach(rule)}
        >
          <Button icon="edit" kind="quiet" label={t("Edit", "編集")} onClick={() => ask(rule, index + 1)} />
          <Button
            icon="trash"
            kind="quiet"
            label={t("Remove", "削除")}
            onClick={() => remove(rule, index + 1)}
          />
        </Row>
      ))}
    </Section>
  );
}

function reach({ hosts = ["*"], min_risk, max_risk, commands }: Keys) {
  const bound = (sign: string, risk: unknown) => risk && `${sign} ${riskWord(risk as Risk).label}`;
  return [hostsInWords(hosts as string[]), bound("≥", min_risk), bound("≤", max_risk), shown(commands)]
    .filter(Boolean)
    .join(" · ");
}
