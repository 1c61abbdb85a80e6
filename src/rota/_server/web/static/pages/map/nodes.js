// Nodes in their racks: a row for each node, and a cell for each GPU or MIG instance.

import { colourOf } from "../../lib/colours.js";
import { h } from "../../lib/dom.js";
import { number } from "../../lib/format.js";
import { badge } from "../../lib/parts.js";
import { tip } from "../../lib/tip.js";
import { areaLink, areaName, condition, emphasis, withinOf } from "./marks.js";

const ROOMY_UP_TO = 16; // nodes

export function racks(view) {
  const { levels, nodes, area } = view.map;
  const groups = Map.groupBy(nodes, (each) => withinOf(each.path));
  const current = nodes.find((each) => each.node.name === view.node) ?? nodes[0];
  const rack = ([key, own]) => {
    const { path } = own[0], name = path.length > 0 && areaName(levels, path);
    const above = path.slice(area.path.length, -1).filter(Boolean).join(" / ");
    const title = path.length > area.path.length && h("h3", h("a", { href: areaLink(view, path) }, name), above && h("small", above));
    return h("section.rack", { key, class: groups.size === 1 && "alone" }, title, h("div.rows", own.map((each) => row(view, each, each === current))));
  };
  return h("div.racks", { class: nodes.length <= ROOMY_UP_TO && "roomy", onkeydown: moveFocus }, [...groups].map(rack));
}

/** Only one node is in the order of tabbing, as there may be a hundred. The arrow keys reach the others. */
function row(view, drawn, isTabStop) {
  const { node } = drawn, state = condition(node), lines = describe(drawn);
  const { onfocus, ...tipped } = tip(() => [h("b", node.name), lines.map((line) => h("div", line))]);
  return h(
    "button.node",
    {
      type: "button",
      key: node.name,
      tabindex: isTabStop ? 0 : -1,
      "aria-pressed": node.name === view.node,
      "aria-label": `${node.name}: ${lines.join(" ")}`,
      onclick: () => view.choose(node.name),
      onfocus: (event) => event.currentTarget.matches(":focus-visible") && onfocus(event),
      ...tipped,
    },
    h("span.name", node.name),
    gpuCells(view, drawn),
    h("span.flags", state && badge(...state), isSetAside(drawn) && mark("reserved"), node.windows.length > 0 && mark("planned")),
  );
}

const isSetAside = (drawn) => drawn.reservations.length > 0 || drawn.holdings.some((each) => each.spare);
export const mark = (kind) => h("i.mark", { class: kind, "aria-hidden": true }, kind === "reserved" ? "R" : "M");

function describe({ node, holdings, reservations }) {
  const holds = (each) => (each.spare ? "a spare node" : each.size ? `${each.size} of a GPU's slices` : `${each.gpus.length} of ${node.gpus} GPUs`);
  const lines = [
    ...node.causes.map((cause) => cause.text),
    ...holdings.map((each) => `Job ${each.job} of ${each.project}: ${holds(each)}.`),
    ...reservations.map((each) => `Reserved for job ${each.job} of ${each.project}.`),
    node.windows.length > 0 && "Maintenance is planned.",
    node.state === "up" && node.idle_gpus > 0 && `${number(node.idle_gpus)} of ${node.gpus} GPUs idle.`,
  ].filter(Boolean);
  return lines.length ? lines : [node.state === "up" ? "No job is here." : node.state];
}

export function gpuCells(view, { node, holdings }) {
  if (!node.gpus) return h("span.gpus.none", holdings.length ? `No GPUs; ${number(holdings.length)} running` : "No GPUs");
  const unheld = node.state === "up" ? "idle" : "out";
  const gpu = (index) => {
    const card = node.mig.find((each) => each.gpu === index), own = holdings.filter((each) => each.gpus.includes(index));
    return card ? h("span.mig", slices(view, card, own, card.problem ? "out" : unheld)) : cell(view, own[0], unheld);
  };
  return h("span.gpus", { "aria-hidden": true }, Array.from({ length: node.gpus }, (_, index) => gpu(index)));
}

function slices(view, card, holdings, unheld) {
  const cells = [], strangers = card.instances.filter((each) => each.holder !== "job");
  for (let at = 0; at < card.slices; ) {
    const holding = holdings.find((each) => each.slices.includes(at)), stranger = strangers.find((each) => each.slices.includes(at));
    const width = (holding ?? stranger)?.slices.filter((slice) => slice >= at && slice < card.slices).length ?? 1;
    cells.push(cell(view, holding, stranger ? "foreign" : unheld, width));
    at += width;
  }
  return cells;
}

export function cell(view, holding, otherwise, width = 1) {
  const classes = holding ? ["held", !holding.funded && "free", holding.stopping && "stopping"] : [otherwise];
  const style = { "flex-grow": width, ...(holding && { "--colour": colourOf(holding.project) }) };
  const text = holding ? view.letters.get(holding.project) : otherwise === "foreign" && "?";
  return h("i.cell", { class: [...classes, emphasis(view, holding?.project)].filter(Boolean).join(" "), style }, text);
}

/** To the nearest node in the arrow's direction. */
function moveFocus(event) {
  const way = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
  if (!way || event.altKey || !event.target.matches(".node")) return;
  event.preventDefault();
  const from = event.target.getBoundingClientRect();
  const distance = (other) => {
    const box = other.getBoundingClientRect(), x = box.x - from.x, y = box.y - from.y;
    const ahead = x * way[0] + y * way[1];
    return ahead > 1 ? ahead + 10 * Math.abs(x * way[1] + y * way[0]) : Infinity;
  };
  const ranked = [...event.currentTarget.querySelectorAll(".node")].map((each) => [distance(each), each]).sort(([a], [b]) => a - b);
  if (ranked[0][0] < Infinity) ranked[0][1].focus();
}
