// One dialog at a time, above every screen. Its content is fixed when it opens.
import { signal } from "@preact/signals";
import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { t } from "../lib/prefs";
import { Button, type Children } from "./basics";
import { Form, type FormProps } from "./form";
import { Icon, type IconName } from "./icon";
import { attempt } from "./toast";

const current = signal<{ key: number; title: string; body: ComponentChildren }>();
let opened = 0;

export function show(title: string, body: ComponentChildren) {
  current.value = { key: ++opened, title, body };
}

export function dismiss() {
  current.value = undefined;
}

/** A form that closes its dialog once it has succeeded, unless it has opened another. */
export function DialogForm({ onSubmit, ...rest }: FormProps) {
  const submit: FormProps["onSubmit"] = async (values) => {
    const own = current.value;
    await onSubmit(values);
    if (current.value === own) dismiss();
  };
  return <Form {...rest} onSubmit={submit} onCancel={dismiss} />;
}

/** Asks before something that cannot be taken back. */
export function confirm(title: string, consequence: string, verb: string, action: () => unknown) {
  show(
    title,
    <DialogForm submit={verb} danger onSubmit={action}>
      <p>{consequence}</p>
    </DialogForm>,
  );
}

function Modal({ title, children }: Children & { title: string }) {
  const element = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => {
    const [dialog, opener] = [element.current, document.activeElement as HTMLElement | null];
    dialog?.showModal();
    dialog?.querySelector<HTMLElement>("input:not([readonly]), textarea, select")?.focus();
    return () => queueMicrotask(() => opener?.focus());
  }, []);
  return (
    <dialog ref={element} aria-label={title} onClose={dismiss}>
      <header>
        <h2>{title}</h2>
        <Button icon="close" kind="quiet" label={t("Close", "閉じる")} onClick={dismiss} />
      </header>
      {children}
    </dialog>
  );
}

export function Dialog() {
  const shown = current.value;
  return shown ? (
    <Modal key={shown.key} title={shown.title}>
      {shown.body}
    </Modal>
  ) : null;
}

export type MenuItem = [label: string, action: () => unknown] | false | undefined;

interface MenuProps {
  icon: IconName;
  label: string;
  /** The label is shown beside the icon. */
  worded?: boolean;
  items: MenuItem[];
}

export function Menu({ icon, label, worded, items }: MenuProps) {
  const element = useRef<HTMLDetailsElement>(null);
  const close = () => element.current?.removeAttribute("open");
  useLayoutEffect(() => {
    const outside = (event: Event) => element.current?.contains(event.target as Node) || close();
    addEventListener("pointerdown", outside, true);
    addEventListener("focusin", outside);
    return () => {
      removeEventListener("pointerdown", outside, true);
      removeEventListener("focusin", outside);
    };
  }, []);
  function choose(action: () => unknown) {
    close();
    void attempt(action);
  }
  return (
    <details class="menu" ref={element} onKeyDown={(event) => event.key === "Escape" && close()}>
      <summary class={worded ? "button" : "button quiet square"} aria-label={label} title={label}>
        <Icon name={icon} />
        {worded && label}
      </summary>
      <div>
        {items.map(
          (item) =>
            item && (
              <button key={item[0]} type="button" onClick={() => choose(item[1])}>
                {item[0]}
              </button>
            ),
        )}
      </div>
    </details>
  );
}
