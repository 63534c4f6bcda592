// The box itself: its certificate, its clock, and where reads may be approved.
import { encode } from "uqr";
import { api, useApi } from "../../lib/api";
import { clockSkewMs, gate } from "../../lib/live";
import { t } from "../../lib/prefs";
import { dateTime, tick } from "../../lib/time";
import { Button, Notice, Section } from "../../parts/basics";
import { Icon } from "../../parts/icon";
import { attempt } from "../../parts/toast";
import { edit, mayConfigure, useConfig } from "./config";

const TOLERANCE_MS = 60_000;

export function Box() {
  return (
    <>
      <Section title={t("Trust this box", "この本体を信頼する")}>
        <Trust />
      </Section>
      <Section title={t("Clock", "時計")}>
        <Clock />
      </Section>
      {mayConfigure() && (
        <Section title={t("Approving away from the rack", "ラックから離れた場所での承認")}>
          <RemoteReads />
        </Section>
      )}
      <p class="muted">
        Portcullis {gate.value?.health.version} · <a href="/api/openapi.json">API</a> ·{" "}
        <a href="/page/licences.txt">{t("Licences", "ライセンス")}</a>
      </p>
    </>
  );
}

function QrCode({ text }: { text: string }) {
  const { data, size } = encode(text, { border: 3 });
  const modules = data.flatMap((row, y) => row.map((dark, x) => (dark ? `M${x} ${y}h1v1h-1z` : "")));
  return (
    <svg class="qr" viewBox={`0 0 ${size} ${size}`} role="img" aria-label={text}>
      <path d={modules.join("")} />
    </svg>
  );
}

export function Trust() {
  const { data: trust, error } = useApi<{ pin: string } | null>("trust");
  if (trust === undefined) return <Notice>{error}</Notice>;
  if (!trust) {
    return (
      <p class="muted">
        {t(
          "You came by plain HTTP on loopback, which needs no certificate. Open this page over HTTPS to get the box's.",
          "ループバックの HTTP で接続しているため、証明書は不要です。証明書を入手するには HTTPS で開いてください。",
        )}
      </p>
    );
  }
  const ways = [
    [
      "macOS",
      t(
        "Open it in Keychain Access, and choose Always Trust.",
        "キーチェーンアクセスで開き、「常に信頼」を選びます。",
      ),
    ],
    [
      "Windows",
      t(
        "Import it into Trusted Root Certification Authorities.",
        "「信頼されたルート証明機関」にインポートします。",
      ),
    ],
    [
      "Linux",
      t(
        "Import it as an authority in the browser's certificate settings.",
        "ブラウザーの証明書設定で認証局としてインポートします。",
      ),
    ],
    [
      "iPhone",
      t(
        "Install the profile, then turn it on in General, About, Certificate Trust Settings.",
        "プロファイルをインストールし、「一般」「情報」「証明書信頼設定」で有効にします。",
      ),
    ],
    [
      "Android",
      t(
        "In Settings, search for CA certificate, and pick the file.",
        "設定で「CA 証明書」を検索し、ファイルを選びます。",
      ),
    ],
  ];
  return (
    <div class="stack">
      <p class="muted">
        {t(
          "Install the box's certificate once, and your browser stops warning. On a phone, scan the code.",
          "本体の証明書を一度インストールすれば、ブラウザーの警告は出なくなります。スマートフォンではコードを読み取ってください。",
        )}
      </p>
      <div class="trust">
        <div class="stack">
          <QrCode text={`${location.origin}/ca.crt`} />
          <a class="button" href="/ca.crt" download="portcullis-ca.crt">
            <Icon name="download" />
            {t("Certificate", "証明書")}
          </a>
        </div>
        <dl class="facts">
          {ways.map(([system, how]) => [<dt>{system}</dt>, <dd>{how}</dd>])}
          <dt>SHA-256</dt>
          <dd>
            <code>{trust.pin.replace("sha256:", "")}</code>
          </dd>
        </dl>
      </div>
    </div>
  );
}

export function Clock() {
  const now = tick.value && Date.now();
  const wrong = Math.abs(clockSkewMs.value) > TOLERANCE_MS;
  const synchronised = gate.value?.clock_synchronised;
  return (
    <div class="stack">
      <dl class="facts">
        <dt>{t("The box", "本体")}</dt>
        <dd>
          <time>{dateTime(now + clockSkewMs.value)}</time>{" "}
          {synchronised && t("(from the network)", "(ネットワークと同期済み)")}
        </dd>
        <dt>{t("This browser", "このブラウザー")}</dt>
        <dd>
          <time>{dateTime(now)}</time>
        </dd>
      </dl>
      <Notice tone={wrong ? "warn" : "good"}>
        {wrong
          ? t(
              "The clocks differ. History and recordings carry the box's time.",
              "時計がずれています。履歴と記録には本体の時刻が使われます。",
            )
          : t("The clocks agree.", "時計は合っています。")}
      </Notice>
      {wrong && !synchronised && mayConfigure() && (
        <div>
          <Button icon="clock" onClick={() => api("PUT", "clock", { now_ms: Date.now() })}>
            {t("Set the box's clock from this browser", "このブラウザーの時刻を本体に設定")}
          </Button>
        </div>
      )}
    </div>
  );
}

export function RemoteReads() {
  const { data: config, error } = useConfig();
  if (!config || !gate.value) return <Notice>{error}</Notice>;
  if (!gate.value.has_button) {
    return (
      <p class="muted">
        {t(
          "This box has no button, so an operator can approve any request from anywhere. Add one under [panel] in the config to change that.",
          "この本体にはボタンがないため、オペレーターはどこからでも承認できます。変更するには、設定の [panel] にボタンを追加してください。",
        )}
      </p>
    );
  }
  const exceptions = Object.keys(config.hosts).filter((name) => config.hosts[name]?.approval);
  const choices = [
    [
      "button",
      t("No: always the button", "いいえ: 常にボタン"),
      t("Someone must be at the rack for every request.", "すべての依頼に、ラックの前の人が必要です。"),
    ],
    [
      "button-for-changes",
      t("Yes: reads from anywhere", "はい: 読み取りはどこからでも"),
      t(
        "Changes still need the button, and so does adding a host.",
        "変更とホストの追加には、引き続きボタンが必要です。",
      ),
    ],
  ] as const;
  return (
    <div class="stack">
      <p>
        {t(
          "May a command that is proven to be read-only, such as “show version”, be approved from this page, with nobody at the rack?",
          "「show version」のように読み取り専用と確認できたコマンドを、ラックに誰もいなくても、このページから承認できるようにしますか?",
        )}
      </p>
      <div class="choices">
        {choices.map(([approval, title, meaning]) => (
          <button
            key={approval}
            aria-pressed={(config.approval ?? "button") === approval}
            onClick={() => attempt(() => edit(config, { edit: "set_approval", approval }))}
          >
            <b>{title}</b>
            <span class="muted">{meaning}</span>
          </button>
        ))}
      </div>
      {exceptions.length > 0 && (
        <p class="muted">
          {t("These keep a setting of their own:", "個別の設定があるホストは変わりません:")}{" "}
          {exceptions.join(", ")}
        </p>
      )}
    </div>
  );
}
