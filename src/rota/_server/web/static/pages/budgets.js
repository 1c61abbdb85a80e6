// The whole tree: shares, use against allocation, and standing.

import { h } from "../lib/dom.js";
import { counted, number } from "../lib/format.js";
import { card, heading, notice, project, swatch } from "../lib/parts.js";
import { button, childrenOf, loadOpenRequests, loadTree, loadUse, part, sections } from "../budgets/common.js";
import { applyYaml, ask, askable, create, divide, exportYaml } from "../budgets/forms.js";
import { treeTable, withUse, workingsCard } from "../budgets/tree.js";
import { loadHistory, periodChoices, useChart } from "../budgets/use.js";

const MOST_CHARTS = 24;

export default function budgets(page) {
  page.title = "Budgets";
  const charts = h("div");
  const load = () => Promise.all([loadTree(), loadUse(), loadOpenRequests()]);
  page.live(load, ([tree, use, open]) => render(page, withUse(tree, use), open, charts));
  page.live(() => Promise.all([loadTree(), loadHistory(page)]), (data) => chartsCard(page, ...data), { seconds: 10, into: charts });
}

function render(page, tree, open, charts) {
  const closed = tree.branches.filter((branch) => branch.closed).length;
  const shown = tree.branches.filter((branch) => !branch.closed || page.query.closed);
  const toggle = () => page.setQuery({ closed: page.query.closed ? null : "yes" });
  const actions = [
    closed > 0 && button(page.query.closed ? "Hide closed" : `Show ${closed} closed`, toggle, { class: "quiet", key: "closed" }),
    page.me.operator && childrenOf(tree, "").length > 1 && button("Divide", () => divide(page, tree, "")),
    page.me.operator && button("New budget", () => create(page, "")),
  ];
  const waiting = open.requests.filter((request) => request.may_answer).length;
  const about = "A share is a claim on GPU time. What one budget leaves unused goes to those beside it.";
  return [
    heading("Budgets", `The cluster has ${number(tree.gpu_hours_a_week)} GPU-hours a week to share.`, pageActions(page, tree)),
    sections("/budgets", open),
    waiting > 0 && notice("info", `${counted(waiting, "request")} ${waiting > 1 ? "wait" : "waits"} for your answer. `, h("a", { href: "#/requests" }, "See the requests")),
    card({ title: "Shares and standing", about, actions }, treeTable(page, tree, shown)),
    charts,
    workingsCard(tree.branches),
  ];
}

function pageActions(page, tree) {
  const mine = askable(page, tree), { operator, manages } = page.me;
  return [
    button("Export YAML", () => exportYaml()),
    (operator || manages.length > 0) && button("Apply YAML", () => applyYaml(page, operator ? null : manages[0])),
    mine.length > 0 && button("Ask for more", () => ask(page, mine), { class: "primary" }),
  ];
}

function chartsCard(page, tree, history) {
  const projects = tree.branches.filter((branch) => branch.is_project && !branch.closed);
  const least = projects.map((each) => each.portion.of_cluster).sort((one, other) => other - one)[MOST_CHARTS - 1] ?? 0;
  const shown = projects.filter((each) => each.portion.of_cluster >= least).slice(0, MOST_CHARTS);
  const chart = (branch) =>
    h("div", { key: branch.path }, h("h3", project(branch.path), h("small", part(branch.portion.of_cluster))), useChart(history, branch, { height: "7rem", legend: false }));
  const key = (colour, kind, text) => h("li", swatch(colour, kind), text);
  return card(
    { title: "Use against allocation", class: "use", about: "GPUs held by each project. Above the line, it borrows what others leave.", actions: periodChoices(page) },
    h("div.multiples", shown.map(chart)),
    h("ul.legend", key("var(--accent)", "stack", "Funded jobs, in the project's colour"), key("var(--faint)", "stack", "Free jobs, on top"), key("var(--ink)", "dashed", "Allocated")),
    shown.length < projects.length && h("p.muted", `These are the largest of ${counted(projects.length, "project")}. Each has a chart on its own page.`),
  );
}
