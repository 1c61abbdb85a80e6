// One job: where it stands, what has happened to it, and its output.

import { ApiError, get, now, post } from "../lib/api.js";
import { timeChart } from "../lib/chart.js";
import { confirm, toast } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { counted, duration, moment, number, percent, relative } from "../lib/format.js";
import { isRunning, isWaiting, promisedBy, size, unusedWarning } from "../lib/jobs.js";
import { link } from "../lib/live.js";
import { badge, card, empty, heading, notice, project, prose, stat, stateBadge } from "../lib/parts.js";
import { detailsCard } from "./job/details.js";
import { Output } from "./job/logs.js";
import { preemptionsCard } from "./job/stops.js";
import { attemptsCard } from "./job/timeline.js";

export default function jobPage(page) {
  const path = `/jobs/${page.params.id}`, output = new Output(page);
  const advice = { asking: false, text: null, revision: null };
  const load = async () => {
    if (!/^[1-9]\d{0,14}$/.test(page.params.id)) throw new ApiError(404, `There is no job ${page.params.id}.`);
    const job = await get(path);
    return [job, ...(await Promise.all([get(`${path}/why`, { quick: true }), get(`${path}/utilisation`), get("/ensembles", { job: job.id, limit: 1 })]))];
  };
  const advise = async (job) => {
    if (advice.asking) return;
    advice.asking = true;
    view.redraw();
    const text = await get(`${path}/why`).then(suggestions, (error) => error.message);
    Object.assign(advice, { asking: false, text, revision: job.revision });
    view.redraw();
  };
  const render = ([job, why, use, ensembles]) => {
    page.title = `${job.id} ${job.name}`;
    return [
      top(page, job, ensembles.total),
      job.warnings.map((warning) => notice("warn", warning === unusedWarning(job) && h("b", "It holds GPUs that it does not use. "), prose(warning.text))),
      figures(job, why, use),
      h("div.columns", whyCard(job, why, advice, advise), job.attempts.length ? useCard(job, use) : detailsCard(job)),
      preemptionsCard(job),
      job.attempts.length > 0 && [attemptsCard(job), output.card(job), detailsCard(job)],
    ];
  };
  const view = page.live(load, render, { seconds: 2 });
}

function top(page, job, ensembles) {
  const mayCancel = job.ended_at == null && (job.user === page.me.name || page.oversees(job.project));
  const about = h("span.byline", `Job ${job.id}, by `, h("a", { href: link("/queue", { user: job.user }) }, job.user), " in ", project(job.project));
  return heading(
    [job.name, " ", stateBadge(job.state)],
    about,
    ensembles > 0 && h("a.button", { href: `#/ensembles/${job.id}` }, counted(ensembles, "ensemble")),
    mayCancel && h("button", { onclick: () => cancel(page, job) }, "Cancel job"),
  );
}

async function cancel(page, job) {
  const fate = isRunning(job) ? `will be sent ${job.signal}, and have ${duration(job.grace)} to exit.` : "will leave the queue.";
  const isDone = await confirm({
    title: `Cancel job ${job.id}?`,
    body: h("p", h("b", job.name), job.user !== page.me.name && `, which belongs to ${job.user},`, ` ${fate} This cannot be undone.`),
    action: "Cancel the job",
    back: "Keep it",
    danger: true,
    act: () => post(`/jobs/${job.id}/cancel`),
  });
  if (!isDone) return;
  toast(`Job ${job.id} was cancelled.`);
  page.refresh();
}

