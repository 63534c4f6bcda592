// The small pieces that every screen is made of.
import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { t } from "../lib/prefs";
import type { Tone } from "../lib/words";
import { Icon, type IconName } from "./icon";
import { attempt, toast } from "./toast";

export interface Children {
  children?: ComponentChildren;
}

interface ButtonProps extends Children {
  icon?: IconName;
  kind?: "primary" | "danger" | "quiet" | "amber";
  /** Needed where there is only an icon. */
  label?: string;
  disabled?: boolean;
  /** The button ignores clicks until this has ended, and a failure is shown. */
  onClick(): unknown;
}

export function Button({ icon, kind, label, disabled, onClick, children }: ButtonProps) {
  const [busy, setBusy] = useState(false);
  async function click() {
    if (busy) return;
    setBusy(true);
    await attempt(onClick);
    setBusy(false);
  }
  return (
    <button
      type="button"
      class={`button ${kind ?? ""} ${children ? "" : "square"}`}
      aria-label={label}
      title={label}
      aria-busy={busy}
      disabled={disabled}
      onClick={click}
    >
      {icon && <Icon name={icon} />}
      {children}
    </button>
  );
}

export function Badge({ label, tone = "plain", icon }: { label: string; tone?: Tone; icon?: IconName }) {
  return (
    <span class={`badge ${tone}`}>
      {icon && <Icon name={icon} />}
      {label}
    </span>
  );
}

export function Empty({ icon, title, children }: Children & { icon: IconName; title: string }) {
  return (
    <div class="empty">
      <Icon name={icon} />
      <h2>{title}</h2>
      {children}
    </div>
  );
}

export function Notice({ tone = "bad", children }: Children & { tone?: Tone }) {
  return children ? (
    <div class={`notice ${tone}`} role={tone === "bad" ? "alert" : "status"}>
      {children}
    </div>
  ) : null;
}

export function Section({
  title,
  about,
  action,
  children,
}: Children & { title: string; about?: string; action?: ComponentChildren }) {
  return (
    <section class="card section">
      <header>
        <div>
          <h2>{title}</h2>
          {about && <p class="muted">{about}</p>}
        </div>
        {action}
      </header>
      {children}
    </section>
  );
}

/** One item of a section's list. Its children are its buttons. */
export function Row({
  title,
  detail,
  children,
}: Children & { title: ComponentChildren; detail?: ComponentChildren }) {
  return (
    <div class="list-row">
      <div>
        <div class="list-title">{title}</div>
        {detail && <div class="muted">{detail}</div>}
      </div>
      <div class="cluster">{children}</div>
    </div>
  );
}

const reveal = (tab: HTMLElement | null) => tab?.scrollIntoView({ block: "nearest", inline: "center" });

export function Tabs({
  tabs,
  current,
}: {
  tabs: [id: string, label: string, href: string][];
  current: string;
}) {
  return (
    <nav class="tabs">
      {tabs.map(([id, label, href]) => (
        <a
          key={id}
          ref={id === current ? reveal : undefined}
          href={href}
          aria-current={id === current ? "page" : undefined}
        >
          {label}
        </a>
      ))}
    </nav>
  );
}

export async function copy(text: string) {
  await navigator.clipboard.writeText(text);
  toast(t("Copied.", "コピーしました。"));
}

export function Copyable({ text }: { text: string }) {
  return (
    <div class="copyable">
      <pre>{text}</pre>
      <Button icon="copy" label={t("Copy", "コピー")} onClick={() => copy(text)} />
    </div>
  );
}
