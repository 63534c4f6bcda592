// The reader's own: preferences, password, sessions and tokens.
import { api, session, useApi } from "../../lib/api";
import { revision } from "../../lib/live";
import { language, t, theme } from "../../lib/prefs";
import { dateTime } from "../../lib/time";
import { roleWord } from "../../lib/words";
import { Badge, Button, Copyable, Notice, Row, Section } from "../../parts/basics";
import { DialogForm, show } from "../../parts/dialog";
import { Columns, Field, type Values } from "../../parts/form";

interface Pass {
  pass_id: string;
  label: string | null;
  created: string;
  from: string;
}

export async function signOut() {
  await api("DELETE", "session");
  location.reload();
}

export function NewPassword() {
  return (
    <>
      <Field
        name="password"
        type="password"
        autocomplete="new-password"
        required
        label={t("Password", "パスワード")}
      />
      <Field
        name="again"
        type="password"
        autocomplete="new-password"
        required
        label={t("Once more", "もう一度")}
      />
    </>
  );
}

/** What was typed into `NewPassword`. */
export function newPassword({ password, again }: Values) {
  if (password !== again) throw new Error(t("The two passwords differ.", "2 つのパスワードが一致しません。"));
  return password;
}

function changePassword(name: string) {
  show(
    t("Change your password", "パスワードを変更"),
    <DialogForm
      submit={t("Change", "変更")}
      onSubmit={(values) => api("PATCH", `users/${name}`, { password: newPassword(values) })}
    >
      <p class="muted">
        {t(
          "All your sessions and tokens end, this one too.",
          "このセッションを含め、すべてのセッションとトークンが無効になります。",
        )}
      </p>
      <NewPassword />
    </DialogForm>,
  );
}

function addToken() {
  async function submit(values: Values) {
    const { token } = await api<{ token: string }>("POST", "passes", values);
    show(
      t("Your token", "トークン"),
      <div class="stack">
        <Notice tone="warn">
          {t(
            "It is shown only this once. Never give it to an agent: it can approve.",
            "今回しか表示されません。承認もできるため、エージェントには渡さないでください。",
          )}
        </Notice>
        <Copyable text={token} />
        <Copyable text={`curl -H 'Authorization: Bearer ${token}' ${location.origin}/api/hosts`} />
      </div>,
    );
  }
  show(
    t("A token for a script", "スクリプト用トークン"),
    <DialogForm submit={t("Make token", "作成")} onSubmit={submit}>
      <Field name="label" required label={t("Name", "名前")} placeholder="nightly-backup" />
    </DialogForm>,
  );
}

export function Account() {
  const user = session.value?.user;
  const { data: passes, error } = useApi<Pass[]>("passes", revision.value);
  if (!user) return null;
  return (
    <>
      <Section title={user.name} about={roleWord(user.role).label}>
        <div class="stack">
          <Columns>
            <Field
              name="language"
              label={t("Language", "言語")}
              initial={language.value}
              onValue={(value) => (language.value = value as typeof language.value)}
              choices={[
                ["en", "English"],
                ["ja", "日本語"],
              ]}
            />
            <Field
              name="theme"
              label={t("Appearance", "外観")}
              initial={theme.value}
              onValue={(value) => (theme.value = value as typeof theme.value)}
              choices={[
                ["system", t("As the system", "システムに合わせる")],
                ["light", t("Light", "ライト")],
                ["dark", t("Dark", "ダーク")],
              ]}
            />
          </Columns>
          <div class="cluster">
            <Button icon="key" onClick={() => changePassword(user.name)}>
              {t("Change password", "パスワードを変更")}
            </Button>
            <Button icon="out" onClick={signOut}>
              {t("Sign out", "サインアウト")}
            </Button>
          </div>
        </div>
      </Section>
      <Section
        title={t("Sessions and tokens", "セッションとトークン")}
        about={t(
          "A token lets a script use the API with your rights.",
          "トークンがあれば、スクリプトがあなたの権限で API を使えます。",
        )}
        action={
          <Button icon="plus" onClick={addToken}>
            {t("Add token", "追加")}
          </Button>
        }
      >
        <Notice>{error}</Notice>
        {passes?.map(({ pass_id, label, created, from }) => (
          <Row
            key={pass_id}
            title={label ?? t("Browser", "ブラウザー")}
            detail={`${dateTime(created)} · ${from}`}
          >
            {pass_id === user.pass_id ? (
              <Badge tone="good" label={t("This one", "使用中")} />
            ) : (
              <Button onClick={() => api("DELETE", `passes/${pass_id}`)}>{t("End now", "終了")}</Button>
            )}
          </Row>
        ))}
      </Section>
    </>
  );
}
