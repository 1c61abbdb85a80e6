// Who holds which GPUs. A large cluster is shown by its domains, and a small one, or one domain, node by node.

import { get } from "../lib/api.js";
import { colourOf } from "../lib/colours.js";
import { h } from "../lib/dom.js";
import { counted, number, percent } from "../lib/format.js";
import { badge, card, empty, heading, notice, Pager, prose, stat, table } from "../lib/parts.js";
import { hideTip } from "../lib/tip.js";
import { areas, heldIn, ranked } from "./map/areas.js";
import { detail, span } from "./map/detail.js";
import { areaLink, areaName, condition, lettersOf } from "./map/marks.js";
import { cell, mark, racks } from "./map/nodes.js";

const PAGE = 128;

export default (page) => {
  const pager = new Pager(() => page.refresh(), PAGE);
  const load = async () => {
    const { within, node } = page.query;
    return { node, map: await get("/map", { within, node, cursor: pager.cursor, limit: PAGE, max_age: 2 }) };
  };
  const choose = async (node) => {
    const before = page.query.node;
    hideTip();
    await page.setQuery({ node });
    if (node) page.root.querySelector(".side")?.firstChild.scrollIntoView({ block: "nearest" });
    else [...page.root.querySelectorAll(".node")].find((each) => each.firstChild.textContent === before)?.focus();
  };
  page.live(load, ({ map, node }) => {
    const letters = lettersOf([...page.server.projects, ...Object.keys(map.area.gpus_by_project)]);
    return draw({ map, node, letters, project: page.query.project, choose, highlight: (project) => page.setQuery({ project }) }, pager);
  });
  page.root.addEventListener("keydown", (event) => event.key === "Escape" && page.query.node && choose(null), { signal: page.signal });
};

function draw(view, pager) {
  const { map } = view, { area } = map;
  const top = heading("Map", "Which projects hold which GPUs, and how the nodes are.", finder(view));
  if (!area.nodes) return [top, card({}, empty("No nodes yet", prose("Run `rota join` on a machine, and it appears here.")))];
  const hint = map.areas.length ? `Choose a ${map.levels[area.path.length]} to look inside it.` : "Choose a node for its jobs. The arrow keys move between nodes.";
  return [
    top,
    figures(area),
    map.windows.map((each) => notice("info", mark("planned"), ` Maintenance of ${counted(each.node_count, "node")} (${each.nodes.join(", ")}) ${span(each)}. `, each.reason)),
    h(
      "div.sheet",
      h(
        "div.stack",
        card(
          { title: trail(view), about: hint },
          map.areas.length ? areas(view) : racks(view),
          pager.controls({ count: map.areas.length || map.nodes.length, next: map.next, total: map.total }),
          legend(view),
        ),
        map.troubled.length > 0 && troubles(view),
      ),
      h("div.stack.side", view.node && detail(view), projects(view)),
    ),
  ];
}

function finder(view) {
  const onsubmit = (event) => (event.preventDefault(), view.choose(event.currentTarget.elements.node.value.trim()));
  return h("form", { role: "search", onsubmit }, h("input", { type: "search", name: "node", placeholder: "Find a node by name", "aria-label": "Find a node by name" }));
}

function figures(area) {
  const part = (gpus) => area.gpus > 0 && `${percent(gpus / area.gpus)} of ${counted(area.gpus, "GPU")}`;
  return h(
    "div.stats",
    stat("GPUs in use", number(heldIn(area), 1), part(heldIn(area))),
    stat("Idle GPUs", number(area.idle_gpus, 1), area.gpus > 0 && `${part(area.idle_gpus)}, held by no job`),
    stat("GPUs out of service", number(area.out_gpus, 1), `${number(area.nodes_out)} of ${counted(area.nodes, "node")} out`),
    stat("Reserved nodes", number(area.nodes_reserved), "set aside for particular jobs"),
  );
}

function trail(view) {
  const { levels, area } = view.map;
  const steps = Array.from({ length: area.path.length + 1 }, (_, depth) => area.path.slice(0, depth));
  const name = (path) => (path.length ? areaName(levels, path) : "Whole cluster");
  return steps.map((path) => (path.length < area.path.length ? [h("a", { href: areaLink(view, path) }, name(path)), h("span.muted", " / ")] : name(path)));
}

function projects(view) {
  const found = ranked(view.map.area);
  const button = ([path, gpus]) =>
    h(
      "button",
      { type: "button", key: path, "aria-pressed": path === view.project, onclick: () => view.highlight(path === view.project ? null : path) },
      h("i.cell.held", { style: { "--colour": colourOf(path) }, "aria-hidden": true }, view.letters.get(path)),
      h("span", path),
      h("b", number(gpus, 1)),
    );
  const clear = view.project && h("button.quiet", { type: "button", onclick: () => view.highlight(null) }, "Show all");
  return card(
    { title: "GPUs by project", about: found.length > 0 && "Choose one to highlight it.", actions: clear },
    found.length ? h("div.projects", found.map(button)) : empty("No GPU is in use here", prose("Try `rota run --gpus 1 -- nvidia-smi`.")),
  );
}

function legend(view) {
  const plain = { letters: new Map([["", "Ab"]]) }, held = { project: "", funded: true };
  const isDrawn = view.map.nodes.length > 0, hasMig = view.map.nodes.some((each) => each.node.mig.length);
  const entries = [
    isDrawn && [cell(plain, held), "funded job"],
    isDrawn && [cell(plain, { ...held, funded: false }), "free job"],
    isDrawn && [cell(plain, { ...held, stopping: true }), "stopping"],
    [cell(plain, null, "idle"), "idle: no job"],
    [cell(plain, null, "out"), "out of service"],
    hasMig && [h("span.mig", [1, 2, 3].map(() => cell(plain, null, "idle"))), "MIG slices"],
    hasMig && [cell(plain, null, "foreign"), "instance of no job"],
    isDrawn && [badge("down", "bad")],
    isDrawn && [badge("drained or in repair", "warn")],
    isDrawn && [badge("maintenance", "info")],
    [mark("reserved"), "reserved"],
    [mark("planned"), "maintenance planned"],
  ];
  return h("ul.legend", { "aria-label": "Legend" }, entries.filter(Boolean).map((entry) => h("li", entry)));
}

function troubles(view) {
  const { troubled, troubled_total: total } = view.map;
  const columns = [
    { title: "Node", cell: ({ node }) => h("button.quiet", { type: "button", onclick: () => view.choose(node.name) }, node.name) },
    { title: "Condition", cell: ({ node }) => badge(...(condition(node) ?? ["suspect", "warn"])) },
    { title: "Why", class: "wide", cell: ({ node }) => prose(node.causes.map((cause) => cause.text).join(" ")) },
  ];
  const about = total > troubled.length && prose(`The first ${troubled.length} of ${number(total)}. \`rota node\` lists them all.`);
  return card({ title: "Nodes out of service or in doubt", about }, table(columns, troubled, { key: (each) => each.node.name }));
}