function figures(job, why, use) {
  const sum = (part) => job.attempts.reduce((total, attempt) => total + part(attempt), 0);
  const ran = sum((attempt) => (attempt.ended_at ?? now()) - attempt.started_at);
  return h(
    "div.stats",
    stat("Size", size(job), [job.gpu_type, `on ${counted(job.nodes, "node")}`].filter(Boolean).join(" ")),
    isWaiting(job) ? startStat(why) : protectionStat(job),
    isWaiting(job) && stat("Place in the queue", why.position ? number(why.position) : "–", `of ${number(why.waiting)}, after ${duration(now() - job.since)}`),
    stat("Has run for", duration(ran), job.attempts.length ? `in ${counted(job.attempts.length, "attempt")}` : "not started"),
    stat("Charged", job.min_runtime ? number(sum((attempt) => attempt.charged_gpu_hours)) : "nothing", job.min_runtime ? "GPU-hours" : "it is a free job"),
    !isWaiting(job) && stat("Utilisation", use.utilisation == null ? "unknown" : percent(use.utilisation), use.emulated ? "emulated: stated by the job" : use.utilisation == null ? "not measured" : "while measured"),
  );
}

function startStat({ estimate, promised_start: promised }) {
  const start = Math.min(estimate?.start ?? Infinity, promised ?? Infinity);
  if (start === Infinity) return stat("Expected start", "unknown", estimate && `not before ${moment(estimate.looked_until)}`);
  return stat("Expected start", start < now() + 2 ? "any moment" : relative(start), promised ? promisedBy(promised) : "an estimate, not a promise");
}

function protectionStat(job) {
  if (job.ended_at != null) return stat("Ended", moment(job.ended_at), job.exit_code != null && `exit status ${job.exit_code}`);
  const attempt = job.attempts.at(-1), left = protectedUntil(attempt) - now();
  if (job.state === "running" && left > 0) return stat("Protected for", duration(left), `until ${moment(attempt.protected_until)}`);
  return stat("Protection", job.min_runtime ? "over" : "none", job.state === "running" ? "it may be preempted" : "it is stopping");
}

const protectedUntil = (attempt) => (attempt.forfeit ? 0 : attempt.protected_until);

function suggestions({ estimate }) {
  if (!estimate) return "The queue is too long, or the server too busy, to look ahead.";
  if (!estimate.sooner.length) return "No change to its size, rules or minimum runtime was found that would start it much sooner.";
  return estimate.sooner.map((each) => `With \`${each.flags}\` (${each.meaning}), it should start ${each.start < now() + 2 ? "at once" : relative(each.start)}.`).join("\n");
}

function whyCard(job, why, advice, advise) {
  const title = isWaiting(job) ? "Why it waits" : isRunning(job) ? "Where it stands" : "How it ended";
  // The first line is the page's heading again, and the others have places of their own.
  const paragraphs = why.text.slice(1).filter((text) => !/^(Warning: |Attempt \d+, |`rota show)/.test(text));
  const ask = h("button", { onclick: () => advise(job), "aria-disabled": advice.asking }, advice.asking ? "Looking ahead…" : "What would start it sooner?");
  const isQueued = job.state === "queued";
  return card(
    { title, class: "why", actions: isQueued && ask },
    paragraphs.map((text) => h("p", prose(text))),
    h("div", { role: "status" }, isQueued && advice.revision === job.revision && notice("info", prose(advice.text))),
  );
}

function useCard(job, use) {
  const times = [], values = [];
  let end;
  for (const { attempt, start, step, busy } of use.series) {
    const over = job.attempts[attempt - 1]?.ended_at ?? now();
    busy.forEach((value, index) => (times.push(Math.min(over, start + index * step)), values.push(value)));
    times.push((end = Math.min(over, start + busy.length * step)));
    values.push(null); // the gap until the next attempt
  }
  const series = [{ name: "Busy", values: values.slice(0, -1), colour: "var(--accent)", kind: "area" }];
  const chart = () => timeChart({ times: times.slice(0, -1), end, series, label: "Utilisation over time", format: (each) => percent(each), max: 1, height: "7rem", legend: false });
  const unknown = job.gpus ? "Utilisation is read from NVML while a job runs. Where it cannot be, it is unknown, and not 0." : "This job has no GPU.";
  return card(
    { title: "How busy its GPUs are", actions: use.emulated && badge("emulated", "info") },
    use.utilisation == null ? empty("Nothing has been measured", unknown) : chart(),
  );
}
