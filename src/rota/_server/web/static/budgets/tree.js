// The tree of budgets, and the number that the queue is sorted by.

import { colourOf } from "../lib/colours.js";
import { h } from "../lib/dom.js";
import { credited, duration, fixed, number, standing } from "../lib/format.js";
import { link } from "../lib/live.js";
import { badge, card, meter, project, table } from "../lib/parts.js";
import { nameOf, parentOf } from "../lib/paths.js";
import { button, childrenOf, hours, part } from "./common.js";
import { reopen, resize } from "./forms.js";

const ORDINALS = { one: "st", two: "nd", few: "rd", other: "th" };
const ordinal = (place) => `${place}${ORDINALS[new Intl.PluralRules("en", { type: "ordinal" }).select(place)]}`;

/** Each branch with `use`, its entry of /budgets, and `turn`, its place among those beside it. */
export function withUse(tree, { budgets }) {
  const byPath = new Map(budgets.map((budget) => [budget.path, budget]));
  const rivals = Map.groupBy(budgets.filter((each) => each.standing != null), (each) => parentOf(each.path));
  const branches = tree.branches.map((branch) => {
    const use = byPath.get(branch.path), beside = rivals.get(parentOf(branch.path)) ?? [];
    const ahead = beside.filter((each) => each.standing < use?.standing).length;
    return { ...branch, use, turn: use?.standing != null && beside.length > 1 ? `${ordinal(ahead + 1)} of ${beside.length}` : null };
  });
  return { ...tree, branches };
}

/** `branches` all lie below `top`. */
export function treeTable(page, tree, branches, top = "") {
  const open = (cell) => (branch) => (branch.closed || !branch.use ? null : cell(branch));
  const columns = [
    { title: "Budget", cell: (branch) => name(branch, top) },
    { title: "Of its parent", class: "number optional", cell: open(({ portion }) => part(portion.of_parent)) },
    { title: "Of the cluster", class: "number", cell: open(({ portion }) => h("b", part(portion.of_cluster))) },
    { title: "GPU-hours a week", class: "number optional", hint: "While all GPUs are healthy", cell: open(({ portion }) => number(portion.gpu_hours_a_week)) },
    { title: `GPU-hours used + promised, of allocated in ${duration(page.server.lookback)}`, class: "wide optional", cell: open(used) },
    { title: "Standing", class: "number", hint: "Used or promised, over allocated. The lowest goes first.", cell: open(standingAndTurn) },
    { title: "GPUs held", class: "number optional", hint: "By funded jobs, and by free ones", cell: open(({ use }) => [number(use.funded_gpus), use.free_gpus > 0 && h("small", ` + ${number(use.free_gpus)} free`)]) },
    { title: "Queued", class: "number optional", hint: "GPUs that its jobs wait for", cell: open(({ use }) => number(use.queued_gpus)) },
    branches.some((branch) => branch.may_resize) && { title: h("span.unseen", "Actions"), class: "number", cell: (branch) => action(page, tree, branch) },
  ];
  return h("div.tree", table(columns, branches, { key: (branch) => branch.path, label: "Budgets" }));
}

function name({ path, is_project, closed }, top) {
  const depth = path.split("/").length - (top ? top.split("/").length : 0) - 1;
  const own = is_project && !closed ? project(path, nameOf(path)) : h("a.group", { href: link(`/budgets/${path}`), title: path }, nameOf(path));
  return h("div.branch", { class: depth > 0 && "below", style: { "--depth": depth } }, own, closed && badge("closed"));
}

/** The tick, two thirds along, is the allocation. What is promised is hatched. */
function used({ path, is_project, use }) {
  const { used_gpu_hours: spent, promised_gpu_hours: promised } = use, allocated = credited(use), scale = 1.5;
  const place = (value) => (allocated ? Math.min(1, value / allocated / scale) : 0);
  const bar = meter(place(spent), { colour: is_project ? colourOf(path) : "var(--muted)", pending: place(promised), mark: 1 / scale });
  return h("div.used", bar, h("span", hours(spent), promised > 0 && ` + ${hours(promised)}`, h("span.muted", ` of ${hours(allocated)}`)));
}

function standingAndTurn({ use, turn }) {
  return use.standing == null ? h("span.muted", "no share") : [h("b", standing(use.standing)), h("small.turn", turn)];
}

function action(page, tree, branch) {
  if (!branch.may_resize) return null;
  const act = (text, open) => button(text, () => open(page, branch), { class: "small", "aria-label": `${text} ${branch.path}` });
  if (!branch.closed) return childrenOf(tree, parentOf(branch.path)).length > 1 && act("Change", resize);
  return !tree.branches.some((each) => each.path === parentOf(branch.path) && each.closed) && act("Reopen", reopen);
}

/** The arithmetic for each of `branches`. */
export function workingsCard(branches) {
  const rows = branches.filter((branch) => branch.use?.standing != null);
  const windows = rows[0]?.use.windows ?? [];
  const term = ({ weight, committed_gpu_hours: used, allocated_gpu_hours: allocated }, index) =>
    [index > 0 && "+ ", h("span.muted", `${fixed(weight, 3)} × `), `${hours(used)} ÷ ${hours(allocated)}`];
  const columns = [
    { title: "Budget", class: "wide", cell: (branch) => branch.path },
    ...windows.map((window, index) => ({ title: `Last ${duration(window.length)}`, class: "number", cell: ({ use }) => term(use.windows[index], index) })),
    { title: "Standing", class: "number", cell: ({ use }) => ["= ", h("b", standing(use.standing))] },
  ];
  return card(
    { title: "How standing is worked out", about: "The queue is sorted by it. Among budgets side by side, the lowest goes first." },
    h(
      "div.columns.workings",
      table(columns, rows, { key: (branch) => branch.path, otherwise: h("p", "A budget with no share has no standing, and runs only free jobs.") }),
      h(
        "p.muted",
        "Each term is a weight × GPU-hours used or promised ÷ GPU-hours allocated, so 1 is exactly on budget. ",
        "A minimum runtime counts from when it is granted. The further apart projects have drifted, the more the recent term weighs. ",
        "A new budget is credited a little ahead, and free jobs never count. Two projects are compared where their paths part.",
      ),
    ),
  );
}
