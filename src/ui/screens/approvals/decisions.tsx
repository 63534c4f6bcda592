// What a person can do about a request.
import { api, may } from "../../lib/api";
import { riskChoices, spans } from "../../lib/choices";
import { gate } from "../../lib/live";
import { narrow, t } from "../../lib/prefs";
import { link } from "../../lib/route";
import type { Request, Result } from "../../lib/types";
import { Button } from "../../parts/basics";
import { DialogForm, Menu, show } from "../../parts/dialog";
import { Exact } from "../../parts/exact";
import { Columns, Field, type Values } from "../../parts/form";
import { Icon } from "../../parts/icon";
import { tell } from "../../parts/toast";
import { askForSecret } from "../settings/secrets";
import { releaseConsoles } from "../terminal/line";

/** Approves, or arms for the button. A console that this page holds would stand in the request's way. */
async function letThrough(request: Request, arm: boolean, edit?: string) {
  releaseConsoles(request.host.split(","));
  if (arm) await api("POST", "panel/arm", { ids: [request.request_id], edit });
  else await api("POST", `requests/${request.request_id}/approve`, { edit });
}

function edit(request: Request) {
  async function submit({ command }: Values) {
    const changed = command === request.command ? undefined : command;
    // The edited command may be riskier than the one that was asked for.
    await letThrough(request, request.needs_button, changed).catch((error) => {
      if (error.code !== "needs_button") throw error;
      return letThrough(request, true, changed);
    });
  }
  show(
    t(`Edit the command for ${request.host}`, `${request.host} へのコマンドを編集`),
    <DialogForm
      submit={request.needs_button ? t("Arm for the button", "ボタン待機にする") : t("Approve", "承認")}
      onSubmit={submit}
    >
      <Field
        name="command"
        mono
        required
        label={t("Command", "コマンド")}
        initial={request.command}
        hint={t(
          "This runs in place of what was asked for, and the agent is told.",
          "依頼の代わりにこれを実行し、エージェントに伝えます。",
        )}
      />
    </DialogForm>,
  );
}

function denyWithReason(request: Request) {
  show(
    t("Deny with a reason", "理由を添えて拒否"),
    <DialogForm
      submit={t("Deny", "拒否")}
      danger
      onSubmit={(values) => api("POST", `requests/${request.request_id}/deny`, values)}
    >
      <Exact command text={request.command} />
      <Field
        name="why"
        lines={3}
        label={t(`What ${request.agent} is told`, `${request.agent} に伝える内容`)}
      />
    </DialogForm>,
  );
}

function grant(request: Request) {
  const { agent, host, needs_button } = request;
  async function submit({ max_risk, minutes }: Values) {
    if (!needs_button) await letThrough(request, false);
    const result = await api<Result>("POST", "grants", {
      agent,
      hosts: host.split(","),
      max_risk,
      minutes: Number(minutes),
    });
    if (needs_button) {
      releaseConsoles(host.split(","));
      await api("POST", "panel/arm", {
        ids: [request.request_id, ...(result.status === "pending" ? [result.request_id] : [])],
      });
    }
    tell(result, t("Granted.", "一時許可しました。"));
  }
  show(
    t("Approve with a timed grant", "承認して一時許可を与える"),
    <DialogForm submit={t("Approve and grant", "承認して許可")} onSubmit={submit}>
      <Exact command text={request.command} />
      <p class="muted">
        {t(
          `After this one, ${agent} may work on ${host} without asking.`,
          `この依頼の後、${agent} は ${host} で承認なしに作業できます。`,
        )}
      </p>
      <Columns>
        <Field name="max_risk" label={t("Up to", "上限")} choices={riskChoices()} />
        <Field name="minutes" label={t("For", "期間")} initial={30} choices={spans()} />
      </Columns>
    </DialogForm>,
  );
}

export function Decisions({ request }: { request: Request }) {
  const { request_id, needs_button, needs_person, armed, steps, kind, by_agent, host } = request;
  const runs = by_agent && steps.length > 0 && !needs_person;
  return (
    <>
      <Button kind="danger" onClick={() => api("POST", `requests/${request_id}/deny`)}>
        {t("Deny", "拒否")}
      </Button>
      {runs && kind === "command" && (
        <Button icon="edit" label={t("Edit", "編集")} onClick={() => edit(request)} />
      )}
      {kind === "host" && may("admin") && (
        <Button
          icon="key"
          label={t("Store its secret", "秘密情報を保存")}
          onClick={() => askForSecret({ host, kind: "password", user: "" })}
        />
      )}
      <Menu
        icon="more"
        label={t("More", "その他")}
        items={[
          [t("Deny with a reason…", "理由を添えて拒否…"), () => denyWithReason(request)],
          runs && [t("Approve with a timed grant…", "承認して一時許可…"), () => grant(request)],
          !needs_button &&
            !needs_person &&
            !armed &&
            gate.value?.has_button && [
              t("Arm for the button", "ボタン待機にする"),
              () => letThrough(request, true),
            ],
        ]}
      />
      <span class="grow" />
      {armed && (
        <span class="armed" role="status" aria-label={t("Armed", "待機中")}>
          <Icon name="button" />
          <span class="clip">
            {needs_button ? t("Hold the button", "ボタンを長押し") : !narrow.value && t("Armed", "待機中")}
          </span>
        </span>
      )}
      {needs_person ? (
        <a class="button amber" href={link(`terminal/${request.console_name ?? host}`)}>
          {t("Go to the console", "コンソールを開く")}
        </a>
      ) : needs_button ? (
        !armed && (
          <Button icon="button" kind="amber" onClick={() => letThrough(request, true)}>
            {t("Arm for the button", "ボタン待機にする")}
          </Button>
        )
      ) : (
        <Button icon="check" kind="primary" onClick={() => letThrough(request, false)}>
          {t("Approve", "承認")}
        </Button>
      )}
    </>
  );
}
