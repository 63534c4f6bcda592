// One host's keys. An empty field is a key that is left to its default.
import { useState } from "preact/hooks";
import { accessChoices, RATES, type Choices } from "../../lib/choices";
import { t } from "../../lib/prefs";
import { listOf } from "../../lib/words";
import type { Children } from "../../parts/basics";
import { DialogForm } from "../../parts/dialog";
import { Check, Columns, Field, type Values } from "../../parts/form";
import { changes, edit, shown, type Config, type Keys } from "./config";

const KINDS = ["serial", "ssh", "telnet", "rfc2217", "command"];
const TEXTS = [
  "serial",
  "ssh",
  "telnet",
  "rfc2217",
  "host_key",
  "parity",
  "flow_control",
  "description",
  "profile",
  "encoding",
  "user",
  "agent_user",
  "fallback_user",
  "agent_access",
  "approval",
];
const NUMBERS = ["baud", "data_bits", "stop_bits"];
const SWITCHES = { legacy_algorithms: false, protected: false, mask_secrets: true };

export const kindOf = (keys: Keys) => KINDS.find((kind) => kind in keys) ?? "serial";

/** One GPIO line, or several for a device with more than one supply. The box refuses what is no number. */
function lines(text?: string) {
  const all = listOf(text).map((line) => (/^\d+$/.test(line) ? Number(line) : line));
  return all.length === 1 ? all[0] : all;
}

function keysOf(values: Values, before: Keys): Keys {
  const text = (key: string) => values[key]?.trim() || undefined;
  const relay = (name: string) =>
    text(`${name}.gpio`) && {
      ...(before[name] as Keys),
      gpio: lines(text(`${name}.gpio`)),
      active: text(`${name}.active`),
      ...(name === "power" && { wiring: text("power.wiring") }),
    };
  const switched = (key: string, usual: boolean) =>
    !!values[key] === usual && before[key] !== usual ? undefined : !!values[key];
  return {
    ...Object.fromEntries(TEXTS.map((key) => [key, text(key)])),
    ...Object.fromEntries(NUMBERS.map((key) => [key, text(key) && Number(text(key))])),
    ...Object.fromEntries(Object.entries(SWITCHES).map(([key, usual]) => [key, switched(key, usual)])),
    tags: text("tags") && listOf(values.tags),
    power: relay("power"),
    reset: relay("reset"),
  };
}

function Group({ title, children }: Children & { title: string }) {
  return (
    <details>
      <summary>{title}</summary>
      <div class="stack">{children}</div>
    </details>
  );
}

