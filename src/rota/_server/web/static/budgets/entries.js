// A request or a change, as the lists show it.

import { h } from "../lib/dom.js";
import { moment } from "../lib/format.js";
import { link } from "../lib/live.js";
import { badge, prose } from "../lib/parts.js";
import { parentOf } from "../lib/paths.js";
import { button } from "./common.js";
import { decline, grant, undo } from "./forms.js";
import { dates, shiftsTable } from "./preview.js";

const REQUEST_TONES = { open: "info", granted: "good", declined: "bad" };
const CHANGE_TONES = { made: "good", temporary: "info", scheduled: "info", dropped: "bad" };
const CHANGE_KINDS = {
  yaml: () => "from YAML",
  grant: (id) => `grants request ${id}`,
  undo: (id) => `undoes change ${id}`,
  end: (id) => `ends change ${id}`,
  file: () => "from the cluster file",
};

const line = (...parts) => h("p.muted", parts.filter(Boolean).join(" · "));
const quote = (text) => text && h("blockquote", prose(text));

export function requestEntry(page, request) {
  const { id, ask, state } = request, isOpen = state === "open", isOwn = request.by === page.me.name;
  const named = (text, act, more) => button(text, () => act(page, request), { "aria-label": `${text} request ${id}`, ...more });
  return h(
    "li.entry",
    { key: id },
    h(
      "div",
      h("h3", `Request ${id} for `, h("a", { href: link(`/budgets/${ask.path}`) }, ask.path), " ", badge(state, REQUEST_TONES[state])),
      line(request.by, moment(request.at), dates(ask), isOpen && `waits for ${request.sent_to.join(", ") || "an operator"}`),
      h("p", request.summary),
      quote(ask.reason),
      !isOpen && line(`${state} by ${request.answered_by}`, moment(request.answered_at), request.change && `change ${request.change}`),
      quote(request.answer),
    ),
    isOpen && h("div.actions", (isOwn || request.may_answer) && named(isOwn ? "Withdraw" : "Decline", decline), request.may_answer && named("Grant", grant, { class: "primary" })),
  );
}

/** The server decides. This only hides a button that it would surely refuse. */
function mayUndo(page, change) {
  const isMine = ({ path, aspect }) => page.oversees(["member", "user_share"].includes(aspect) ? path : parentOf(path));
  return ["made", "temporary", "scheduled"].includes(change.state) && change.moves.every(isMine);
}

export function changeEntry(page, change) {
  const { id, state } = change;
  return h(
    "li.entry",
    { key: id },
    h(
      "div",
      h("h3", `Change ${id} `, badge(state, CHANGE_TONES[state])),
      line(change.by, moment(change.at), CHANGE_KINDS[change.kind]?.(change.refers_to), dates(change)),
      change.summary.map((sentence) => h("p", sentence)),
      quote(change.reason),
      [change.note, ...change.effects].filter(Boolean).map((text) => h("p.muted", prose(text))),
      change.shifts.length > 0 && h("details", h("summary", "Shares before and after"), shiftsTable(change.shifts)),
    ),
    mayUndo(page, change) && h("div.actions", button("Undo", () => undo(page, change), { "aria-label": `Undo change ${id}` })),
  );
}
