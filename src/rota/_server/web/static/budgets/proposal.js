// The one way in which these pages change a budget: fill in a form, see the diff and the preview, and confirm.

import { post } from "../lib/api.js";
import { dialog, toast } from "../lib/dialog.js";
import { h, update } from "../lib/dom.js";
import { field, notice, prose } from "../lib/parts.js";
import { button } from "./common.js";
import { planView, previewView } from "./preview.js";

const secondsOf = (local) => (local ? new Date(local).getTime() / 1000 : null);
const localOf = (time) => time && new Date(time * 1000 - new Date(time * 1000).getTimezoneOffset() * 60_000).toISOString().slice(0, 16);

/** A date that was asked for can be moved but not cleared, as the server would then keep it. */
export function dateFields({ start, until } = {}) {
  const input = (name, time) => h("input", { type: "datetime-local", name, value: localOf(time), required: time != null });
  return h(
    "div.pair",
    field("Starts", input("start", start), start == null ? "Leave it empty to start now." : "As asked. You can move it."),
    field("Ends", input("until", until), `${until == null ? "If given, things" : "Things"} then go back as they were.`),
  );
}

export const readDates = (values) => ({ start: secondsOf(values.get("start")), until: secondsOf(values.get("until")) });

/**
 * `fields` fill the form, and `read` makes a proposal of its FormData; it may throw an Error to show.
 * `dated` is true, or the dates to begin with. With no `fields` the review comes at once, and holds the reason.
 */
export function propose(page, { title, about, fields, read, dated, action = "Confirm the change", danger }) {
  const problem = h("div", { role: "alert" }), review = h("div.stack.review");
  const reason = field("Reason", h("input", { name: "reason", autocomplete: "off" }), "Everyone can read it in the history.");
  const complain = (error) => {
    update(problem, notice("bad", prose(error.message)));
    problem.scrollIntoView({ block: "nearest" });
  };
  let turn = 0; // an answer that comes after the user has gone back is dropped

  const proposal = () => {
    const values = new FormData(form);
    return { ...(dated && readDates(values)), ...read(values), reason: reason.querySelector("input").value };
  };

  async function check(event) {
    event?.preventDefault();
    const own = ++turn;
    try {
      const asked = proposal(), plan = await post("/budgets/check", asked);
      if (own !== turn) return;
      if (!plan.summary.length && asked.grant == null) throw new Error("That would change nothing.");
      const movesShares = plan.shifts.length > 0 || plan.moves.some((move) => move.aspect === "user_share");
      update(problem);
      form.hidden = true;
      showReview(plan, movesShares && h("p.working", "Simulating recent jobs with the change and without it…"), !movesShares);
      review.querySelector(".plan").focus();
      if (!movesShares) return;
      const failed = (error) => notice("warn", "There is no preview. ", prose(error.message));
      const preview = await post("/budgets/preview", asked).then(previewView, failed);
      if (own === turn) showReview(plan, preview, true);
    } catch (error) {
      complain(error);
    }
  }

  function showReview(plan, preview, isReady) {
    update(
      review,
      planView(plan),
      preview && h("section.stack.preview", { "aria-live": "polite" }, h("h3", "Who gains and who waits, simulated on recent jobs"), preview),
      !fields && reason,
      h(
        "div.actions",
        button(fields ? "Back" : "Cancel", fields ? back : () => close()),
        button(action, () => isReady && make(plan), { class: danger ? "danger" : "primary", "aria-disabled": !isReady }),
      ),
    );
  }

  function back() {
    turn++;
    update(review);
    update(problem);
    form.hidden = false;
    form.querySelector("input, select, textarea").focus();
  }

  let isMaking = false;
  async function make(plan) {
    if (isMaking) return;
    isMaking = true;
    try {
      const change = await post("/budgets/changes", { ...proposal(), expected: plan.id });
      close();
      toast(`Change ${change.id} is ${change.state === "scheduled" ? "scheduled" : "made"}. It can be undone in the history.`);
      page.refresh();
    } catch (error) {
      complain(error);
    }
    isMaking = false;
  }

  const buttons = h("div.actions", button("Cancel", () => close()), h("button.primary", { type: "submit" }, "Preview"));
  const form = h("form.stack", { onsubmit: check }, fields && [about && h("p.muted", about), fields, dated && dateFields(dated), reason, buttons]);
  const { close } = dialog(title, h("div.stack.proposal", problem, form, review), { wide: true });
  if (!fields) check();
}
