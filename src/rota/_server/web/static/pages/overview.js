// The four measures and their history, who has the GPUs, and what is next. It fits one screen of a wall.

import { get } from "../lib/api.js";
import { timeChart } from "../lib/chart.js";
import { colourOf } from "../lib/colours.js";
import { h } from "../lib/dom.js";
import { DAY, HOUR, WEEK, capitalised, counted, credited, moment, number, percent, standing } from "../lib/format.js";
import { expectedStart, jobLink, position, size } from "../lib/jobs.js";
import { link } from "../lib/live.js";
import { badge, card, choices, empty, heading, meter, project, prose, swatch, table } from "../lib/parts.js";
import { parentOf } from "../lib/paths.js";

const PERIODS = { hour: HOUR, day: DAY, week: WEEK, month: 30 * DAY, year: 365 * DAY };
const SHARED = { max_age: 2 }; // lets every screen be given the same answer
const ROWS = 6;
const MOST_SERIES = 9;
const ROUNDING = 0.01; // GPUs

const MEASURES = [
  { name: "availability", title: "Availability", meaning: "of the hardware was healthy", unknown: "There has been no GPU" },
  { name: "occupancy", title: "Occupancy", meaning: "of healthy GPUs were assigned", unknown: "No GPU has been healthy" },
  { name: "impact", title: "Impact", meaning: "of the time owed was delivered", unknown: "No funded work has asked for time" },
  { name: "utilisation", title: "Utilisation", meaning: "of assigned time was busy", unknown: "No GPU in use has been measured", hourly: true },
];

export default function overviewPage(page) {
  const past = h("div.past"), present = h("div.present");
  page.root.append(past, present);
  const period = () => (Object.hasOwn(PERIODS, page.query.period) ? page.query.period : "week");
  page.live(() => loadPast(PERIODS[period()]), (data) => renderPast(page, period(), data), { into: past, seconds: 10 });
  page.live(loadPresent, renderPresent, { into: present });
}

async function loadPast(last) {
  const query = { last, max_age: 10 };
  let [total, history] = await Promise.all([get("/measures", query), get("/measures/history", query)]);
  const since = history.points[0]?.since;
  // On a young cluster, the period's steps are too coarse for the little that there is.
  const isYoung = since > total.until - last / 2;
  if (isYoung) history = await get("/measures/history", { since, max_age: 10 });
  return { total, history, since: isYoung ? since : null };
}

async function loadPresent() {
  const [{ budgets }, { domains }, queue] = await Promise.all([
    get("/budgets", SHARED),
    get("/overview", SHARED),
    get("/queue", { ...SHARED, state: "queued", limit: ROWS - 1, estimates: true }),
  ]);
  return { budgets, cluster: domains[0], queue };
}

function renderPast(page, period, { total, history, since }) {
  const options = Object.keys(PERIODS).map((name) => [name, capitalised(name)]);
  const about = since ? `Since ${moment(since)}, when the records begin` : `Over the last ${period}`;
  return [
    heading("Overview", about, choices("Period", options, period, (chosen) => page.setQuery({ period: chosen }))),
    h("div.measures", MEASURES.map((measure) => measureCard(measure, total, history))),
    h("div.use", card({ title: "GPUs in use", about: "By the budget that pays, weighted by GPU type" }, total.installed_gpu_hours ? useChart(history) : noGpus(page.server))),
  ];
}

const stepsOf = (points) => ({ times: points.map((point) => point.since), end: points.at(-1)?.until });

/** One point for each hour, for a measure that is kept by the hour. Finer ones only repeat its mean. */
function byHour(points, name) {
  const hours = Map.groupBy(points, (point) => Math.floor(point.since / HOUR));
  return [...hours.values()].map((each) => ({ since: each[0].since, until: each.at(-1).until, [name]: each.find((point) => point[name] != null)?.[name] }));
}

function measureCard({ name, title, meaning, unknown, hourly }, total, history) {
  const value = total[name], isPartial = name === "utilisation" && value != null;
  const isCoarse = hourly && history.step < HOUR, points = isCoarse ? byHour(history.points, name) : history.points;
  const notes = isPartial ? [isCoarse && "hourly means", total.emulated && "emulated"].filter(Boolean) : [];
  const series = [{ name: title, values: points.map((point) => point[name]), colour: "var(--accent)", kind: "area" }];
  return h(
    "section.card.measure",
    { key: name, "aria-label": title },
    h("div.name", h("h2", title), notes.length > 0 && h("small", notes.join(" · "))),
    h("b", { class: value == null && "muted" }, value == null ? "unknown" : percent(value, value > 0.9995 ? 0 : 1)),
    h("p.muted", value == null ? unknown : meaning, isPartial && total.measured < 0.995 && ` (${percent(total.measured)} measured)`),
    timeChart({ ...stepsOf(points), series, label: `${title} over time`, format: (each) => percent(each, 1), max: 1, bare: true, height: "3.6rem" }),
  );
}

const topOf = (budgets) => budgets.filter(({ path }) => !parentOf(path));

/** The projects if they are few; otherwise the top of the tree. */
const shownBudgets = (budgets, projects, most) => (projects.length <= most ? projects : topOf(budgets));

/** What each budget used as a project. One that has been given children since still has its own past. */
function ownUse(budgets) {
  const children = Map.groupBy(budgets, ({ path }) => parentOf(path));
  return budgets.flatMap(({ path, funded }) => {
    const below = children.get(path) ?? [];
    const own = funded.map((gpus, index) => Math.max(0, below.reduce((left, child) => left - child.funded[index], gpus)));
    return !below.length || own.some((gpus) => gpus > ROUNDING) ? [{ path, funded: own }] : [];
  });
}

