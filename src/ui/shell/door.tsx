// What comes before the page: signing in, and the links that set up the box or open the demo.
import { useEffect, useState } from "preact/hooks";
import { api, checkSession, messageOf, session } from "../lib/api";
import { language, t } from "../lib/prefs";
import { replace, route } from "../lib/route";
import { Copyable, Notice, type Children } from "../parts/basics";
import { Field, Form, type Values } from "../parts/form";
import { Icon } from "../parts/icon";
import { NewPassword, newPassword } from "../screens/settings/account";

export function useDoor() {
  const [problem, setProblem] = useState("");
  const [kind, name, password] = route.value.path;
  useEffect(() => {
    async function knock() {
      if (kind === "demo") {
        // Only the demo's address: elsewhere, a link must not sign its reader in as someone else.
        if (location.hostname === "127.0.0.1") {
          await api("POST", "session", { name, password }).catch((error) => setProblem(messageOf(error)));
        }
        replace("rack");
      }
      await checkSession();
      if (!session.value)
        setProblem(
          t("The box did not answer. Reload the page.", "本体から応答がありません。再読み込みしてください。"),
        );
    }
    void knock();
  }, [kind === "demo"]);
  return { open: !!session.value?.user, problem };
}

export function Porch({ title, wide, children }: Children & { title: string; wide?: boolean }) {
  const other = language.value === "ja" ? "en" : "ja";
  return (
    <main class={`porch ${wide ? "wide" : ""}`}>
      <div class="brand">
        <Icon name="gate" />
        Portcullis
      </div>
      <div class="card stack">
        <h1>{title}</h1>
        {children}
      </div>
      <button class="button quiet" lang={other} onClick={() => (language.value = other)}>
        {t("日本語", "English")}
      </button>
    </main>
  );
}

export function Door({ problem }: { problem: string }) {
  const [kind, token] = route.value.path;
  if (!session.value && !problem) return null;
  const name = (
    <Field name="name" label={t("User name", "ユーザー名")} autocomplete="username" required autofocus />
  );

  async function setUp(values: Values) {
    await api("POST", "setup", { token, name: values.name, password: newPassword(values) });
    replace("welcome");
    await checkSession();
  }
  async function signIn(values: Values) {
    await api("POST", "session", values);
    await checkSession();
  }

  if (session.value?.needs_setup && kind === "setup") {
    return (
      <Porch title={t("Create the first admin", "最初の管理者を作成")}>
        <p class="muted">
          {t(
            "This link works once. You can add more users afterwards.",
            "このリンクは一度だけ使えます。ユーザーは後から追加できます。",
          )}
        </p>
        <Form submit={t("Create admin", "管理者を作成")} onSubmit={setUp}>
          {name}
          <NewPassword />
        </Form>
      </Porch>
    );
  }
  return (
    <Porch title={t("Sign in", "サインイン")}>
      <Notice>{problem}</Notice>
      {session.value?.needs_setup && (
        <>
          <Notice tone="info">
            {t(
              "This box has no admin yet, and no default password. Open the one-time link in the daemon's log, or get it on the box with:",
              "この本体にはまだ管理者がおらず、初期パスワードもありません。デーモンのログにある一度限りのリンクを開くか、本体で次を実行してください。",
            )}
          </Notice>
          <Copyable text="sudo portcullis setup-link" />
        </>
      )}
      <Form submit={t("Sign in", "サインイン")} onSubmit={signIn}>
        {name}
        <Field
          name="password"
          type="password"
          label={t("Password", "パスワード")}
          autocomplete="current-password"
          required
        />
      </Form>
    </Porch>
  );
}
