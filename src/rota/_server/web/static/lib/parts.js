// The pieces that pages are made of. Their styles are in parts.css.

import { colourOf } from "./colours.js";
import { h } from "./dom.js";
import { number } from "./format.js";

/** The top of a page. */
export function heading(title, about, ...actions) {
  return h("header.heading", h("div", h("h1", title), about && h("p", about)), h("div.actions", actions));
}

/** card("Title", body), or card({ title, about, actions, class }, body) */
export function card(options, ...body) {
  const { title, about, actions, class: more } = typeof options === "string" ? { title: options } : options;
  const isNamed = typeof title === "string";
  return h(
    "section.card",
    { class: more, key: isNamed ? title : null, "aria-label": isNamed ? title : null },
    title && h("header", h("div", h("h2", title), about && h("p", about)), actions && h("div.actions", actions)),
    body,
  );
}

/** A large figure. Put several in h("div.stats"). */
export const stat = (label, value, note) => h("div.stat", h("span.label", label), h("b", value), note && h("span.note", note));

/** `tone` is good, warn, bad, info or plain. Each has a shape as well as a colour. */
export const badge = (text, tone = "plain") => h("span.badge", { class: tone }, text);
export const notice = (tone, ...body) => h("div.notice", { class: tone }, body);

const TONES = { running: "good", completed: "info", stopping: "warn", failed: "bad", preempted: "warn" };
export const stateBadge = (state) => badge(state.replaceAll("_", " "), TONES[state]);

export const swatch = (colour, kind) => h("i.swatch", { class: kind, style: { "--colour": colour }, "aria-hidden": true });

/** A project's colour and name, which leads to its budget. */
export function project(path, text = path) {
  const href = `#/budgets/${path.split("/").map(encodeURIComponent).join("/")}`;
  return h("a.project", { href, title: path }, swatch(colourOf(path)), h("span", text));
}

/** What to show in place of nothing: say why, and what to do about it. */
export const empty = (title, ...help) => h("div.empty", h("h3", title), help.length > 0 && h("p", help));

/** Messages from the server quote commands in backticks. */
export const prose = (text) => text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? h("code", part) : part));

/** facts([["Owner", "ana"], cond && ["Limit", "2h"]]) */
export function facts(pairs) {
  return h("dl.facts", pairs.filter(Boolean).map(([name, value]) => h("div", { key: name }, h("dt", name), h("dd", value))));
}

/** A bar filled to `fraction`, then hatched for `pending` more, with a tick at `mark`. Show the number beside it. */
export function meter(fraction, { colour = "var(--accent)", pending, mark, label } = {}) {
  const place = (value) => `${Math.min(1, Math.max(0, value || 0)) * 100}%`;
  return h(
    "span.meter",
    { role: "img", "aria-label": label, "aria-hidden": !label, title: label, style: { "--colour": colour } },
    h("i", { style: { width: place(fraction) } }),
    pending > 0 && h("u", { style: { left: place(fraction), width: place(Math.min(pending, 1 - fraction)) } }),
    mark != null && h("b", { style: { left: place(mark) } }),
  );
}

/**
 * `columns`: [{ title, cell: (row) => …, class, hint }]. Classes: number, wide (takes the room), optional (hidden if narrow).
 * `key`: (row) => what tells it from the others. `otherwise` is shown if there are no rows.
 * `folding`: on a narrow screen the headings go, and the wide cell takes a line of its own.
 */
export function table(columns, rows, { key, label, otherwise, folding } = {}) {
  if (!rows.length && otherwise) return otherwise;
  const shown = columns.filter(Boolean);
  const head = shown.map((column) => h("th", { scope: "col", class: column.class, title: column.hint }, column.title));
  const cells = (row, index) => shown.map((column) => h("td", { class: column.class }, column.cell(row, index)));
  const body = rows.map((row, index) => h("tr", { key: key?.(row) }, cells(row, index)));
  return h("div.scroll", { class: folding && "folding" }, h("table", { "aria-label": label }, h("thead", h("tr", head)), h("tbody", body)));
}

/** Where a list that the server pages by cursor has got to. Send `cursor` and `size`, and show `controls(…)`. */
export class Pager {
  #trail = [];

  constructor(onchange, size = 50) {
    this.onchange = onchange;
    this.size = size;
  }

  get cursor() {
    return this.#trail.at(-1) ?? 0;
  }

  /** How many rows come before this page. */
  get offset() {
    return this.#trail.length * this.size;
  }

  reset() {
    this.#trail = [];
  }

  controls({ count, next, total }) {
    if (next == null && !this.#trail.length) return null;
    const button = (text, to) => {
      const onclick = () => to && ((this.#trail = to), this.onchange());
      return h("button", { type: "button", "aria-disabled": !to, onclick }, text); // not `disabled`, which drops focus
    };
    const range = count ? `${number(this.offset + 1)}–${number(this.offset + count)}` : "No more";
    return h(
      "nav.pager",
      { "aria-label": "Pages" },
      h("span", range, total != null && ` of ${number(total)}`),
      button("Previous", this.#trail.length > 0 && this.#trail.slice(0, -1)),
      button("Next", next != null && [...this.#trail, next]),
    );
  }
}

/** One of a few: choices("Period", [["1d", "Day"], ["7d", "Week"]], "1d", (value) => …) */
export function choices(label, options, chosen, onchoose) {
  const button = ([value, text]) =>
    h("button", { type: "button", key: value, "aria-pressed": value === chosen, onclick: () => onchoose(value) }, text);
  return h("div.choices", { role: "group", "aria-label": label }, options.map(button));
}

export const field = (label, control, hint) => h("label.field", h("span", label), control, hint && h("small", hint));

/** select([["", "All"], ["a", "A"]], "a", (value) => …) */
export function select(options, value, onchoose, attributes) {
  const onchange = (event) => onchoose?.(event.currentTarget.value);
  return h("select", { value, onchange, ...attributes }, options.map(([each, text]) => h("option", { value: each, key: each }, text)));
}
