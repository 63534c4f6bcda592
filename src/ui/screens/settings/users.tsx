import { api, useApi } from "../../lib/api";
import type { Choices } from "../../lib/choices";
import { revision } from "../../lib/live";
import { t } from "../../lib/prefs";
import type { Role } from "../../lib/types";
import { listOf, roleWord } from "../../lib/words";
import { Badge, Button, Notice, Row, Section } from "../../parts/basics";
import { confirm, DialogForm, show } from "../../parts/dialog";
import { Check, Columns, Field, type Values } from "../../parts/form";
import { HostsField, hostsInWords } from "./agents";

interface User {
  name: string;
  role: Role;
  hosts: string[];
  has_password: boolean;
  ssh_keys: { fingerprint: string; comment: string }[];
}

function UserForm({ user }: { user?: User }) {
  const roles: Choices = [
    ["viewer", t("Viewer: watches", "閲覧者: 閲覧のみ")],
    ["operator", t("Operator: types and approves", "オペレーター: 入力と承認")],
    ["admin", t("Admin: also changes settings", "管理者: 設定の変更も可")],
  ];
  const submit = ({ name = "", role, hosts, password, keys, ...kept }: Values) =>
    api(user ? "PATCH" : "POST", `users/${encodeURIComponent(name)}`, {
      role,
      hosts: listOf(hosts),
      password: password || undefined,
      ssh_keys: keys?.trim() ? [keys] : [],
      remove_ssh_keys: user?.ssh_keys
        .map((key) => key.fingerprint)
        .filter((fingerprint) => !kept[fingerprint]),
    });
  return (
    <DialogForm submit={user ? t("Save", "保存") : t("Add user", "ユーザーを追加")} onSubmit={submit}>
      <Columns>
        <Field name="name" required label={t("Name", "名前")} initial={user?.name} readOnly={!!user} />
        <Field name="role" label={t("Role", "権限")} initial={user?.role} choices={roles} />
      </Columns>
      <HostsField initial={user?.hosts.join(", ")} required={!!user} />
      <Field
        name="password"
        type="password"
        autocomplete="new-password"
        label={t("Password", "パスワード")}
        hint={
          user?.has_password
            ? t("Leave it empty to keep the present one.", "空欄なら現在のままです。")
            : t("Without one, only SSH with a key works.", "未設定の場合は SSH 鍵でのみ接続できます。")
        }
      />
      {user?.ssh_keys.map(({ fingerprint, comment }) => (
        <Check
          key={fingerprint}
          name={fingerprint}
          initial
          label={t(`Keep the key ${comment || fingerprint}`, `鍵 ${comment || fingerprint} を残す`)}
        />
      ))}
      <Field
        name="keys"
        mono
        lines={2}
        label={t("Add SSH public keys", "SSH 公開鍵を追加")}
        placeholder="ssh-ed25519 AAAA…"
      />
    </DialogForm>
  );
}

export function Users() {
  const { data, error } = useApi<User[]>("users", revision.value);
  const remove = (name: string) =>
    confirm(
      t(`Remove ${name}?`, `${name} を削除しますか?`),
      t(
        "Their sessions and tokens end at once. Their history is kept.",
        "セッションとトークンは直ちに無効になります。履歴は残ります。",
      ),
      t("Remove", "削除"),
      () => api("DELETE", `users/${name}`),
    );
  const ways = ({ has_password, ssh_keys: { length } }: User) => [
    has_password && t("password", "パスワード"),
    length && t(`SSH keys: ${length}`, `SSH 鍵 ${length} 件`),
  ];
  return (
    <Section
      title={t("Users", "ユーザー")}
      about={t("The same people sign in here and over SSH.", "このページと SSH で同じユーザーを使います。")}
      action={
        <Button
          icon="plus"
          kind="primary"
          onClick={() => show(t("Add a user", "ユーザーを追加"), <UserForm />)}
        >
          {t("Add user", "追加")}
        </Button>
      }
    >
      <Notice>{error}</Notice>
      {data?.map((user) => (
        <Row
          key={user.name}
          title={
            <>
              {user.name} <Badge {...roleWord(user.role)} />
            </>
          }
          detail={[hostsInWords(user.hosts), ...ways(user)].filter(Boolean).join(" · ")}
        >
          <Button
            icon="edit"
            kind="quiet"
            label={t(`Edit ${user.name}`, `${user.name} を編集`)}
            onClick={() => show(user.name, <UserForm user={user} />)}
          />
          <Button
            icon="trash"
            kind="quiet"
            label={t(`Remove ${user.name}`, `${user.name} を削除`)}
            onClick={() => remove(user.name)}
          />
        </Row>
      ))}
    </Section>
  );
}
