// Switching a host's power.
import { api } from "../lib/api";
import { t } from "../lib/prefs";
import type { Host, Result } from "../lib/types";
import { confirm, Menu, type MenuItem } from "./dialog";
import { tell } from "./toast";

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
