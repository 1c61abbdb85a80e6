// The waiting jobs in the order that they will be tried, with the running and the ended ones beside them.

import { get, now } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { duration, moment, number, standing } from "../lib/format.js";
import { expectedStart, isRunning, jobLink, position, size } from "../lib/jobs.js";
import { Pager, card, choices, empty, heading, notice, project, prose, stateBadge, table } from "../lib/parts.js";

const SHARED = { max_age: 2 }; // lets every screen be given the same answer
const FILTERS = { name: "Name", project: "Project", user: "User", label: "Label, as key=value", node: "Node" };
const TYPING_PAUSE = 300; // milliseconds

const VIEWS = {
  waiting: { title: "Waiting", path: "/queue", state: ["queued", "held"], count: (counts) => counts.queued + counts.held },
  running: { title: "Running", path: "/queue", state: ["running", "stopping"], count: (counts) => counts.running },
  ended: { title: "Ended", path: "/jobs", state: ["completed", "failed", "cancelled", "preempted"] },
  failed: { title: "Failed", path: "/jobs", state: ["failed"] },
};

export default function queuePage(page) {
  const pager = new Pager(() => page.refresh().then(() => scrollTo(0, 0)));
  const change = (query) => (pager.reset(), page.setQuery(query));
  const render = (data) => [
    heading("Queue", "Waiting jobs are in the order that they will be tried. One further down may start first, if it fits sooner."),
    page.server.paused && notice("warn", prose(page.server.paused.text)),
    card({}, toolbar(page, data, change), data.problem ? notice("bad", data.problem) : list(page, data, pager, change)),
  ];
  page.live(() => load(page, pager), render);
  addEventListener("keydown", focusSearch, { signal: page.signal });
}

function focusSearch(event) {
  if (event.key !== "/" || event.target.matches("input, select, textarea")) return;
  event.preventDefault();
  document.querySelector(".queue-page input").focus();
}

function filterOf({ name, project, user, label, node, mine }) {
  const pattern = name && (/[*?]/.test(name) ? name : `*${name}*`);
  return { name: pattern, project: project?.replace(/\/$/, ""), user, label, node, mine: mine ? true : null };
}

async function load(page, pager) {
  const filter = filterOf(page.query);
  const [{ counts }, { budgets }] = await Promise.all([get("/queue", { ...SHARED, limit: 1 }), get("/budgets", SHARED)]);
  const fetchPage = (show, more) => get(VIEWS[show].path, { ...SHARED, ...filter, state: VIEWS[show].state, ...more });
  try {
    if (!Object.hasOwn(VIEWS, page.query.show)) {
      // Open on whichever has something to show, and then stay there.
      const [waiting, running] = await Promise.all(["waiting", "running"].map((show) => fetchPage(show, { limit: 1 })));
      page.query.show ??= !waiting.total && running.total ? "running" : "waiting";
    }
    const show = Object.hasOwn(VIEWS, page.query.show) ? page.query.show : "waiting";
    const found = await fetchPage(show, { cursor: pager.cursor, limit: pager.size, estimates: show === "waiting" || null });
    return { ...found, show, counts, standings: new Map(budgets.map((budget) => [budget.path, budget.standing])) };
  } catch (error) {
    if (error.status !== 400 && error.status !== 404) throw error;
    return { show: page.query.show, counts, problem: error.message }; // a bad filter must leave its field in place
  }
}

let typing;

