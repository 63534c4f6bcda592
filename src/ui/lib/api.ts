// Calls to the box, and who is signed in.
import { signal } from "@preact/signals";
import { useEffect, useState } from "preact/hooks";
import { t } from "./prefs";
import type { Role, Session } from "./types";

export class Refusal extends Error {
  constructor(
    readonly code: string,
    message: string,
  ) {
    super(message);
  }
}

/** Undefined until the box has answered. */
export const session = signal<Session>();

const ROLES: Role[] = ["viewer", "operator", "admin"];

/** Only decides what is shown. The box checks every call itself. */
export const may = (role: Role) =>
  ROLES.indexOf(session.value?.user?.role ?? "viewer") >= ROLES.indexOf(role);

export async function api<T = unknown>(
  method: string,
  path: string,
  body?: object,
  signal?: AbortSignal,
): Promise<T> {
  const headers = body && { "Content-Type": "application/json" };
  const response = await fetch(`/api/${path}`, { method, headers, signal, body: JSON.stringify(body) }).catch(
    () => {
      throw new Refusal(
        "unreachable",
        t(
          "The box did not answer. Check the connection.",
          "本体から応答がありません。接続を確認してください。",
        ),
      );
    },
  );
  if (response.ok) return response.json();
  if (!response.headers.get("Content-Type")?.includes("json"))
    throw new Refusal("failed", await response.text());
  const { error } = await response.json();
  if (response.status === 401 && session.value?.user) void checkSession();
  throw new Refusal(error.code, `${error.problem} ${error.next}`);
}

/** A box that cannot be reached signs nobody out. */
export async function checkSession() {
  const now = await api<Session>("GET", "session").catch(() => session.value);
  if (JSON.stringify(now) !== JSON.stringify(session.value)) session.value = now;
}

export const messageOf = (error: unknown) => (error instanceof Error ? error.message : String(error));

/** Reads `path`, and again when `revision` changes. The old answer stays on show meanwhile. */
export function useApi<T>(path: string | undefined, revision?: unknown) {
  const [state, setState] = useState<{ path?: string; data?: T; error?: string }>({});
  const [round, setRound] = useState(0);
  useEffect(() => {
    if (!path) return;
    const stop = new AbortController();
    api<T>("GET", path, undefined, stop.signal).then(
      (data) => setState({ path, data }),
      (error) =>
        stop.signal.aborted ||
        setState((old) => ({ ...(old.path === path && old), path, error: messageOf(error) })),
    );
    return () => stop.abort();
  }, [path, revision, round]);
  const { data, error } = state.path === path ? state : ({} as typeof state);
  return { data, error, reload: () => setRound((round) => round + 1) };
}
