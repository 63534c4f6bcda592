// Lists to pick from that more than one screen offers.
import { t } from "./prefs";
import { minutes } from "./time";

export type Choices = (readonly [value: string, label: string])[];

export const RATES = [1200, 2400, 4800, 9600, 19200, 38400, 57600, 115200, 230400, 921600].map(String);

export const rateChoices = (): Choices => [
  ["", t("Find it for me", "自動で検出")],
  ...RATES.map((rate) => [rate, rate] as const),
];

export const spans = (): Choices => [15, 30, 60, 240, 480, 1440].map((count) => [`${count}`, minutes(count)]);

export const periods = (): Choices => [
  ["", t("All time", "全期間")],
  ["1h", t("Last hour", "直近 1 時間")],
  ["24h", t("Last 24 hours", "直近 24 時間")],
  ["7d", t("Last 7 days", "直近 7 日間")],
  ["30d", t("Last 30 days", "直近 30 日間")],
];

export const accessChoices = (): Choices => [
  ["gated", t("Read, and ask to act", "閲覧と依頼")],
  ["watch", t("Only read", "閲覧のみ")],
  ["none", t("Not see it", "非表示")],
];

export const riskChoices = (): Choices => [
  ["low", t("Low: proven reads", "低: 読み取り専用と確認できたもの")],
  ["medium", t("Medium: not proven to be a read", "中: 読み取り専用と確認できないもの")],
  ["high", t("High: disruptive", "高: 停止を伴うもの")],
];
