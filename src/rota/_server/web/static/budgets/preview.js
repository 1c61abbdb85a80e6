// What a change would do: its diff, which is certain, and its preview, which is simulated.

import { h } from "../lib/dom.js";
import { counted, duration, moment, number } from "../lib/format.js";
import { badge, notice, prose, table } from "../lib/parts.js";
import { fromTo, hours, part } from "./common.js";

const isMoved = (contrast) => ["more", "less"].includes(contrast?.trend);

export function dates({ start, until }) {
  if (start == null && until == null) return null;
  return `From ${start == null ? "now" : moment(start)}${until == null ? " on" : ` until ${moment(until)}`}`;
}

export function shiftsTable(shifts) {
  const both = (read) => (shift) => fromTo(...[shift.before, shift.after].map((portion) => (portion ? read(portion) : "none")));
  return table(
    [
      { title: "Budget", class: "wide", cell: (shift) => shift.path },
      { title: "Of its parent", class: "number optional", cell: both((portion) => part(portion.of_parent)) },
      { title: "Of the cluster", class: "number", cell: both((portion) => part(portion.of_cluster)) },
      { title: "GPU-hours a week", class: "number", cell: both((portion) => number(portion.gpu_hours_a_week)) },
    ],
    shifts,
    { key: (shift) => shift.path, label: "Shares before and after" },
  );
}

export function planView(plan) {
  return h(
    "section.stack.plan",
    { tabindex: -1 },
    h("h3", "What changes"),
    h("ul", (plan.summary.length ? plan.summary : ["Nothing: that is so already."]).map((line) => h("li", line)), dates(plan) && h("li", dates(plan), ".")),
    plan.shifts.length > 0 && shiftsTable(plan.shifts),
    plan.effects.map((effect) => notice("warn", prose(effect))),
  );
}

export function previewView(preview) {
  if (!preview.replays) return notice("info", prose(preview.summary));
  const isTouched = (each) => each.user || isMoved(each.gpu_hours) || isMoved(each.wait) || part(each.share_before) !== part(each.share_after);
  const shown = preview.effects.filter(isTouched), others = preview.effects.length - shown.length;
  const period = `the last ${duration(preview.until - preview.since)}, since ${moment(preview.since)}`;
  return [
    notice("info", preview.summary),
    effectsTable(shown),
    h(
      "p.muted",
      `Simulated on ${counted(preview.jobs, "job")} of ${period}.`,
      preview.shortened && " The period was shortened, to answer in time.",
      " A ≈ marks a difference too small to trust.",
      others > 0 && ` Not shown: ${number(others)} more with the same share and no clear difference.`,
    ),
    h("details", h("summary", "What the simulation assumes"), h("ul", preview.assumptions.map((line) => h("li", line)))),
  ];
}

function effectsTable(effects) {
  const contrast = (figure, format) => {
    if (!figure) return "–";
    const [before, after] = [format(figure.before), format(figure.after)];
    if (figure.trend === "same") return before;
    if (figure.trend === "unclear") return h("span.muted", "≈ ", before, before !== after && ` → ${after}`);
    return [h("span.muted", before, " → "), h("b", after), h("span.trend", { "aria-hidden": true }, figure.trend === "more" ? "▲" : "▼")];
  };
  return table(
    [
      { title: "Budget", class: "wide", cell: (each) => (each.user ? h("span.member", each.user) : each.budget) },
      { title: "Jobs", class: "number optional", cell: (each) => number(each.jobs) },
      { title: "GPU-hours", class: "number", cell: (each) => contrast(each.gpu_hours, hours) },
      { title: "Mean wait", class: "number", cell: (each) => contrast(each.wait, wait) },
      { title: "Effect", cell: (each) => badge(each.verdict, tone(each)) },
    ],
    effects,
    { key: (each) => `${each.budget} ${each.user}`, label: "Simulated effects", otherwise: [] },
  );
}

const wait = (seconds) => (seconds < 10 ? `${number(seconds, 1)}s` : duration(seconds));

function tone({ gpu_hours: time, wait }) {
  if (time.trend === "less" || wait?.trend === "more") return "warn";
  return time.trend === "more" || wait?.trend === "less" ? "good" : "plain";
}
