import { useState } from "preact/hooks";
import { api, useApi } from "../../lib/api";
import { hostNames, revision } from "../../lib/live";
import { t } from "../../lib/prefs";
import { Badge, Button, Copyable, Notice, Row, Section } from "../../parts/basics";
import { confirm, DialogForm, show } from "../../parts/dialog";
import { Columns, Field, type Values } from "../../parts/form";

interface Secret {
  host: string;
  kind: keyof ReturnType<typeof kinds>;
  user: string;
}

const kinds = () => ({
  password: t("Password", "パスワード"),
  enable: t("Enable password", "enable パスワード"),
  key: t("SSH private key", "SSH 秘密鍵"),
  passphrase: t("Key passphrase", "鍵のパスフレーズ"),
});

const store = ({ host, ...secret }: Secret | Values, value: string | null) =>
  api("PUT", `secrets/${host}`, { ...secret, value });

function SecretForm({ old }: { old?: Secret }) {
  const [kind, setKind] = useState<string>(old?.kind ?? "password");
  return (
    <DialogForm submit={t("Store", "保存")} onSubmit={(values) => store(values, values.value ?? "")}>
      <Columns>
        <Field
          name="host"
          label={t("Host", "ホスト")}
          initial={old?.host}
          choices={(old ? [old.host] : hostNames.value).map((name) => [name, name])}
        />
        <Field
          name="kind"
          label={t("Kind", "種類")}
          initial={kind}
          onValue={setKind}
          choices={Object.entries(kinds())}
        />
      </Columns>
      <Field
        name="user"
        label={t("Device account", "機器のアカウント")}
        initial={old?.user}
        hint={t("Leave it empty for the host's own account.", "ホストの既定アカウントなら空欄にします。")}
      />
      <Field
        key={kind}
        name="value"
        required
        label={t("Secret", "値")}
        type="password"
        autocomplete="new-password"
        mono
        lines={kind === "key" ? 8 : undefined}
      />
    </DialogForm>
  );
}

export const askForSecret = (old?: Secret) =>
  show(t("Store a secret", "秘密情報を保存"), <SecretForm old={old} />);

async function showPublicKey() {
  const key = await api<string>("GET", "public-key");
  show(
    t("The box's public key", "本体の公開鍵"),
    <div class="stack">
      <p class="muted">
        {t(
          "Put it on an SSH host, and the box needs no secret for that host.",
          "SSH ホストに登録すれば、そのホストの秘密情報は不要です。",
        )}
      </p>
      <Copyable text={key} />
    </div>,
  );
}

export function Secrets() {
  const { data, error } = useApi<Secret[]>("secrets", revision.value);
  const remove = (secret: Secret) =>
    confirm(
      `${secret.host}: ${kinds()[secret.kind]}`,
      t(
        "Without it, the box cannot log in there by itself.",
        "削除すると、本体は自動でログインできなくなります。",
      ),
      t("Remove", "削除"),
      () => store(secret, null),
    );
  return (
    <Section
      title={t("Secrets", "秘密情報")}
      about={t(
        "The box logs in to devices with these. Nobody can read one back, person or agent.",
        "本体が機器へのログインに使います。人もエージェントも読み出せません。",
      )}
      action={
        <Button icon="plus" kind="primary" disabled={!hostNames.value.length} onClick={() => askForSecret()}>
          {t("Add secret", "追加")}
        </Button>
      }
    >
      <Notice>{error}</Notice>
      <Row
        title={t("The box's own SSH key", "本体の SSH 鍵")}
        detail={t("Its private half never leaves the box.", "秘密鍵が本体の外に出ることはありません。")}
      >
        <Button onClick={showPublicKey}>{t("Public key", "公開鍵")}</Button>
      </Row>
      {data?.map((secret) => (
        <Row
          key={JSON.stringify(secret)}
          title={
            <>
              {secret.host} <Badge icon="key" label={kinds()[secret.kind]} />
            </>
          }
          detail={secret.user}
        >
          <Button
            icon="edit"
            kind="quiet"
            label={t("Replace", "置き換え")}
            onClick={() => askForSecret(secret)}
          />
          <Button icon="trash" kind="quiet" label={t("Remove", "削除")} onClick={() => remove(secret)} />
        </Row>
      ))}
    </Section>
  );
}
