// One budget: its share, its four measures, its people and its wasteful jobs, and all that its manager can do.

import { ApiError, get, getAll, request } from "../lib/api.js";
import { toast } from "../lib/dialog.js";
import { h, saveFile } from "../lib/dom.js";
import { counted, duration, number, percent } from "../lib/format.js";
import { unusedWarning } from "../lib/jobs.js";
import { link } from "../lib/live.js";
import { badge, card, empty, facts, heading, notice, prose, stat, table } from "../lib/parts.js";
import { isWithin, nameOf, parentOf } from "../lib/paths.js";
import { button, childrenOf, hours, loadOpenRequests, loadTree, loadUse, part } from "../budgets/common.js";
import { changeEntry, requestEntry } from "../budgets/entries.js";
import * as forms from "../budgets/forms.js";
import { treeTable, withUse, workingsCard } from "../budgets/tree.js";
import { loadHistory, periodChoices, periodOf, useChart } from "../budgets/use.js";

const RECENT_CHANGES = 3;

export default function budget(page) {
  const { path } = page.params;
  page.title = path;
  const load = async () => {
    const tree = withUse(...(await Promise.all([loadTree(), loadUse()])));
    const branch = tree.branches.find((each) => each.path === path);
    if (!branch) throw new ApiError(404, `There is no budget ${path}.`);
    const [statement, history, open, changes] = await Promise.all([
      get("/measures/statement", { budget: path, max_age: 10, ...periodOf(page) }),
      loadHistory(page, path),
      loadOpenRequests(),
      get("/budgets/changes", { path, limit: RECENT_CHANGES }),
    ]);
    return { tree, branch, statement, history, requests: open.requests.filter((each) => isWithin(each.ask.path, path)), changes };
  };
  const unused = h("div.unused");
  page.live(load, (data) => render(page, data, unused), { seconds: 5 });
  page.live(() => loadUnused(path), (jobs) => unusedCard(path, jobs), { seconds: 15, into: unused });
}

async function loadUnused(path) {
  const jobs = await getAll("/queue", "jobs", { project: path, state: "running", max_age: 10 });
  return jobs.filter(unusedWarning);
}

function render(page, { tree, branch, statement, history, requests, changes }, unused) {
  const { path } = branch, below = tree.branches.filter((each) => each.path !== path && isWithin(each.path, path));
  const beside = branch.closed ? [] : childrenOf(tree, parentOf(path));
  return [
    trail(path),
    heading([nameOf(path), " ", branch.closed && badge("closed")], summary(branch), actions(page, tree, branch)),
    branch.closed && notice("info", "This budget is closed. It has no share and takes no jobs, and its history is kept."),
    h("div.toolbar", periodChoices(page), download(page)),
    measures(statement.total),
    card({ title: "Use against allocation", class: "use", about: totals(statement.total) }, useChart(history, branch)),
    requests.length > 0 && card("Open requests", h("ul.entries", requests.map((each) => requestEntry(page, each)))),
    below.length > 0 && card(`Inside ${path}`, treeTable(page, tree, below, path)),
    h("div.columns", peopleCard(page, branch, statement), unused),
    h("div.columns", beside.length > 0 && workingsCard(beside), changesCard(page, changes)),
  ];
}

function trail(path) {
  const above = path.split("/").slice(0, -1).map((name, depth, names) => [name, link(`/budgets/${names.slice(0, depth + 1).join("/")}`)]);
  return h("nav.trail", { "aria-label": "Budgets above" }, [["Budgets", "#/budgets"], ...above].map(([name, href]) => [h("a", { href }, name), " / "]));
}

function summary({ path, closed, portion, turn }) {
  if (closed) return null;
  const ofParent = parentOf(path) && `${part(portion.of_parent)} of ${parentOf(path)}`;
  const parts = [ofParent, `${part(portion.of_cluster)} of the cluster`, `${number(portion.gpu_hours_a_week)} GPU-hours a week`, turn && `${turn} in line`];
  return parts.filter(Boolean).join(" · ");
}

function actions(page, tree, branch) {
  const { path, may_resize, may_divide } = branch, act = (text, form, more) => button(text, () => form(page, branch), more);
  if (branch.closed) return may_resize && act("Reopen", forms.reopen);
  return [
    h("a.button", { href: link("/queue", { project: path }) }, "Its jobs"),
    may_resize && act("Close", forms.closeBudget),
    may_divide && button("New budget inside", () => forms.create(page, path)),
    may_divide && childrenOf(tree, path).length > 1 && button("Divide", () => forms.divide(page, tree, path), { class: "primary" }),
    may_resize && childrenOf(tree, parentOf(path)).length > 1 && act("Change share", forms.resize, { class: branch.is_project && "primary" }),
    !may_resize && forms.askable(page, tree).includes(branch) && button("Ask for more", () => forms.ask(page, [branch]), { class: !may_divide && "primary" }),
  ];
}