/** Without a `name`, it adds a host that starts from `keys`. */
export function HostForm({ config, name, keys }: { config: Config; name?: string; keys: Keys }) {
  const [kind, setKind] = useState(kindOf(keys));
  const key = (name: string, label: string) => {
    const [outer = "", inner] = name.split(".");
    return { name, label, initial: shown(inner ? (keys[outer] as Keys | undefined)?.[inner] : keys[outer]) };
  };
  const usual = (...choices: (string | Choices[number])[]): Choices => [
    ["", t("Default", "既定")],
    ...choices.map((choice) => (typeof choice === "string" ? ([choice, choice] as const) : choice)),
  ];
  const unset = (...choices: [string, string][]): Choices => [["", "—"], ...choices];
  const levels = unset(["high", "High"], ["low", "Low"]);
  const submit = (values: Values) =>
    name
      ? edit(config, { edit: "change_host", name, keys: changes(keys, keysOf(values, keys)) })
      : edit(config, { edit: "add_host", name: values.name, keys: changes({}, keysOf(values, {})) });
  const profile = shown(keys.profile).trim().toLowerCase();
  const isLine = kind === "serial" || kind === "rfc2217";
  return (
    <DialogForm submit={name ? t("Save", "保存") : t("Add host", "ホストを追加")} onSubmit={submit}>
      <Columns>
        {!name && <Field name="name" required label={t("Name", "名前")} placeholder="core-sw1" />}
        <Field
          name="kind"
          label={t("Kind", "種類")}
          initial={kind}
          onValue={setKind}
          choices={[
            ["serial", t("Serial", "シリアル")],
            ["ssh", "SSH"],
            ["telnet", "Telnet"],
            ["rfc2217", "RFC 2217"],
          ]}
        />
      </Columns>
      <div class="place">
        {kind === "serial" ? (
          <Field
            key={kind}
            {...key(kind, t("Port", "ポート"))}
            mono
            required
            placeholder="/dev/portcullis/usb-1.2"
          />
        ) : (
          <Field
            key={kind}
            {...key(kind, t("Address", "アドレス"))}
            mono
            required
            placeholder={`192.0.2.10:${{ ssh: 22, telnet: 23 }[kind] ?? 2217}`}
          />
        )}
        {isLine && (
          <Field
            {...key("baud", t("Baud rate", "ボーレート"))}
            type="number"
            placeholder="9600"
            suggestions={RATES}
          />
        )}
      </div>
      <Columns>
        <Field
          {...key("profile", t("Platform", "プラットフォーム"))}
          initial={profile}
          choices={[
            [profile === "auto" ? "auto" : "", t("Detect it", "自動判別")],
            ...config.profiles.map((name) => [name, name] as const),
          ]}
        />
        <Field {...key("user", t("Device account", "機器のアカウント"))} required={kind === "ssh"} />
      </Columns>
      <Columns>
        <Field {...key("description", t("Description", "説明"))} />
        <Field {...key("tags", t("Tags", "タグ"))} placeholder="core, tokyo" />
      </Columns>
      <Group title={t("Connection", "接続")}>
        {isLine && (
          <Columns>
            <Field
              {...key("data_bits", t("Data bits", "データビット"))}
              choices={usual("8", "7", "6", "5")}
            />
            <Field {...key("parity", t("Parity", "パリティ"))} choices={usual("none", "even", "odd")} />
            <Field {...key("stop_bits", t("Stop bits", "ストップビット"))} choices={usual("1", "2")} />
            <Field
              {...key("flow_control", t("Flow control", "フロー制御"))}
              choices={usual("none", ["software", "XON/XOFF"], ["hardware", "RTS/CTS"])}
            />
          </Columns>
        )}
        {kind === "ssh" && (
          <>
            <Field
              {...key("host_key", t("Host key", "ホスト鍵"))}
              mono
              placeholder="SHA256:…"
              hint={t(
                "Without it, a person confirms the key at first contact.",
                "空欄の場合は、初回接続時に人が鍵を確認します。",
              )}
            />
            <Check
              name="legacy_algorithms"
              initial={!!keys.legacy_algorithms}
              label={t("Allow old algorithms (SHA-1, CBC)", "古い暗号方式 (SHA-1、CBC) を許可")}
            />
          </>
        )}
        <Columns>
          <Field
            {...key("encoding", t("Encoding", "文字コード"))}
            suggestions={["utf-8", "shift_jis", "euc-jp", "gbk", "windows-1252"]}
          />
          <Field {...key("fallback_user", t("Fallback account", "予備のアカウント"))} />
        </Columns>
      </Group>
      <Group title={t("Agents and approval", "エージェントと承認")}>
        <Columns>
          <Field
            {...key("agent_access", t("Agents may", "エージェントの権限"))}
            choices={usual(...accessChoices())}
          />
          <Field
            {...key("approval", t("Approval", "承認方法"))}
            choices={usual(
              ["button", t("The button, always", "常にボタン")],
              ["button-for-changes", t("The button, for changes", "変更時のみボタン")],
              ["any", t("From anywhere", "どこからでも")],
            )}
          />
        </Columns>
        <Field
          {...key("agent_user", t("Device account for agents", "エージェント用アカウント"))}
          hint={t(
            "A read-only account on the device is the strongest second wall.",
            "機器側の読み取り専用アカウントが、最も強い第二の防壁です。",
          )}
        />
        <Check
          name="mask_secrets"
          initial={keys.mask_secrets !== false}
          label={t("Mask secrets in what agents read", "エージェントには秘密情報を伏せる")}
        />
        <Check
          name="protected"
          initial={!!keys.protected}
          label={t(
            "People need the button too, to type or switch power",
            "人の入力と電源操作にもボタンを必要とする",
          )}
        />
      </Group>
      <Group title={t("Relays", "リレー")}>
        <p class="muted">
          {t(
            "A wrong level or contact cuts the device's power as soon as you save.",
            "レベルや接点を誤ると、保存した時点で機器の電源が切れます。",
          )}
        </p>
        <Columns>
          <Field {...key("power.gpio", t("Power: GPIO lines", "電源: GPIO 番号"))} />
          <Field {...key("power.active", t("Coil is on at", "コイル動作レベル"))} choices={levels} />
          <Field
            {...key("power.wiring", t("Load is on the contact", "負荷の接点"))}
            choices={unset(
              ["normally-closed", t("Normally closed", "常時閉 (NC)")],
              ["normally-open", t("Normally open", "常時開 (NO)")],
            )}
          />
        </Columns>
        <Columns>
          <Field {...key("reset.gpio", t("Reset: GPIO line", "リセット: GPIO 番号"))} type="number" min={0} />
          <Field {...key("reset.active", t("Resets at", "リセット動作レベル"))} choices={levels} />
        </Columns>
      </Group>
    </DialogForm>
  );
}