function noGpus({ why_no_gpus: why, many_machines: joins }) {
  const advice = joins ? "Add a machine with `rota join`." : "Jobs that need none still run. To try Rota with pretend ones, use `rota up --config FILE --emulate`.";
  return empty("This cluster has no GPUs", why && `${why.replace(/\.?$/, ".")} `, prose(advice));
}

function useChart({ points, budgets }) {
  const total = (values) => values.reduce((sum, value) => sum + value, 0);
  const summed = (some, part) => points.map((_, index) => total(some.map((budget) => budget[part][index])));
  const all = shownBudgets(budgets, ownUse(budgets), MOST_SERIES);
  const largest = new Set(all.toSorted((a, b) => total(b.funded) - total(a.funded)).slice(0, MOST_SERIES));
  const others = all.filter((budget) => !largest.has(budget));
  const series = [
    ...all.filter((each) => largest.has(each)).map(({ path, funded }) => ({ name: path, values: funded, colour: colourOf(path), kind: "stack" })),
    others.length && { name: counted(others.length, "other budget"), values: summed(others, "funded"), colour: "var(--muted)", kind: "stack" },
    { name: "free jobs", values: summed(topOf(budgets), "free"), colour: "var(--faint)", kind: "stack" },
    { name: "in service", values: summed(topOf(budgets), "allocated"), colour: "var(--ink)", kind: "dashed" },
  ];
  return timeChart({ ...stepsOf(points), series: series.filter(Boolean), label: "GPUs in use over time, by budget", height: "clamp(10rem, 100vh - 52rem, 26rem)" });
}

function renderPresent({ budgets, cluster, queue }) {
  return [nowCard(budgets, cluster, queue.counts), h("div.lists.columns", budgetsCard(budgets), nextCard(queue))];
}

function nowCard(budgets, cluster, counts) {
  const held = (part) => budgets.filter((budget) => budget.is_project).reduce((sum, budget) => sum + budget[part], 0);
  const figure = (href, value, text) => h("a.figure", { href }, h("b", number(value)), h("span", text));
  const { gpus = 0, idle_gpus: idle = 0, nodes = 0, nodes_out: out = 0 } = cluster ?? {};
  const health = out
    ? badge(`${number(out)} of ${counted(nodes, "node")} out of service`, "warn")
    : badge(nodes ? `${counted(nodes, "node")} in service` : "no node has joined", nodes ? "good" : "plain");
  return card(
    { title: "Now", class: "now" },
    h(
      "div.figures",
      figure("#/map", gpus, gpus === 1 ? "GPU" : "GPUs"),
      figure("#/map", idle, "idle: held by no job"),
      figure(link("/queue", { show: "running" }), counts.running, counts.running === 1 ? "job running" : "jobs running"),
      figure("#/queue", counts.queued + counts.held, `waiting, for ${counted(held("queued_gpus"), "GPU")}`),
    ),
    h("a.health", { href: "#/map" }, health),
  );
}

function budgetsCard(budgets) {
  const all = shownBudgets(budgets, budgets.filter((each) => each.is_project), ROWS);
  const shown = all.toSorted((a, b) => b.share - a.share).slice(0, ROWS);
  const most = Math.max(...shown.flatMap((each) => [each.used_gpu_hours + each.promised_gpu_hours, credited(each)]));
  const bar = (budget) => {
    const { path, used_gpu_hours: used, promised_gpu_hours: promised } = budget, allocated = credited(budget);
    const label = `${number(used)} GPU-hours used and ${number(promised)} promised, of ${number(allocated)} allocated`;
    return meter(used / most, { colour: colourOf(path), pending: promised / most, mark: allocated / most, label });
  };
  const columns = [
    { title: "Budget", cell: (budget) => project(budget.path) },
    { title: "Share", class: "number optional", cell: (budget) => percent(budget.share) },
    { title: "GPU time", hint: "In the lookback window. A minimum runtime is promised time until it is used.", class: "wide", cell: bar },
    { title: "GPUs now", class: "number optional", cell: (budget) => number(budget.funded_gpus + budget.free_gpus) },
    { title: "Standing", class: "number", hint: "GPU time used or promised, over time allocated; recent time weighs more. The lower goes first.", cell: (budget) => standing(budget.standing) },
  ];
  const more = h("a", { href: "#/budgets" }, all.length > shown.length ? `All ${number(all.length)} budgets` : "The whole tree");
  const key = (kind, text) => h("li", swatch("var(--muted)", kind), text);
  const legend = h("ul.legend", h("li", "Standing is about"), key("solid", "used"), h("li", "plus"), key("hatched", "promised,"), h("li", "over"), key("mark", "allocated"));
  return card({ title: "Use against allocation", actions: more }, table(columns, shown, { key: (budget) => budget.path }), legend);
}

function nextCard({ jobs, total, forecast }) {
  const columns = [
    { title: "Place", cell: position },
    { title: "Job", cell: jobLink },
    { title: "Project", class: "optional", cell: (job) => project(job.project) },
    { title: "Size", class: "number optional", cell: size },
    { title: "Expected start", class: "number start", cell: (job) => expectedStart(job, forecast) },
  ];
  const otherwise = empty("Nothing is queued", "Submit a job with ", h("code", "rota run --gpus 1 -- python train.py"));
  const more = h("a", { href: "#/queue" }, total > jobs.length ? `All ${number(total)} queued` : "The queue");
  return card({ title: "Next to start", actions: more }, table(columns, jobs, { key: (job) => job.id, otherwise }));
}
