// Domains in summary, for a part of the cluster that is too large to draw node by node.

import { colourOf } from "../../lib/colours.js";
import { h } from "../../lib/dom.js";
import { counted, number, percent } from "../../lib/format.js";
import { badge } from "../../lib/parts.js";
import { isWithin } from "../../lib/paths.js";
import { areaLink, areaName, emphasis } from "./marks.js";
import { mark } from "./nodes.js";

const MOST_NAMED = 3;

export const heldIn = (area, budget) =>
  Object.entries(area.gpus_by_project).reduce((sum, [path, gpus]) => (isWithin(path, budget) ? sum + gpus : sum), 0);

export const ranked = (area) => Object.entries(area.gpus_by_project).sort((a, b) => b[1] - a[1]);

export const areas = (view) => h("div.areas", view.map.areas.map((area) => tile(view, area)));

function tile(view, area) {
  const projects = ranked(area), named = view.project ? [[view.project, heldIn(area, view.project)]] : projects.slice(0, MOST_NAMED);
  const line = (name, gpus) => h("li", { key: name }, h("span", name), h("b", number(gpus, 1)));
  const others = heldIn(area) - named.reduce((sum, [, gpus]) => sum + gpus, 0);
  return h(
    "a.area",
    { key: JSON.stringify(area.path), href: areaLink(view, area.path) },
    h("header", h("h3", areaName(view.map.levels, area.path)), area.gpus > 0 && h("span", `${percent(heldIn(area) / area.gpus)} in use`)),
    h("small", `${counted(area.nodes, "node")}, ${counted(area.gpus, "GPU")}`),
    bar(view, area, projects),
    h("ul", named.map(([name, gpus]) => line(name, gpus)), others > 0.01 && line("Other projects", others), line("Idle", area.idle_gpus)),
    h(
      "footer",
      area.nodes_out > 0 && badge(`${counted(area.nodes_out, "node")} out`, "bad"),
      area.nodes_reserved > 0 && h("span", mark("reserved"), `${number(area.nodes_reserved)} reserved`),
      area.nodes_planned > 0 && h("span", mark("planned"), `${number(area.nodes_planned)} for maintenance`),
    ),
  );
}

function bar(view, area, projects) {
  const part = (kind, gpus, style, title) => gpus > 0 && h("i.cell", { class: kind, title, style: { "flex-grow": gpus, ...style } });
  return h(
    "span.bar",
    { "aria-hidden": true },
    projects.map(([path, gpus]) => part(`held ${emphasis(view, path)}`, gpus, { "--colour": colourOf(path) }, `${path}: ${counted(gpus, "GPU")}`)),
    part("idle", area.idle_gpus),
    part("out", area.out_gpus),
  );
}
