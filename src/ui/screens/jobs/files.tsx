// Files to send to devices.
import { useRef, useState } from "preact/hooks";
import { api, may, useApi } from "../../lib/api";
import { revision } from "../../lib/live";
import { t } from "../../lib/prefs";
import { Button, Notice, Row, Section } from "../../parts/basics";
import { confirm, DialogForm, show } from "../../parts/dialog";
import { Field } from "../../parts/form";
import { attempt } from "../../parts/toast";
import { HostField, review } from "./run";

/** In Base64, this fits the limit on one body. */
const PIECE_BYTES = 512 << 10;

async function upload(file: File, onProgress: (part: number) => void) {
  let offset = 0;
  do {
    onProgress(offset / (file.size || 1));
    const bytes = new Uint8Array(await file.slice(offset, offset + PIECE_BYTES).arrayBuffer());
    const base64 = btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""));
    await api("POST", `files/${encodeURIComponent(file.name)}`, { offset, total: file.size, base64 });
    offset += PIECE_BYTES;
  } while (offset < file.size);
}

function askToSend(file: string) {
  const title = t(`Send ${file}`, `${file} を送信`);
  show(
    title,
    <DialogForm
      submit={t("Review", "確認")}
      onSubmit={({ host, protocol, command }) =>
        review(title, { job: "send_file", host, file, protocol, command: command || null })
      }
    >
      <HostField />
      <Field
        name="protocol"
        label={t("Protocol", "プロトコル")}
        choices={["ymodem", "xmodem-1k", "xmodem"].map((name) => [name, name.toUpperCase()])}
      />
      <Field
        name="command"
        label={t("Command that starts the receiver", "受信を開始するコマンド")}
        hint={t("Not needed at a U-Boot prompt.", "U-Boot のプロンプトでは不要です。")}
        mono
      />
    </DialogForm>,
  );
}

export function Files() {
  const { data, error } = useApi<{ name: string; bytes: number }[]>("files", revision.value);
  const [part, setPart] = useState<number>();
  const input = useRef<HTMLInputElement>(null);

  async function picked(event: Event) {
    const chooser = event.currentTarget as HTMLInputElement;
    for (const file of chooser.files ?? []) await attempt(() => upload(file, setPart));
    chooser.value = "";
    setPart(undefined);
  }
  const remove = (name: string) =>
    confirm(name, t("The box's copy is deleted.", "本体上のファイルを削除します。"), t("Remove", "削除"), () =>
      api("DELETE", `files/${name}`),
    );
  return (
    <Section
      title={t("Files", "ファイル")}
      about={t("Firmware to send over a console, up to 64 MiB each.", "コンソール経由で送るファームウェア (各 64 MiB まで)。")}
      action={
        may("operator") && (
          <Button icon="plus" kind="primary" disabled={part != null} onClick={() => input.current?.click()}>
            {t("Upload", "アップロード")}
          </Button>
        )
      }
    >
      <input ref={input} type="file" aria-label={t("Upload", "アップロード")} multiple hidden onChange={picked} />
      <Notice>{error}</Notice>
      {part != null && <progress value={part} />}
      {data?.map(({ name, bytes }) => (
        <Row key={name} title={name} detail={t(`${bytes} bytes`, `${bytes} バイト`)}>
          {may("operator") && (
            <>
              <Button onClick={() => askToSend(name)}>{t("Send", "送信")}</Button>
              <Button icon="trash" label={t("Remove", "削除")} onClick={() => remove(name)} />
            </>
          )}
        </Row>
      ))}
    </Section>
  );
}
