// Starting jobs, and those that are running or have run.
import { api, may, useApi } from "../../lib/api";
import { hostNames, revision } from "../../lib/live";
import { t } from "../../lib/prefs";
import { clockTime, dateTime } from "../../lib/time";
import type { Status } from "../../lib/types";
import { statusWord } from "../../lib/words";
import { Badge, Button, Notice, Row, Section } from "../../parts/basics";
import { DialogForm, show } from "../../parts/dialog";
import { Exact } from "../../parts/exact";
import { Field, type Values } from "../../parts/form";
import { Followed, Settle, start } from "./job";
import { Listing } from "./text";

interface Past {
  request_id: string;
  time: string;
  by: string;
  host: string;
  command: string;
  status: Status;
}

interface Open {
  request_id: string;
  host: string;
  by: string;
  undo_in_s: number;
  stalled: string | null;
}

export const HostField = () => (
  <Field name="host" label={t("Host", "ホスト")} choices={hostNames.value.map((name) => [name, name])} required />
);

/** Shows every step, and starts the job only once they are accepted. */
export async function review(title: string, order: object) {
  const { steps, caution } = await api<{ steps: string[]; caution: string }>("POST", "job-preview", { order });
  show(
    title,
    <DialogForm submit={t("Start", "開始")} onSubmit={() => start(title, order)}>
      <Listing text={steps.join("\n")} />
      <Notice tone="warn">{caution}</Notice>
    </DialogForm>,
  );
}

const linesOf = (text = "") => text.split(/\r?\n/).filter((line) => line.trim());

function askForChange() {
  const title = t("Change a configuration", "コンフィグを変更");
  const order = ({ host, lines, verify, within }: Values) => ({
    job: "change",
    host,
    lines: linesOf(lines),
    verify: linesOf(verify),
    confirm_within_s: Number(within),
  });
  show(
    title,
    <DialogForm submit={t("Review", "確認")} onSubmit={(values) => review(title, order(values))}>
      <HostField />
      <Field name="lines" label={t("Lines", "設定行")} lines={6} mono required />
      <Field name="verify" label={t("Commands to check it", "確認コマンド")} lines={2} mono />
      <Field
        name="within"
        label={t("Seconds until it is undone", "元に戻すまでの秒数")}
        type="number"
        initial={300}
        min={1}
        max={3600}
        required
      />
    </DialogForm>,
  );
}

function askForBoot() {
  const title = t("Catch a bootloader", "ブートローダーで停止");
  show(
    title,
    <DialogForm submit={t("Review", "確認")} onSubmit={({ host }) => review(title, { job: "catch_boot", host })}>
      <HostField />
    </DialogForm>,
  );
}

export function Run() {
  const past = useApi<{ requests: Past[] }>("jobs", revision.value);
  const open = useApi<Open[]>("changes", revision.value).data ?? [];
  const starters = may("operator") && (
    <div class="cluster">
      <Button icon="edit" onClick={askForChange}>
        {t("Change a configuration", "コンフィグを変更")}
      </Button>
      <Button icon="power" onClick={askForBoot}>
        {t("Catch a bootloader", "ブートローダーで停止")}
      </Button>
    </div>
  );
  return (
    <>
      {starters}
      {open.length > 0 && (
        <Section title={t("Changes that await confirmation", "確定待ちの変更")}>
          {open.map(({ request_id, host, by, undo_in_s, stalled }) => {
            const at = clockTime(Date.now() + undo_in_s * 1000);
            return (
              <Row key={host} title={`${host} · ${by}`} detail={stalled ?? t(`Undone at ${at}`, `${at} に元に戻します`)}>
                {may("operator") && <Settle id={request_id} />}
              </Row>
            );
          })}
        </Section>
      )}
      <Section title={t("Latest jobs", "最近のジョブ")}>
        <Notice>{past.error}</Notice>
        {past.data?.requests.length === 0 && <p class="muted">{t("No job has run yet.", "ジョブはまだありません。")}</p>}
        {past.data?.requests.map(({ request_id, time, by, host, command, status }) => (
          <Row key={request_id} title={<Exact text={`${host.replaceAll(",", ", ")}: ${command}`} />} detail={`${dateTime(time)} · ${by}`}>
            <Badge {...statusWord(status)} />
            <Button onClick={() => show(command, <Followed id={request_id} />)}>{t("Open", "開く")}</Button>
          </Row>
        ))}
      </Section>
    </>
  );
}
