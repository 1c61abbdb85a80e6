// Every change to the budgets, with who made it and why.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { Pager, card, choices, empty, heading, select } from "../lib/parts.js";
import { loadOpenRequests, loadTree, sections } from "../budgets/common.js";
import { changeEntry } from "../budgets/entries.js";

export default function history(page) {
  page.title = "History of budgets";
  const pager = new Pager(() => page.refresh(), 20);
  const narrow = (query) => (pager.reset(), page.setQuery(query));
  const query = () => ({ path: page.query.path, pending: page.query.pending && true, cursor: pager.cursor, limit: pager.size });
  page.live(
    () => Promise.all([get("/budgets/changes", query()), loadOpenRequests(), loadTree()]),
    ([{ changes, next }, open, tree]) => {
      const { path = "", pending } = page.query;
      const actions = [
        select([["", "All budgets"], ...tree.branches.map((each) => [each.path, each.path])], path, (chosen) => narrow({ path: chosen }), { "aria-label": "Budget" }),
        choices("Show", [["", "All"], ["yes", "Still to start or end"]], pending ? "yes" : "", (chosen) => narrow({ pending: chosen })),
      ];
      const nothing = pending
        ? empty("No change is still to start or end", "Give a change dates, as for a deadline, and it starts and ends by itself.")
        : empty("Nothing has been changed", "Each change is kept here with its reason, and can be undone.");
      return [
        heading("Budgets", "Every change, who made it and why. Undoing one is a change too."),
        sections("/history", open),
        card({ title: "Changes", actions }, changes.length ? h("ul.entries", changes.map((each) => changeEntry(page, each))) : nothing, pager.controls({ count: changes.length, next })),
      ];
    },
  );
}
