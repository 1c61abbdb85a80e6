// What the four budget pages share: their tabs, and how shares are put into words.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { number, percent } from "../lib/format.js";
import { parentOf } from "../lib/paths.js";

const MOST_COUNTED = 99;

export const childrenOf = (tree, path) => tree.branches.filter((each) => parentOf(each.path) === path && !each.closed);

export const part = (fraction) => percent(fraction, 1).replace(".0%", "%");

/** A first trial uses seconds of GPU time, and a large team years. */
export const hours = (value) => (value > 0 && value < 0.01 ? number(value, 4) : number(value));

export const button = (text, onclick, attributes) => h("button", { type: "button", key: text, onclick, ...attributes }, text);
export const fromTo = (before, after) => (before === after ? before : [h("span.muted", before, " → "), h("b", after)]);

export const loadTree = () => get("/budgets/tree");
export const loadUse = () => get("/budgets", { max_age: 2 }); // every screen may be given the same answer
export const loadOpenRequests = () => get("/budgets/requests", { open: true, limit: MOST_COUNTED });

/** `open` is the answer of `loadOpenRequests`. */
export function sections(current, open) {
  const count = open.requests.length;
  const tab = (path, ...text) => h("a", { href: `#${path}`, "aria-current": path === current ? "page" : null }, text);
  return h(
    "nav.sections",
    { "aria-label": "Budgets" },
    tab("/budgets", "Shares and use"),
    tab("/requests", "Requests", count > 0 && h("span.count", `${count}${open.next ? "+" : ""} open`)),
    tab("/history", "History"),
  );
}
