// The box's fixed words in the reader's language, each with its colour.
import { t } from "./prefs";
import type { ConsoleState, Risk, Role, Status } from "./types";

export type Tone = "plain" | "good" | "warn" | "bad" | "info";
type Word = [english: string, japanese: string, tone: Tone];

function vocabulary<K extends string>(words: Record<K, Word>) {
  return (key: K) => {
    const [english, japanese, tone] = words[key] ?? [key, key, "plain"];
    return { label: t(english, japanese), tone };
  };
}

export const stateWord = vocabulary<ConsoleState>({
  prompt: ["At prompt", "プロンプト", "good"],
  question: ["Asking", "応答待ち", "warn"],
  secret: ["Password", "パスワード待ち", "warn"],
  login: ["Login", "ログイン待ち", "info"],
  pager: ["Paging", "ページャー", "warn"],
  busy: ["Busy", "処理中", "info"],
  offline: ["Offline", "オフライン", "bad"],
  unknown: ["Quiet", "出力なし", "plain"],
});

export const riskWord = vocabulary<Risk>({
  low: ["Low risk", "低リスク", "good"],
  medium: ["Medium risk", "中リスク", "warn"],
  high: ["High risk", "高リスク", "bad"],
});

export const statusWord = vocabulary<Status>({
  pending: ["Waiting", "承認待ち", "warn"],
  running: ["Running", "実行中", "info"],
  done: ["Done", "完了", "good"],
  needs_input: ["Needs input", "入力待ち", "warn"],
  blocked: ["Blocked", "送信不可", "warn"],
  stale: ["Stale", "状態が変化", "warn"],
  denied: ["Denied", "拒否", "bad"],
  expired: ["Expired", "期限切れ", "plain"],
  cancelled: ["Cancelled", "取り消し", "plain"],
  failed: ["Failed", "失敗", "bad"],
  unknown: ["Outcome unknown", "結果不明", "warn"],
});

export const roleWord = vocabulary<Role>({
  viewer: ["Viewer", "閲覧者", "plain"],
  operator: ["Operator", "オペレーター", "info"],
  admin: ["Admin", "管理者", "warn"],
});

/** `agent:claude` and `user:ops` without their kind. */
export const actorName = (actor: string) => actor.replace(/^(agent|user):/, "");

/** A list typed with commas between its items. */
export const listOf = (text = "") =>
  text
    .split(/[,、]/)
    .map((item) => item.trim())
    .filter(Boolean);
