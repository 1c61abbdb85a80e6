// How far each ensemble has come. #/ensembles/ID shows only those of one job.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { counted, DAY, duration, HOUR, MINUTE, number, percent, relative } from "../lib/format.js";
import { link } from "../lib/live.js";
import { badge, card, choices, empty, heading, Pager, project, prose } from "../lib/parts.js";

export default (page) => {
  const pager = new Pager(() => page.refresh(), 20), job = page.params.id;
  const load = () => get("/ensembles", { job, user: page.query.mine && page.me.name, cursor: pager.cursor, limit: pager.size, max_age: 1 });
  const whose = () =>
    choices("Whose", [["", "Everyone's"], ["1", "Mine"]], page.query.mine ?? "", (mine) => (pager.reset(), page.setQuery({ mine })));
  const render = (found) => [
    heading(
      job ? `Ensembles of job ${job}` : "Ensembles",
      found.total ? `${number(found.running)} running, of ${number(found.total)} heard from in the last day.` : "Many short tasks, run as one.",
      job ? h("a.button", { href: link("/ensembles") }, "All ensembles") : whose(),
    ),
    found.total ? found.ensembles.map(entry) : nothing(job || page.query.mine),
    pager.controls({ count: found.ensembles.length, next: found.next, total: found.total }),
  ];
  page.live(load, render, { seconds: 2 });
};

function nothing(isFiltered) {
  const way = (title, command) => h("div", h("h3", title), h("pre", command));
  return card(
    {},
    empty(isFiltered ? "No such ensemble has run in the last day" : "No ensemble has run in the last day", "One in a job appears by itself; one started by hand, if you ask."),
    h(
      "div.ways",
      way("In a job", "rota run -- rota ensemble run commands.txt"),
      way("By hand", "rota ensemble run commands.txt --report"),
      way("From Python", "rota.ensemble.Executor(report=True)"),
    ),
  );
}

function entry(ensemble) {
  const { report, state } = ensemble, done = report.succeeded + report.failed;
  const isLive = state === "running", whole = Math.max(report.total ?? 0, done + (isLive ? report.running : 0));
  const figure = (label, value, kind) => h("div", { class: kind }, h("dt", kind && h("i"), label), h("dd", value));
  const part = (kind, count) => count > 0 && h("span", { class: kind, style: { width: `${(100 * count) / whole}%` } }, h("i"));
  const summary = report.total == null ? `${counted(done, "task")} ended, of an unknown number` : `${number(done)} of ${counted(report.total, "task")} ended`;
  return h(
    "section.card.ensemble",
    { key: ensemble.id, class: state, "aria-label": report.name },
    h("header", h("div", h("h2", report.name, " ", verdict(ensemble)), origin(ensemble)), report.total > 0 && h("b.share", percent(Math.floor((100 * done) / whole) / 100))),
    h("div.progress", { role: "img", "aria-label": summary }, part("succeeded", report.succeeded), part("failed", report.failed), isLive && part("active", report.running)),
    h(
      "dl",
      figure("Succeeded", number(report.succeeded), "succeeded"),
      figure("Failed", number(report.failed), "failed"),
      figure("Running", isLive ? number(report.running) : "–", "active"),
      figure("In all", report.total == null ? "unknown" : number(report.total)),
      figure("Rate", state === "stale" ? "–" : rate(report.rate)),
      isLive ? figure("Time left", ensemble.time_left == null ? "unknown" : `about ${duration(ensemble.time_left)}`) : figure("Ran for", duration(report.elapsed)),
    ),
    advice(ensemble),
  );
}

function verdict({ state, report }) {
  if (state === "finished") return report.failed ? badge("finished with failures", "bad") : badge("finished", "info");
  return badge(state, { running: "good", stale: "warn" }[state]);
}

function origin({ user, project: path, job, attempt, state, report }) {
  const parts = [
    user,
    path && project(path),
    job ? h("a", { href: link(`/jobs/${job}`) }, `job ${job}`, attempt > 1 && `, attempt ${attempt}`) : "started by hand",
    `${counted(report.cores, "core")} on ${counted(report.nodes, "node")}`,
    state === "running" ? `running for ${duration(report.elapsed)}` : `last heard from ${relative(report.at)}`,
  ];
  return h("div.origin", parts.filter(Boolean).map((part) => h("span", part)));
}

function advice({ state, report }) {
  const sentences = [
    state === "stale" && "It has gone quiet, so these are its last known figures. It may have been killed, or be out of reach.",
    state === "stopped" && "It was cut short. If it has a journal, running it again resumes it.",
    report.replayed > 0 && `${number(report.replayed)} of its results came from its journal.`,
    state === "finished" && report.failed > 0 && "`rota ensemble failures` lists the failures from its journal.",
  ].filter(Boolean);
  return sentences.length > 0 && h("p.muted", prose(sentences.join(" ")));
}

function rate(perSecond) {
  if (perSecond == null) return "–";
  const units = [[1, "a second"], [MINUTE, "a minute"], [HOUR, "an hour"], [DAY, "a day"]];
  const [length, unit] = units.find(([seconds]) => perSecond * seconds >= 1) ?? units.at(-1);
  return `${number(perSecond * length, perSecond * length < 10 ? 1 : 0)} ${unit}`;
}
