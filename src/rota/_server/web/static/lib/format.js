// Numbers and times in words. A value that is null is shown as a dash.

import { now } from "./api.js";

export const MINUTE = 60, HOUR = 3600, DAY = 86400, WEEK = 7 * DAY;
const NONE = "–";

/** With up to `digits` decimals; by default, fewer as it grows. */
export function number(value, digits = Math.abs(value) >= 100 ? 0 : Math.abs(value) >= 10 ? 1 : 2) {
  return value == null ? NONE : value.toLocaleString("en", { maximumFractionDigits: digits });
}

export const fixed = (value, digits = 2) => (value == null ? NONE : value.toFixed(digits));
export const percent = (fraction, digits = 0) => (fraction == null ? NONE : `${(fraction * 100).toFixed(digits)}%`);
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** With the digits that `rota budget` gives it: enough to tell two apart. */
export function standing(value) {
  if (value == null) return NONE;
  return value < 5e-7 ? "0" : value.toFixed(Math.min(6, Math.max(2, 2 - Math.floor(Math.log10(value)))));
}

/** "45s", "12m", "3h 20m", "2d 4h" */
export function duration(seconds) {
  if (seconds == null) return NONE;
  const whole = Math.max(0, Math.round(seconds));
  const units = [[DAY, "d"], [HOUR, "h"], [MINUTE, "m"], [1, "s"]];
  const at = units.findIndex(([size]) => whole >= size || size === 1);
  const [size, unit] = units[at], [smaller, smallerUnit] = units[at + 1] ?? [];
  const rest = smaller && (size > MINUTE || whole < 10 * MINUTE) ? Math.floor((whole % size) / smaller) : 0;
  return `${Math.floor(whole / size)}${unit}${rest ? ` ${rest}${smallerUnit}` : ""}`;
}

export function bytes(count) {
  if (count == null) return NONE;
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, count)) / 10));
  return `${number(count / 1024 ** power, 1)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** "in 5m", "3h ago" */
export function relative(time) {
  if (time == null) return NONE;
  const ahead = time - now();
  const unit = ahead >= DAY ? HOUR : ahead >= 10 * MINUTE ? MINUTE : 1; // the last one shown, so 2d is not "1d 23h"
  return ahead > 1 ? `in ${duration(Math.round(ahead / unit) * unit)}` : `${duration(-ahead)} ago`;
}

const local = (time, options) => new Date(time * 1000).toLocaleString("en-GB", options);
export const clock = (time, withSeconds) => local(time, { timeStyle: withSeconds ? "medium" : "short" });

export function day(time) {
  const isThisYear = local(time, { year: "numeric" }) === local(now(), { year: "numeric" });
  return local(time, { day: "numeric", month: "short", year: isThisYear ? undefined : "numeric" });
}

/** "14:05" today, else "3 Mar 14:05"; in the browser's time zone. */
export function moment(time, withSeconds) {
  if (time == null) return NONE;
  return day(time) === day(now()) ? clock(time, withSeconds) : `${day(time)} ${clock(time, withSeconds)}`;
}

/** The GPU-hours that a budget's standing divides by. A new budget is credited ahead of what has accrued. */
export const credited = (budget) => Math.max(budget.allocated_gpu_hours, budget.windows[0]?.allocated_gpu_hours ?? 0);
