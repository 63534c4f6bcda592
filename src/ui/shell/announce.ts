// Tells of waiting requests beyond the page itself: in the tab's title, and by notification.
import { effect, signal } from "@preact/signals";
import { pending } from "../lib/live";
import { t } from "../lib/prefs";
import { go } from "../lib/route";
import { riskWord } from "../lib/words";

export const permission = signal("Notification" in window ? Notification.permission : "denied");

export async function askToNotify() {
  permission.value = await Notification.requestPermission();
}

export function announceRequests() {
  let known = new Set<string>();
  let shown: Notification | undefined;
  const stop = effect(() => {
    const requests = pending.value;
    document.title = requests.length ? `(${requests.length}) Portcullis` : "Portcullis";
    const fresh = requests.findLast((request) => !known.has(request.request_id));
    known = new Set(requests.map((request) => request.request_id));
    if (fresh || !requests.length) shown?.close();
    if (!fresh || permission.value !== "granted" || document.hasFocus()) return;
    try {
      // It may show on a locked screen, and a command can hold a password.
      const title = t(`${fresh.agent} is waiting for you`, `${fresh.agent} が承認を待っています`);
      shown = new Notification(title, { body: `${fresh.host} · ${riskWord(fresh.risk).label}` });
      shown.onclick = () => {
        focus();
        go("approvals");
      };
    } catch {
      // Phones' browsers grant the permission, and then notify only through a push service.
      permission.value = "denied";
    }
  });
  return () => {
    stop();
    document.title = "Portcullis";
  };
}
