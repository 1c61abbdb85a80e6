// Use against allocation, over a period that the address keeps.

import { get } from "../lib/api.js";
import { timeChart } from "../lib/chart.js";
import { colourOf } from "../lib/colours.js";
import { DAY, HOUR, MINUTE, WEEK } from "../lib/format.js";
import { choices } from "../lib/parts.js";

const PERIODS = { "10m": [10 * MINUTE, "10 minutes"], "1h": [HOUR, "Hour"], "1d": [DAY, "Day"], "7d": [WEEK, "Week"], "30d": [30 * DAY, "30 days"], "91d": [91 * DAY, "Quarter"] };

/** By default, the shortest that holds the time over which budgets are evened out. */
function chosen(page) {
  if (Object.hasOwn(PERIODS, page.query.period)) return page.query.period;
  return Object.keys(PERIODS).find((key) => PERIODS[key][0] >= page.server.lookback) ?? "91d";
}

export const periodOf = (page) => ({ last: PERIODS[chosen(page)][0] });
export const loadHistory = (page, budget) => get("/measures/history", { budget, max_age: 10, ...periodOf(page) });

export function periodChoices(page) {
  const options = Object.entries(PERIODS).map(([key, [, text]]) => [key, text]);
  return choices("Period", options, chosen(page), (period) => page.setQuery({ period }));
}

export function useChart(history, { path, is_project }, options) {
  const use = history.budgets.find((each) => each.path === path), colour = is_project ? colourOf(path) : "var(--accent)";
  const series = use && [
    { name: "Funded jobs", values: use.funded, colour, kind: "stack" },
    { name: "Free jobs", values: use.free, colour: "var(--faint)", kind: "stack" },
    { name: "Allocated", values: use.allocated, colour: "var(--ink)", kind: "dashed" },
  ];
  const times = use ? history.points.map((point) => point.since) : [];
  return timeChart({ times, end: history.points.at(-1)?.until, series, label: `GPUs used by ${path}, against its allocation`, ...options });
}
