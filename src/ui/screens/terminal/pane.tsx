// One console: who has it, its controls, and its screen.
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { api, may } from "../../lib/api";
import { rateChoices } from "../../lib/choices";
import { hostNamed, pending } from "../../lib/live";
import { media, t } from "../../lib/prefs";
import { go, link } from "../../lib/route";
import type { Result } from "../../lib/types";
import { Badge, Button, copy } from "../../parts/basics";
import { confirm, DialogForm, Menu, show } from "../../parts/dialog";
import { Exact } from "../../parts/exact";
import { Field } from "../../parts/form";
import { PowerMenu } from "../../parts/power";
import { tell } from "../../parts/toast";
import { Find, Keys } from "./aids";
import { Line } from "./line";

const touch = media("(pointer: coarse), (max-width: 760px)");

interface Props {
  name: string;
  shown: boolean;
  focused: boolean;
  onFocus(): void;
}

export function Pane({ name, shown, focused, onFocus }: Props) {
  const glass = useRef<HTMLDivElement>(null);
  const [line, setLine] = useState<Line>();
  useLayoutEffect(() => {
    const line = glass.current ? new Line(name, glass.current) : undefined;
    setLine(line);
    return () => line?.close();
  }, []);
  useEffect(() => {
    // On a phone, focus would raise the keyboard over half the screen.
    if (focused && !touch.value && !glass.current?.parentElement?.contains(document.activeElement))
      line?.terminal.focus();
  }, [focused, line]);
  return (
    <section class={`pane ${focused ? "focused" : ""}`} hidden={!shown} aria-label={name} onFocusIn={onFocus}>
      <header>{line && <Controls line={line} />}</header>
      <div class="glass" ref={glass} />
      {line && <Notes line={line} />}
      {line && touch.value && may("operator") && <Keys line={line} />}
    </section>
  );
}

function Standing({ line }: { line: Line }) {
  const presence = line.presence.value;
  if (!presence) return <Badge tone="bad" label={t("Connecting…", "接続中…")} />;
  const { you, holder, agent } = presence;
  if (you === "typing") return <Badge tone="good" icon="user" label={t("You are typing", "入力中")} />;
  if (you === "awaiting_button")
    return <Badge tone="warn" icon="button" label={t("Hold the button", "ボタンを長押し")} />;
  if (holder) return <Badge tone="info" icon="user" label={t(`${holder} is typing`, `${holder} が入力中`)} />;
  if (agent) return <Badge tone="warn" icon="agent" label={t(`${agent} is working`, `${agent} が作業中`)} />;
  return (
    <Badge
      label={
        may("operator") ? t("Watching · type to take", "閲覧中 · 入力で操作開始") : t("Watching", "閲覧中")
      }
    />
  );
}

function Controls({ line }: { line: Line }) {
  const { host: name, terminal } = line;
  const [host, presence, operator] = [hostNamed(name), line.presence.value, may("operator")];
  const holding = presence && presence.you !== "watching";

  async function act(action: string) {
    line.order("release");
    tell(await api<Result>("POST", `hosts/${name}/${action}`), t("Done.", "完了しました。"));
  }
  const sendBreak = () =>
    confirm(
      t(`Send BREAK to ${name}?`, `${name} に BREAK を送信しますか?`),
      t(
        "Many devices halt, or drop into their boot monitor.",
        "多くの機器は停止するか、ブートモニターに入ります。",
      ),
      t("Send BREAK", "BREAK を送信"),
      () => line.claim() && line.order("break"),
    );
  const setBaud = () =>
    show(
      t("Baud rate", "ボーレート"),
      <DialogForm
        submit={t("Set", "設定")}
        onSubmit={({ rate }) =>
          rate ? line.claim() && line.order("baud", { rate: Number(rate) }) : act("baud")
        }
      >
        <Field
          name="rate"
          label={t("Rate", "速度")}
          initial={host?.baud}
          choices={rateChoices()}
          hint={t(
            "It holds until the port is next opened. Settings makes it last.",
            "次にポートを開くまで有効です。恒久的な変更は設定で行います。",
          )}
        />
      </DialogForm>,
    );
  const paste = () =>
    show(
      t(`Paste to ${name}`, `${name} に貼り付け`),
      <DialogForm submit={t("Send", "送信")} onSubmit={({ text = "" }) => terminal.paste(text)}>
        <Field
          name="text"
          lines={10}
          mono
          required
          label={t("Text", "テキスト")}
          hint={t("It goes no faster than the device can take it.", "機器が受け取れる速さで送信します。")}
        />
      </DialogForm>,
    );
  function copyText() {
    if (!terminal.hasSelection()) terminal.selectAll();
    return copy(terminal.getSelection().trimEnd());
  }
  return (
    <>
      <b class="clip">{name}</b>
      <span class="standing" role="status">
        <Standing line={line} />
      </span>
      {holding && <Button onClick={() => line.order("release")}>{t("Release", "解放")}</Button>}
      {!holding && operator && (presence?.holder || presence?.agent || presence?.plea) && (
        <Button kind="amber" onClick={() => line.order("take")}>
          {t("Take over", "引き継ぐ")}
        </Button>
      )}
      <Button
        icon="search"
        kind="quiet"
        label={t("Find", "検索")}
        onClick={() => (line.finding.value = true)}
      />
      {host && operator && <PowerMenu host={host} />}
      <Menu
        icon="more"
        label={t("More", "その他")}
        items={[
          [t("Copy", "コピー"), copyText],
          operator && [t("Paste…", "貼り付け…"), paste],
          operator && [t("Send BREAK…", "BREAK を送信…"), sendBreak],
          operator && !!host?.baud && [t(`Baud rate (${host.baud})…`, `ボーレート (${host.baud})…`), setBaud],
          operator && host && [
            t("Log in with the stored account", "保存済みアカウントでログイン"),
            () => act("login"),
          ],
          [t("Recording", "記録"), () => go("history/recordings", { host: name })],
        ]}
      />
    </>
  );
}

/** They lie over the screen: giving them room would resize the device's terminal. */
function Notes({ line }: { line: Line }) {
  const plea = line.presence.value?.plea;
  const request = pending.value.find((request) => request.host.split(",").includes(line.host));
  return (
    <div class="notes">
      {line.finding.value && <Find line={line} />}
      {line.problem.value && <p class="bad">{line.problem.value}</p>}
      {line.pasting.value && (
        <p class="info">
          {t("Pasting…", "貼り付け中…")}{" "}
          <Button onClick={() => line.order("stop")}>{t("Stop", "中止")}</Button>
        </p>
      )}
      {plea && (
        <p class="warn">
          <span>
            {t(`${plea.agent} asks for a person:`, `${plea.agent} が人の対応を求めています:`)}{" "}
            <Exact text={plea.message} />
          </span>
        </p>
      )}
      {request && !plea && (
        <p class="warn">
          {t(`${request.agent} is waiting for approval`, `${request.agent} が承認を待っています`)}
          <a href={link("approvals")}>{t("Review", "確認する")}</a>
        </p>
      )}
    </div>
  );
}
