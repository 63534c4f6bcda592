// The USB-serial adapters that are plugged in, and making a host of one.
import { api, useApi } from "../../lib/api";
import { accessChoices, rateChoices } from "../../lib/choices";
import { revision } from "../../lib/live";
import { t } from "../../lib/prefs";
import type { MayAwaitButton } from "../../lib/types";
import { Badge, Button, Notice, Row, Section } from "../../parts/basics";
import { DialogForm, show } from "../../parts/dialog";
import { Check, Columns, Field, type Values } from "../../parts/form";
import { tell, toast } from "../../parts/toast";

interface Adapter {
  path: string;
  path_by_serial: string | null;
  chip: string;
  product: string | null;
  socket: string;
  serial_number: string | null;
  host: string | null;
}

function adopt({ path, path_by_serial }: Adapter) {
  async function submit({ name, baud, agent_access, by_serial }: Values) {
    const adoption = {
      adapter: path,
      name,
      agent_access,
      baud: Number(baud) || undefined,
      by_serial: !!by_serial,
    };
    const added = await api<MayAwaitButton & { baud: number; baud_not_found: string | null }>(
      "POST",
      "adapters/adopt",
      adoption,
    );
    const done = t(`Added at ${added.baud} baud.`, `${added.baud} ボーで追加しました。`);
    if (added.baud_not_found && !added.pending) toast(`${done} ${added.baud_not_found}`, "warn");
    else tell(added.pending && { status: "pending" }, done);
  }
  show(
    t(`A host on ${path}`, `${path} をホストにする`),
    <DialogForm submit={t("Add host", "ホストを追加")} onSubmit={submit}>
      <Columns>
        <Field name="name" required label={t("Name", "名前")} placeholder="core-sw1" />
        <Field name="baud" label={t("Baud rate", "ボーレート")} choices={rateChoices()} />
      </Columns>
      <Field
        name="agent_access"
        required
        label={t("Agents may", "エージェントの権限")}
        choices={[["", "—"], ...accessChoices()]}
      />
      {path_by_serial && (
        <Check
          name="by_serial"
          label={t("Follow this adapter from socket to socket", "差し込み口を変えてもこの変換器を使う")}
        />
      )}
    </DialogForm>,
  );
}

export function Adapters() {
  const { data, error } = useApi<Adapter[]>("adapters", revision.value);
  const about = data?.length
    ? t("An adapter is known by the socket that it is in.", "変換器は差し込み口で識別されます。")
    : t(
        "None is plugged in. One appears here as soon as it is.",
        "接続されていません。接続するとすぐに表示されます。",
      );
  return (
    <Section title={t("USB-serial adapters", "USB シリアル変換器")} about={data && about}>
      <Notice>{error}</Notice>
      {data?.map((adapter) => (
        <Row
          key={adapter.path}
          title={`${adapter.socket} · ${adapter.product ?? adapter.chip}`}
          detail={[adapter.path, adapter.serial_number].filter(Boolean).join(" · ")}
        >
          {adapter.host ? (
            <Badge label={adapter.host} />
          ) : (
            <Button icon="plus" onClick={() => adopt(adapter)}>
              {t("Use it", "使用する")}
            </Button>
          )}
        </Row>
      ))}
    </Section>
  );
}
