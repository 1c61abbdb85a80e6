// Requests for a larger share: asking, granting and declining.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { Pager, card, choices, empty, heading, prose } from "../lib/parts.js";
import { button, loadOpenRequests, loadTree, sections } from "../budgets/common.js";
import { requestEntry } from "../budgets/entries.js";
import { ask, askable } from "../budgets/forms.js";

export default function requests(page) {
  page.title = "Requests";
  const pager = new Pager(() => page.refresh(), 20);
  const load = () => Promise.all([get("/budgets/requests", { open: page.query.open && true, cursor: pager.cursor, limit: pager.size }), loadOpenRequests(), loadTree()]);
  page.live(load, ([{ requests, next }, open, tree]) => {
    const mine = askable(page, tree);
    const filter = choices("Show", [["", "All"], ["yes", "Open"]], page.query.open ? "yes" : "", (value) => (pager.reset(), page.setQuery({ open: value })));
    const help = mine.length ? "If your work needs a larger share, as for a deadline, ask for it here." : "A project's members and managers ask for a larger share here, or with `rota budget ask`.";
    return [
      heading("Budgets", "Ask for more with a reason, and the manager above grants or declines.", mine.length > 0 && button("Ask for more", () => ask(page, mine), { class: "primary" })),
      sections("/requests", open),
      card(
        { title: "Requests", actions: filter },
        requests.length ? h("ul.entries", requests.map((each) => requestEntry(page, each))) : empty(page.query.open ? "No request is open" : "Nobody has asked for more", prose(help)),
        pager.controls({ count: requests.length, next }),
      ),
    ];
  });
}
