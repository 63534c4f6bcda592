// What a person does to a host without typing.
import { api } from "../lib/api";
import { t } from "../lib/prefs";
import type { Host, Result } from "../lib/types";
import { statusWord } from "../lib/words";
import { confirm, Menu, type MenuItem } from "./dialog";
import { toast } from "./toast";

/** Says how a person's own request stands. */
export function tell(
  result: Pick<Result, "status" | "next"> | null | undefined,
  done = t("Saved.", "保存しました。"),
) {
  if (!result || result.status === "done") return toast(done);
  if (result.status === "pending") {
    return toast(
      t(
        "This needs the button. Hold it on the box to go on.",
        "本体のボタンが必要です。長押しすると続行します。",
      ),
      "warn",
    );
  }
  const { label, tone } = statusWord(result.status);
  toast(result.status === "running" ? label : `${label}. ${result.next ?? ""}`, tone);
}

export function PowerMenu({ host: { name, power, has_reset } }: { host: Host }) {
  if (!power && !has_reset) return null;
  const send = async (action: string) =>
    tell(await api<Result>("POST", `hosts/${name}/power`, { action }), t("Done.", "完了しました。"));
  const interruption = t(
    "Whatever it is doing stops at once, and unsaved changes are lost.",
    "動作中の処理は直ちに止まり、保存していない変更は失われます。",
  );
  const asking = (action: string, verb: string): MenuItem => [
    verb,
    () => confirm(`${verb}: ${name}`, interruption, verb, () => send(action)),
  ];
  const items: MenuItem[] = [
    power && power !== "on" && [t("Power on", "電源を入れる"), () => send("on")],
    power && asking("cycle", t("Power cycle", "電源を入れ直す")),
    power && power !== "off" && asking("off", t("Power off", "電源を切る")),
    has_reset && asking("reset", t("Reset", "リセット")),
  ];
  return <Menu icon="power" label={t("Power", "電源")} items={items} />;
}
