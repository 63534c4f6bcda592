// One request: what it asks, the console that it would meet, and then its result.
import { useLayoutEffect, useRef } from "preact/hooks";
import { may, useApi } from "../../lib/api";
import { gate, hostNamed, revision } from "../../lib/live";
import { t } from "../../lib/prefs";
import { link } from "../../lib/route";
import { countdown, tick } from "../../lib/time";
import type { Request, Result } from "../../lib/types";
import { actorName, riskWord, stateWord, statusWord } from "../../lib/words";
import { Badge, Button } from "../../parts/basics";
import { show } from "../../parts/dialog";
import { Exact } from "../../parts/exact";
import { Icon } from "../../parts/icon";
import { Decisions } from "./decisions";

/** A click this soon after a request came, moved or changed was aimed at something else. */
const STEADY_MS = 500;

export function Card({ request, waiting }: { request: Request; waiting: boolean }) {
  const { request_id, agent, host, risk, why, reason, edited_from, steps } = request;
  const command = steps[0]?.command ?? request.command;
  const element = useRef<HTMLElement>(null);
  const last = useRef({ look: "", since: 0, height: 0 }).current;
  useLayoutEffect(() => {
    if (!element.current || !waiting) return;
    const look = `${element.current.offsetTop} ${command}`;
    if (look !== last.look) Object.assign(last, { look, since: performance.now() });
    last.height = element.current.getBoundingClientRect().height;
  });
  function ignoreIfUnsteady(event: Event) {
    if (performance.now() - last.since < STEADY_MS) event.stopPropagation();
  }
  const result = useResult(waiting ? undefined : request_id);
  return (
    <article
      ref={element}
      class={`card request ${riskWord(risk).tone} ${waiting ? "" : "ended"}`}
      style={{ minHeight: waiting ? 0 : `${last.height}px` }}
      aria-label={request_id}
      onClickCapture={ignoreIfUnsteady}
    >
      <header>
        <Icon name={request.by_agent ? "agent" : "user"} />
        <h2>
          {agent} <span class="muted">→</span> {host.replaceAll(",", ", ")}
        </h2>
        <Badge {...riskWord(risk)} />
        <span class="grow" />
        <code class="muted">{request_id}</code>
        <span class="left">{waiting && <TimeLeft seconds={request.expires_in_s} />}</span>
      </header>
      <div class="asked">
        {steps.length > 1 ? (
          <ol class="bytes">
            {steps.map((step, index) => (
              <li key={index}>
                <span
                  class={`dot ${riskWord(step.risk).tone}`}
                  role="img"
                  aria-label={riskWord(step.risk).label}
                  title={step.why}
                />
                {host.includes(",") && <b>{step.host}</b>}
                <Exact command text={step.command} />
              </li>
            ))}
          </ol>
        ) : (
          <div class="bytes">
            <Exact command text={command} />
          </div>
        )}
        <dl>
          {edited_from && (
            <>
              <dt>{t("Edited from", "編集前")}</dt>
              <dd>
                <Exact command text={edited_from} />
              </dd>
            </>
          )}
          <dt>{t("Why this risk", "リスクの根拠")}</dt>
          <dd>
            <Exact text={why} />
          </dd>
          {reason && (
            <>
              <dt>{t(`${agent}'s own claim, not checked`, `${agent} の説明 (未検証)`)}</dt>
              <dd class="claim">
                <Exact text={reason} />
              </dd>
            </>
          )}
        </dl>
      </div>
      <div class="beside night">
        {result && result.status !== "running" ? (
          <Outcome result={result} />
        ) : (
          <ConsoleNow request={request} />
        )}
      </div>
      <footer>
        {waiting && may("operator") && <Decisions request={request} />}
        {waiting && !may("operator") && (
          <span class="muted">{t("An operator must decide this.", "オペレーターの判断が必要です。")}</span>
        )}
        {result && (
          <>
            <Badge {...statusWord(result.status)} />
            <span class="grow clip muted">
              {result.edited_command && <Exact command text={result.edited_command} />}
            </span>
            {result.output && (
              <Button
                onClick={() =>
                  show(
                    request_id,
                    <pre class="screen output" tabIndex={0}>
                      {result.output}
                    </pre>,
                  )
                }
              >
                {t("Whole output", "出力全体")}
              </Button>
            )}
            <a class="button" href={link("history", { request_id })}>
              {t("History", "履歴")}
            </a>
          </>
        )}
      </footer>
    </article>
  );
}

/** Read again at each event, for as long as the request runs. */
function useResult(id: string | undefined) {
  const seen = useRef({ revision: revision.peek(), ended: false }).current;
  if (id && !seen.ended) seen.revision = revision.value;
  const { data } = useApi<Result>(id && `requests/${id}`, seen.revision);
  seen.ended = !!data && data.status !== "running" && data.status !== "pending";
  return data;
}

export function TimeLeft({ seconds }: { seconds: number }) {
  const left = seconds - Math.max(0, tick.value - (gate.value?.at ?? 0)) / 1000;
  return (
    <span title={t("Time left", "残り時間")}>
      <Badge icon="clock" tone={left < 60 ? "bad" : "plain"} label={countdown(left)} />
    </span>
  );
}

function ConsoleNow({ request }: { request: Request }) {
  const host = hostNamed(request.steps[0]?.host ?? request.host.split(",")[0] ?? "");
  if (!host) return <p class="none">{t("This has no console.", "対象のコンソールはありません。")}</p>;
  // An agent's own terminal is another session than the host's, and the rack has no lines of it.
  const name = request.console_name ?? host.name;
  const own = name.includes("~");
  const seen = own ? request.console_now : host.console;
  const [then, now] = [request.console?.prompt, seen?.prompt];
  return (
    <>
      <header>
        <a class="grow clip" href={link(`terminal/${name}`)}>
          {t(`${name} now`, `現在の ${name}`)}
        </a>
        {!own && host.in_use_by && <Badge tone="info" icon="user" label={actorName(host.in_use_by)} />}
        <Badge {...stateWord(seen?.state ?? "unknown")} />
      </header>
      <pre class="screen tail">
        <span>{own ? now : host.lines.join("\n")}</span>
      </pre>
      {then && then !== now && (
        <p class="clip">
          {t("When asked:", "依頼時:")} <Exact command text={then} />
        </p>
      )}
    </>
  );
}

function Outcome({ result }: { result: Result }) {
  const { output, next, exit_code, device_error, next_offset } = result;
  return (
    <>
      <header>
        <span class="grow">{t("Result", "結果")}</span>
        {device_error && <Badge tone="bad" label={t("Rejected by the device", "機器がエラーを返しました")} />}
        {exit_code !== undefined && <Badge tone={exit_code ? "bad" : "good"} label={`exit ${exit_code}`} />}
      </header>
      <pre class="screen" tabIndex={0}>
        {output}
        {next_offset && <i>{t("The rest is in the recording.", "続きは記録にあります。")}</i>}
        {!output && <i>{next ?? t("No output.", "出力はありません。")}</i>}
      </pre>
    </>
  );
}
