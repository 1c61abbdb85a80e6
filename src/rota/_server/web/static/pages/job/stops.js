// Each preemption: for whom, and on what numbers.

import { h } from "../../lib/dom.js";
import { counted, duration, moment, number, standing } from "../../lib/format.js";
import { card, meter, project } from "../../lib/parts.js";

export function preemptionsCard(job) {
  const stopped = job.attempts.filter((attempt) => attempt.stop_reason?.kind === "preempted");
  const [latest, ...earlier] = stopped.reverse().map(preemption);
  return latest && card("Why it was preempted", latest, earlier.length > 0 && h("details", h("summary", counted(earlier.length, "earlier time")), earlier));
}

function preemption({ number: attempt, started_at: started, protected_until: until, signalled_at: at, stop_reason: { text, facts }, forfeit }) {
  const protection = until > started && !forfeit ? `, of which ${duration(until - started)} was protected` : "";
  return h(
    "div.preemption",
    { key: attempt },
    h(
      "div",
      h("h3", "For ", h("a", { href: `#/jobs/${facts.for_job}` }, `job ${facts.for_job}`), " of ", project(facts.for_project)),
      h("p", text),
      forfeit && h("p", forfeit.text),
      h("small", `Attempt ${attempt}, at ${moment(at, true)}, after ${duration(at - started)} of running${protection}.`),
    ),
    comparison(facts),
  );
}

function comparison({ ground, own, own_number: mine, other, other_number: theirs, long_wait: longWait }) {
  const byPriority = ground === "priority";
  const byStanding = ["standing", "user_share"].includes(ground) || (ground === "promise" && longWait == null && mine > theirs);
  if (!byPriority && !byStanding) return null;
  const side = (name, whose, value, colour) => [
    h("span", byPriority ? whose : [name, " ", h("small", `(${whose})`)]),
    byStanding ? meter(value / Math.max(mine, theirs), { colour }) : h("span"),
    h("b", byStanding ? standing(value) : number(value)),
  ];
  return h(
    "div.comparison",
    h("small", byStanding ? `Standing ${ground === "promise" ? "at the promise" : "at the time"}. The lower goes first.` : "Priority. The higher goes first."),
    side(own, "this job", mine, "var(--muted)"),
    side(other, "that job", theirs, "var(--accent)"),
  );
}