function download(page) {
  const { path } = page.params;
  const save = async () => {
    const answer = await request("GET", "/measures/statement", { query: { budget: path, format: "csv", ...periodOf(page) } });
    saveFile(`statement-${path}.csv`, await answer.blob());
  };
  return button("Download the statement (CSV)", () => save().catch((error) => toast(error.message)));
}

function measures({ availability, occupancy, impact, utilisation, measured, emulated }) {
  const known = (value) => (value == null ? "unknown" : percent(value));
  return h(
    "div.stats",
    stat("Availability", known(availability), "of the cluster's hardware was healthy"),
    stat("Occupancy", known(occupancy), "of that was assigned to this budget"),
    stat("Impact", impact == null ? "none owed" : percent(impact), impact == null ? "it had no funded work" : "of the time owed to it was delivered"),
    stat(emulated ? "Utilisation (emulated)" : "Utilisation", known(utilisation), utilisation == null ? "none of its GPUs was measured" : `busy, in the ${percent(measured)} of its time that was measured`),
  );
}

function totals(total) {
  const waits = total.mean_wait == null ? "" : ` ${counted(total.starts, "start")} after a mean wait of ${duration(total.mean_wait)}, and ${counted(total.preemptions, "preemption")}.`;
  return `GPUs held. It used ${hours(total.funded_gpu_hours)} funded GPU-hours of ${hours(total.allocated_gpu_hours)} allocated, and ${hours(total.free_gpu_hours)} free.${waits}`;
}

function peopleCard(page, branch, statement) {
  const portions = new Map(branch.users.map(({ user, portion }) => [user, portion]));
  const use = new Map(statement.users.map(({ name, measures }) => [name, measures]));
  const columns = [
    { title: "User", class: "wide", cell: (name) => [name, branch.members.includes(name) && h("small", " member")] },
    branch.is_project && { title: "Share", class: "number", hint: "Of the project, while all have work", cell: (name) => part(portions.get(name)?.of_parent) },
    { title: "GPU-hours", class: "number", hint: "Funded, in this period", cell: (name) => hours(use.get(name)?.funded_gpu_hours ?? 0) },
    { title: "Mean wait", class: "number", cell: (name) => duration(use.get(name)?.mean_wait) },
    { title: "Utilisation", class: "number optional", cell: (name) => (use.get(name)?.utilisation == null ? h("span.muted", "unknown") : percent(use.get(name).utilisation)) },
  ];
  const mayName = branch.may_resize || (branch.may_divide && branch.is_project);
  const actions = !branch.closed && [
    branch.may_divide && branch.users.length > 1 && button("Members' shares", () => forms.shareAmongMembers(page, branch)),
    mayName && button("Name people", () => forms.namePeople(page, branch)),
  ];
  const otherwise = empty("Nobody works here yet", "Its manager can name members, who may then submit jobs.");
  return card(
    { title: "People", actions },
    facts([["Managers", branch.managers.join(", ") || h("span.muted", parentOf(branch.path) ? "none but those above it" : "none but the operators")]]),
    table(columns, [...new Set([...portions.keys(), ...use.keys()])], { key: (name) => name, label: "People", otherwise }),
  );
}

function unusedCard(path, jobs) {
  const columns = [
    { title: "Job", cell: (job) => h("a", { href: link(`/jobs/${job.id}`) }, job.id) },
    { title: "User", cell: (job) => job.user },
    { title: "What it has cost", class: "wide", cell: (job) => prose(unusedWarning(job).text) },
  ];
  const otherwise = empty("No job has been flagged", `A job of ${path} whose GPUs are measured, and do nothing, is listed here with what that has cost.`);
  return card("Jobs not using their GPUs", table(columns, jobs, { key: (job) => job.id, label: "Jobs not using their GPUs", otherwise }));
}

function changesCard(page, { changes, next }) {
  const all = next != null && h("a", { href: link("/history", { path: page.params.path }) }, "All its changes");
  const list = h("ul.entries", changes.map((change) => changeEntry(page, change)));
  return card({ title: "Latest changes", actions: all }, changes.length ? list : empty("It has not been changed", "Every change is kept, and can be undone."));
}
