// How the box stands now, as it pushes it.
import { batch, computed, signal } from "@preact/signals";
import { checkSession } from "./api";
import { Socket } from "./socket";
import type { Gate, Host } from "./types";

type Update =
  | { type: "gate"; gate: Gate; now_ms: number }
  | { type: "hosts"; names: string[]; changed: Host[] }
  | { type: "display"; frame: string }
  | { type: "beat" };

export const connected = signal(true);
/** `at` is when it arrived, on the clock of `performance.now`. */
export const gate = signal<Gate & { at: number }>();
export const hosts = signal<Host[]>();
/** The simulated display: 128 by 64 pixels, a bit each, in Base64. */
export const display = signal("");
/** How far the box's clock is ahead of this browser's. */
export const clockSkewMs = signal(0);

export const pending = computed(() => gate.value?.requests ?? []);
/** Changes with each entry in the audit log. */
export const revision = computed(() => gate.value?.health.audit_head);
const joinedNames = computed(() => hosts.value?.map((host) => host.name).join(" ") ?? "");
export const hostNames = computed(() => joinedNames.value.split(" ").filter(Boolean));

export const hostNamed = (name: string) => hosts.value?.find((host) => host.name === name);

const byName = new Intl.Collator("en", { numeric: true }).compare;

function apply(update: Update) {
  connected.value = true;
  if (update.type === "gate") {
    gate.value = { ...update.gate, at: performance.now() };
    clockSkewMs.value = update.now_ms - Date.now();
  } else if (update.type === "display") {
    display.value = update.frame;
  } else if (update.type === "hosts") {
    // A host that has not changed keeps its identity, so its card is not drawn again.
    const known = new Map([...(hosts.value ?? []), ...update.changed].map((host) => [host.name, host]));
    hosts.value = update.names.sort(byName).flatMap((name) => known.get(name) ?? []);
  }
}

/** Follows the box until the function returned is called. */
export function follow() {
  const socket = new Socket<Update>({
    path: () => "live",
    message: (update) => batch(() => apply(update)),
    lost() {
      connected.value = false;
      void checkSession();
    },
  });
  return () => {
    socket.close();
    gate.value = hosts.value = undefined;
  };
}
