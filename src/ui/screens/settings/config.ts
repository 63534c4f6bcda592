// The config file, as the page reads and edits it.
import { api, may, session, useApi } from "../../lib/api";
import { revision } from "../../lib/live";
import type { MayAwaitButton } from "../../lib/types";
import { tell, toast } from "../../parts/toast";

export type Keys = Record<string, unknown>;

export interface Config {
  version: string;
  hosts: Record<string, Keys>;
  rules: Keys[];
  profiles: string[];
  /** For hosts that name none. */
  approval: string | null;
}

export const mayConfigure = () => may("admin") && !!session.value?.user?.sees_everything;

export const useConfig = () => useApi<Config>(mayConfigure() ? "config" : undefined, revision.value);

/** `config` is what the reader saw. If the file has changed since, the box refuses. */
export async function edit(config: Config, ...edits: object[]) {
  const { pending, warnings } = await api<MayAwaitButton & { warnings: string[] }>("PATCH", "config", {
    version: config.version,
    edits,
  });
  if (warnings.length && !pending) toast(warnings.join(" "), "warn");
  else tell(pending && { status: "pending" });
}

/** The keys that differ. One without a value is removed, and one that the form does not have is left alone. */
export function changes(before: Keys, after: Keys): Keys {
  const spelled = (value: unknown) =>
    JSON.stringify(value && typeof value === "object" ? Object.entries(value).sort() : (value ?? null));
  const changed = Object.entries(after).filter(([key, value]) => spelled(value) !== spelled(before[key]));
  return Object.fromEntries(changed.map(([key, value]) => [key, value ?? null]));
}

/** A key's value as a field shows it. */
export const shown = (value: unknown) => (Array.isArray(value) ? value.join(", ") : String(value ?? ""));
