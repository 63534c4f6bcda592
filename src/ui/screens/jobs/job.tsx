// One job, followed to its end.
import { useEffect, useState } from "preact/hooks";
import { api, may, useApi } from "../../lib/api";
import { revision } from "../../lib/live";
import { t } from "../../lib/prefs";
import { countdown } from "../../lib/time";
import type { Result } from "../../lib/types";
import { statusWord } from "../../lib/words";
import { Badge, Button, Notice } from "../../parts/basics";
import { show } from "../../parts/dialog";
import { Diff, Listing } from "./text";

export interface Change {
  state: "no_undo" | "awaiting_confirmation" | "confirmed" | "undo_due" | "undone";
  diff: string;
  verified: boolean;
  config_matches?: boolean;
  remaining_diff?: string;
}

interface Job extends Result {
  progress?: { done: number; total: number; seconds_left?: number };
  change?: Change;
}

/** A transfer comes further with each block, which is more often than is worth drawing. */
const REDRAW_MS = 400;

export const cancel = (id: string) => api("POST", `requests/${id}/cancel`, {});

export async function start(title: string, order: object) {
  const job = await api<Job>("POST", "jobs", { order });
  show(title, <Followed id={job.request_id} />);
}

export const keep = (id: string) => start(t("Keep the change", "変更を確定"), { job: "confirm", request_id: id });

function changeText({ state, config_matches }: Change) {
  return {
    no_undo: t("This device has no undo.", "この機器では元に戻せません。"),
    awaiting_confirmation: t("It is undone unless you keep it.", "確定しない場合は元に戻します。"),
    confirmed: t("Kept. It is not saved to start-up.", "確定しました。起動設定には保存していません。"),
    undo_due: t("It is being undone.", "元に戻しています。"),
    undone: config_matches
      ? t("Undone. The configuration is as it was.", "元に戻しました。コンフィグは変更前と一致します。")
      : t("Undone, but the configuration differs.", "元に戻しましたが、コンフィグに差分が残っています。"),
  }[state];
}

export function Followed({ id }: { id: string }) {
  const [further, setFurther] = useState<Job>();
  const { data, error } = useApi<Job>(`requests/${id}`, revision.value);
  const live = data?.status === "running" || data?.status === "pending";
  useEffect(() => {
    if (!live) return;
    const stop = new AbortController();
    void (async () => {
      while (!stop.signal.aborted) {
        setFurther(await api<Job>("GET", `jobs/${id}`, undefined, stop.signal).catch(() => undefined));
        await new Promise((resolve) => setTimeout(resolve, REDRAW_MS));
      }
    })();
    return () => stop.abort();
  }, [id, live]);
  const job = live && further?.status === "running" ? further : data;
  if (!job) return <Notice>{error}</Notice>;
  const { progress, change } = job;
  const open = change?.state === "awaiting_confirmation";
  return (
    <div class="stack">
      <div class="cluster">
        <Badge {...statusWord(job.status)} />
        {job.status === "pending" && t("Waiting for approval.", "承認を待っています。")}
        {live && <progress class="grow" max={progress?.total} {...(progress && { value: progress.done })} />}
        {progress?.seconds_left != null && <span>{countdown(progress.seconds_left)}</span>}
      </div>
      {!live && <Notice>{job.next}</Notice>}
      <Listing text={job.output} />
      <Diff text={change?.diff} />
      {change && <Notice tone={open ? "warn" : "info"}>{changeText(change)}</Notice>}
      {open && !change.verified && <Notice>{t("A check failed.", "確認コマンドが失敗しました。")}</Notice>}
      <Diff text={change?.remaining_diff} />
      {may("operator") && (
        <div class="cluster">
          {live && <Button onClick={() => cancel(id)}>{t("Stop", "中止")}</Button>}
          {open && <Settle id={id} />}
        </div>
      )}
    </div>
  );
}

export const Settle = ({ id }: { id: string }) => (
  <>
    <Button kind="primary" onClick={() => keep(id)}>
      {t("Keep", "確定")}
    </Button>
    <Button onClick={() => cancel(id)}>{t("Undo now", "今すぐ戻す")}</Button>
  </>
);
