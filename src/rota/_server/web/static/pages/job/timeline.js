// A job's life as one bar, and its attempts as a table.

import { now } from "../../lib/api.js";
import { timeTicks } from "../../lib/chart.js";
import { h } from "../../lib/dom.js";
import { counted, duration, moment, number } from "../../lib/format.js";
import { badge, card, prose, table } from "../../lib/parts.js";
import { tip } from "../../lib/tip.js";

const PHASES = { waiting: "waiting", protected: "protected", exposed: "may be preempted", grace: "stopping", ahead: "protection to come" };
const TONES = { completed: "info", preempted: "warn", requeued: "plain", cancelled: "plain" };
const MOST_ROWS = 8;
const MOST_NODES = 3;

export function attemptsCard(job) {
  const newest = job.attempts.toReversed(), earlier = newest.slice(MOST_ROWS);
  return card(
    "Attempts",
    timeline(job),
    attemptTable(newest.slice(0, MOST_ROWS)),
    earlier.length > 0 && h("details", h("summary", counted(earlier.length, "earlier attempt")), attemptTable(earlier)),
  );
}

function phasesOf(job) {
  const phases = [], present = job.ended_at ?? now();
  let from = job.submitted_at;
  const reach = (kind, until, attempt) => until > from && (phases.push({ kind, from, until, attempt }), (from = until));
  for (const attempt of job.attempts) {
    const end = attempt.ended_at ?? present, signalled = attempt.signalled_at ?? end;
    reach("waiting", attempt.started_at);
    reach("protected", Math.min(attempt.protected_until, signalled), attempt.number);
    reach("exposed", signalled, attempt.number);
    reach("grace", end, attempt.number);
  }
  reach("waiting", present);
  if (job.state === "running") reach("ahead", job.attempts.at(-1).protected_until, job.attempts.length);
  return phases;
}

function timeline(job) {
  const phases = phasesOf(job);
  if (!phases.length) return null;
  const start = phases[0].from, end = phases.at(-1).until;
  const at = (time) => `${(100 * (time - start)) / (end - start)}%`;
  const part = ({ kind, from, until, attempt }) => {
    const label = `${attempt ? `Attempt ${attempt}: ` : ""}${PHASES[kind]}, ${duration(until - from)}`;
    const style = { left: at(from), width: at(start + until - from) };
    const detail = () => [h("b", label), h("div", `${moment(from, true)} – ${moment(until, true)}`)];
    return h("div.phase", { class: kind, style, role: "listitem", "aria-label": label, ...tip(detail) }, h("span", duration(until - from)));
  };
  const shown = Object.keys(PHASES).filter((kind) => phases.some((phase) => phase.kind === kind && (kind === "grace" || phase.until - phase.from > (end - start) / 500)));
  return h(
    "div.timeline",
    h("div.starts", job.attempts.slice(-2 * MOST_ROWS).map((attempt) => h("span", { style: { left: at(attempt.started_at) } }, attempt.number))),
    h("div.track", { role: "list", "aria-label": "Timeline" }, phases.map(part)),
    h("div.ticks", timeTicks(start, end).map(([time, text]) => h("span", { style: { left: at(time) } }, text))),
    h("ul.legend", shown.map((kind) => h("li", h("i.phase", { class: kind }), PHASES[kind]))),
  );
}

function attemptTable(attempts) {
  const columns = [
    { title: "#", cell: (attempt) => attempt.number },
    { title: "Started", class: "optional", cell: (attempt) => moment(attempt.started_at, true) },
    { title: "Ran", class: "number", cell: (attempt) => duration((attempt.ended_at ?? now()) - attempt.started_at) },
    { title: "Protected", class: "number optional", cell: ({ protected_until: until, started_at: from }) => (until > from ? duration(until - from) : "–") },
    { title: "GPU-hours", class: "number optional", hint: "As charged to its budget", cell: (attempt) => number(attempt.charged_gpu_hours) },
    { title: "Nodes", class: "optional", cell: nodes },
    { title: "Outcome", cell: outcomeBadge },
    { title: "What happened", class: "wide", cell: story },
  ];
  return table(columns, attempts, { key: (attempt) => attempt.number, label: "Attempts", folding: true });
}

/** An attempt that made way at its own or its owner's wish is stored as preempted, though nobody preempted it. */
function outcomeBadge({ outcome, stop_reason: stop }) {
  if (!outcome) return badge("running", "good");
  const word = outcome === "preempted" && [undefined, "requeued", "time_limit"].includes(stop?.kind) ? "requeued" : outcome;
  return badge(word.replaceAll("_", " "), TONES[word] ?? "bad");
}

function nodes({ ranks }) {
  const names = ranks.map((rank) => rank.node ?? "lost"), more = names.length - MOST_NODES;
  return h("span", { title: names.join(", ") }, names.slice(0, MOST_NODES).join(", "), more > 0 && ` and ${number(more)} more`);
}

function story({ start_reason: start, stop_reason: stop, forfeit, detail, losses, unmet }) {
  const lost = losses.map(({ rank, node, restarted_on: on }) => `Rank ${rank} lost node ${node}${on ? `, and restarted on ${on}` : ""}.`);
  const ending = [...unmet, ...lost, forfeit?.text, stop?.text, stop?.kind !== "preempted" && detail].filter(Boolean);
  return [h("span.muted", start.text), " ", prose([...new Set(ending)].join(" "))];
}
