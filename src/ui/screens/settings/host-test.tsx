// Trying a host's connection, and confirming an SSH host's key at first contact.
import { api } from "../../lib/api";
import { t } from "../../lib/prefs";
import { Badge, Copyable, Notice } from "../../parts/basics";
import { DialogForm, show } from "../../parts/dialog";

interface Test {
  failed_phase: string | null;
  problem: string | null;
  phases: { phase: string; ok: boolean }[];
  took_ms: number;
}

interface HostKey {
  address: string;
  fingerprint: string;
  standing: "trusted" | "unconfirmed" | "changed";
  pinned: boolean;
}

const phaseNames = (): Record<string, string> => ({
  open: t("Open", "オープン"),
  resolve: t("Resolve", "名前解決"),
  connect: t("Connect", "接続"),
  handshake: t("Handshake", "ハンドシェイク"),
  host_key: t("Host key", "ホスト鍵"),
  login: t("Login", "ログイン"),
  shell: t("Shell", "シェル"),
});

export async function testHost(name: string) {
  const { failed_phase, problem, phases, took_ms } = await api<Test>("POST", `hosts/${name}/test`);
  const key = failed_phase === "host_key" && (await api<HostKey>("GET", `hosts/${name}/key`));
  show(
    t(`Test of ${name}`, `${name} のテスト`),
    <div class="stack">
      <div class="cluster">
        {phases.map(({ phase, ok }) => (
          <Badge
            key={phase}
            tone={ok ? "good" : "bad"}
            icon={ok ? "check" : "close"}
            label={phaseNames()[phase] ?? phase}
          />
        ))}
      </div>
      {key && !key.pinned ? (
        <Confirmation name={name} hostKey={key} />
      ) : (
        <Notice tone={problem ? "bad" : "good"}>
          {problem ?? t(`It works. The test took ${took_ms} ms.`, `接続できました (${took_ms} ms)。`)}
        </Notice>
      )}
    </div>,
  );
}

function Confirmation({
  name,
  hostKey: { address, fingerprint, standing },
}: {
  name: string;
  hostKey: HostKey;
}) {
  const changed = standing === "changed";
  async function trust() {
    await api("PUT", `hosts/${name}/key`, { fingerprint });
    await testHost(name);
  }
  return (
    <DialogForm submit={t("Trust this key", "この鍵を信頼")} danger={changed} onSubmit={trust}>
      <Notice>
        {changed &&
          t(
            "The key has changed. Either the device was replaced, or something else is answering for it.",
            "鍵が変わっています。機器が交換されたか、別のものが応答しています。",
          )}
      </Notice>
      <p>
        {t(
          `${address} has this key. Compare it with the one on the device's own console.`,
          `${address} の鍵です。機器のコンソールに表示されるものと照合してください。`,
        )}
      </p>
      <Copyable text={fingerprint} />
    </DialogForm>
  );
}
