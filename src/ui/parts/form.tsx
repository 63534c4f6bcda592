// Forms keep their own values, so nothing that the box pushes can disturb one that is half filled.
import type { InputHTMLAttributes } from "preact";
import { useId, useState } from "preact/hooks";
import { messageOf } from "../lib/api";
import type { Choices } from "../lib/choices";
import { t } from "../lib/prefs";
import { Button, Notice, type Children } from "./basics";

export type Values = Record<string, string>;

export interface FormProps extends Children {
  submit: string;
  danger?: boolean;
  onSubmit(values: Values): unknown;
  onCancel?(): void;
}

export function Form({ submit, danger, onSubmit, onCancel, children }: FormProps) {
  const [{ busy, error }, setState] = useState({ busy: false, error: "" });
  async function send(event: Event) {
    event.preventDefault();
    if (busy) return;
    const values = Object.fromEntries(new FormData(event.currentTarget as HTMLFormElement)) as Values;
    setState({ busy: true, error: "" });
    try {
      await onSubmit(values);
      setState({ busy: false, error: "" });
    } catch (error) {
      setState({ busy: false, error: messageOf(error) });
    }
  }
  return (
    <form class="form" onSubmit={send}>
      {children}
      <footer>
        <Notice>{error}</Notice>
        {onCancel && <Button onClick={onCancel}>{t("Cancel", "キャンセル")}</Button>}
        <button class={`button ${danger ? "danger solid" : "primary"}`} aria-busy={busy}>
          {submit}
        </button>
      </footer>
    </form>
  );
}

interface FieldProps {
  label: string;
  name: string;
  hint?: string;
  initial?: string | number | null;
  /** Makes it a list to pick from. */
  choices?: Choices;
  /** Offered while typing. */
  suggestions?: string[];
  lines?: number;
  mono?: boolean;
  type?: "text" | "password" | "number" | "datetime-local" | "search";
  onValue?(value: string): void;
}

type Attributes = Pick<
  InputHTMLAttributes,
  "required" | "placeholder" | "autocomplete" | "autofocus" | "min" | "max" | "step" | "readOnly"
>;

export function Field({
  label,
  hint,
  initial,
  choices,
  suggestions,
  lines,
  mono,
  type,
  onValue,
  ...rest
}: FieldProps & Attributes) {
  const id = useId();
  const [value, setValue] = useState(String(initial ?? choices?.[0]?.[0] ?? ""));
  const shared = {
    id,
    value,
    class: mono ? "mono" : undefined,
    "aria-describedby": hint && `${id}-hint`,
    onInput(event: Event) {
      const { value } = event.currentTarget as HTMLInputElement;
      setValue(value);
      onValue?.(value);
    },
  };
  const typed = {
    autocomplete: "off",
    autocapitalize: "off",
    spellcheck: false,
    ...shared,
    ...rest,
  } as const;
  return (
    <div class="field">
      <label for={id}>{label}</label>
      {choices ? (
        <select name={rest.name} required={rest.required} {...shared}>
          {choices.map(([value, label]) => (
            <option key={value} value={value}>
              {label}
            </option>
          ))}
        </select>
      ) : lines ? (
        <textarea rows={lines} {...typed} />
      ) : (
        <input type={type as "text"} list={suggestions && `${id}-list`} {...typed} />
      )}
      {suggestions && (
        <datalist id={`${id}-list`}>
          {suggestions.map((value) => (
            <option key={value} value={value} />
          ))}
        </datalist>
      )}
      {hint && <small id={`${id}-hint`}>{hint}</small>}
    </div>
  );
}

export function Check({ name, label, initial }: { name: string; label: string; initial?: boolean }) {
  return (
    <label class="check">
      <input type="checkbox" name={name} defaultChecked={initial} />
      {label}
    </label>
  );
}

export const Columns = ({ children }: Children) => <div class="columns">{children}</div>;