function toolbar(page, { show, counts }, change) {
  const tabs = Object.entries(VIEWS).map(([name, view]) => [name, [view.title, view.count && h("span.count", number(view.count(counts)))]]);
  const apply = (form) => {
    const values = Object.keys(FILTERS).map((name) => [name, form.elements[name].value.trim()]);
    if (!page.signal.aborted) change({ ...Object.fromEntries(values), mine: form.elements.mine.checked && "1" });
  };
  const oninput = ({ currentTarget: form }) => (clearTimeout(typing), (typing = setTimeout(apply, TYPING_PAUSE, form)));
  const input = ([name, label]) =>
    h("input", { type: "search", name, placeholder: label, "aria-label": label, value: page.query[name] ?? "", list: name === "project" && "projects" });
  return h(
    "div.toolbar",
    choices("Jobs to show", tabs, show, (chosen) => change({ show: chosen })),
    h(
      "form",
      { role: "search", autocomplete: "off", oninput, onsubmit: (event) => event.preventDefault() },
      Object.entries(FILTERS).map(input),
      h("label", h("input", { type: "checkbox", name: "mine", checked: Boolean(page.query.mine) }), "Mine"),
      h("datalist", { id: "projects" }, page.server.projects.map((path) => h("option", { value: path }))),
    ),
  );
}

function list(page, { jobs, next, total, show, forecast, standings }, pager, change) {
  const waits = show === "waiting", isOver = VIEWS[show].path === "/jobs";
  const columns = [
    waits && { title: "Place", hint: "Among all the waiting jobs", cell: position },
    { title: "Job", cell: (job) => [jobLink(job), h("small.below", job.user)] },
    { title: "Project", class: "optional", cell: (job) => project(job.project) },
    { title: "Size", class: "optional", cell: (job) => [size(job), h("small.below", terms(job))] },
    !isOver && { title: "Standing", class: "standing", hint: STANDING, cell: (job) => standingsOf(job, standings) },
    isOver && { title: "State", cell: (job) => stateBadge(job.state) },
    { title: waits ? "Why it waits" : isOver ? "Why it ended" : "Protection", class: "wide reason", cell: reason },
    { title: waits ? "Waited" : isOver ? "Ended" : "Running for", class: "number optional", cell: age },
    waits && { title: "Expected start", class: "number", cell: (job) => expectedStart(job, forecast) },
  ];
  return [
    table(columns, jobs, { key: (job) => job.id, label: `${VIEWS[show].title} jobs`, folding: true, otherwise: nothing(page, show, change) }),
    pager.controls({ count: jobs.length, next, total }),
    waits && jobs.length > 0 && h("p.footnote", h("b", "Standing"), " is the number that projects are sorted by. ", STANDING, WITHIN, PROMISED),
  ];
}

const STANDING = "It is GPU time used or promised, over time allocated, for each budget from the top of the tree down. Where two jobs' paths part, the lower goes first.";
const WITHIN = " Within a project, priority comes first, then first attempts, then the user furthest under their share, then the longest wait.";
const PROMISED = " A job that has been promised a start keeps its place at the front, whatever standings do afterwards.";

const terms = (job) => [job.nodes > 1 && `${number(job.nodes)} nodes`, job.min_runtime ? `${duration(job.min_runtime)} minimum` : "free"].filter(Boolean).join(", ");
const age = (job) => (job.position || isRunning(job) || job.state === "held" ? duration(now() - job.since) : moment(job.since));
const reason = (job) => [["held", "stopping"].includes(job.state) && [stateBadge(job.state), " "], prose(job.reason.text)];

function standingsOf(job, standings) {
  if (!job.min_runtime) return h("span.muted", { title: "A free job goes after every funded one" }, "free");
  const paths = job.project.split("/").map((_, index, parts) => parts.slice(0, index + 1).join("/"));
  const level = (path, index) => [index > 0 && h("span.muted", " › "), h("span", { title: path }, standing(standings.get(path)))];
  return paths.map(level);
}

function nothing(page, show, change) {
  const set = [...Object.keys(FILTERS), "mine"].filter((name) => page.query[name]);
  if (set.length) {
    const clear = () => change(Object.fromEntries(set.map((name) => [name, null])));
    return empty(`No ${show} job matches`, h("button", { onclick: clear }, "Clear the filters"));
  }
  const title = { waiting: "Nothing is waiting", running: "Nothing is running" }[show] ?? `No job has ${show}`;
  return empty(title, "Submit a job with ", h("code", "rota run --gpus 1 -- python train.py"));
}
