import { signal } from "@preact/signals";
import { language, t } from "./prefs";

/** `performance.now`, once a second, for countdowns. */
export const tick = signal(performance.now());
setInterval(() => (tick.value = performance.now()), 1000);

const two = (number: number) => String(number).padStart(2, "0");

export function countdown(seconds: number) {
  const left = Math.max(0, Math.round(seconds));
  const [hours, minutes] = [Math.floor(left / 3600), Math.floor(left / 60) % 60];
  return `${hours ? `${hours}:${two(minutes)}` : minutes}:${two(left % 60)}`;
}

export function clockTime(time: string | number) {
  const date = new Date(time);
  return [date.getHours(), date.getMinutes(), date.getSeconds()].map(two).join(":");
}

export function isoDay(time: string | number) {
  const date = new Date(time);
  return `${date.getFullYear()}-${two(date.getMonth() + 1)}-${two(date.getDate())}`;
}

export const dateTime = (time: string | number) => `${isoDay(time)} ${clockTime(time)}`;

export const longDay = (time: string) =>
  new Date(time).toLocaleDateString(language.value, { dateStyle: "full" });

export const minutes = (count: number) =>
  count % 60 ? t(`${count} min`, `${count} 分`) : t(`${count / 60} h`, `${count / 60} 時間`);
