// All about the chosen node.

import { now } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { bytes, counted, moment, relative } from "../../lib/format.js";
import { link } from "../../lib/live.js";
import { badge, card, empty, facts, notice, project, prose } from "../../lib/parts.js";
import { areaLink, areaName, condition } from "./marks.js";
import { gpuCells } from "./nodes.js";

export function detail(view) {
  const { chosen, levels, job_names: names, windows } = view.map;
  const close = h("button.quiet", { type: "button", onclick: () => view.choose(null) }, "Close");
  if (!chosen) return card({ title: "Node", actions: close }, empty("No such node", `No node is named ${view.node}.`));
  const { node, holdings, reservations, path } = chosen, state = condition(node);
  const job = (id) => h("a", { href: link(`/jobs/${id}`) }, `Job ${id}${id in names ? `: ${names[id]}` : ""}`);
  const since = (cause) => cause.facts.since && h("small", ` Since ${moment(cause.facts.since)}.`);
  return card(
    { title: node.name, actions: [badge(...(state ?? ["up", "good"])), close], class: "detail" },
    h(
      "div.stack",
      node.causes.map((cause) => notice(state?.[1] ?? "warn", prose(cause.text), since(cause))),
      node.empty_by && h("p", `Its jobs will have left by ${moment(node.empty_by)}.`),
      windows.filter((each) => node.windows.includes(each.id)).map((each) => notice("info", `Maintenance ${span(each)}. `, each.reason)),
      node.mig.flatMap(strangers).map((text) => notice("warn", text)),
      h("div.roomy", gpuCells(view, chosen)),
      holdings.length + reservations.length === 0 && h("p.muted", "Nothing runs here, and nothing is reserved."),
      h(
        "ul.jobs",
        holdings.map((each) => h("li", { key: each.job }, job(each.job), project(each.project), h("small", `${each.user} · ${held(each)} · ${terms(each)}`))),
        reservations.map((each) => h("li", { key: `r${each.job}` }, job(each.job), project(each.project), h("small", `Reserved: it starts by ${moment(each.start_by)}`))),
      ),
      facts([
        path.length > 0 && ["In", h("a", { href: areaLink(view, path) }, areaName(levels, path))],
        ["GPUs", [node.gpus, node.gpu_type && ` × ${node.gpu_type}`, node.mig.length > 0 && `, ${node.mig.length} in MIG mode`]],
        node.cpus > 0 && ["CPUs", node.cpus],
        node.memory > 0 && ["Memory", bytes(node.memory)],
      ]),
    ),
  );
}

export const span = (window) => `from ${moment(window.start)} until ${moment(window.until)}`;

function held({ gpus, size, spare }) {
  if (spare) return "kept as a spare";
  if (size) return `${counted(size, "slice")} of GPU ${gpus[0]}`;
  if (gpus.length > 2 && gpus.at(-1) - gpus[0] === gpus.length - 1) return `GPUs ${gpus[0]}–${gpus.at(-1)}`;
  return gpus.length ? `GPU${gpus.length > 1 ? "s" : ""} ${gpus.join(", ")}` : "no GPU";
}

function terms(holding) {
  if (holding.stopping) return "stopping";
  if (!holding.funded) return "free job";
  return holding.protected_until > now() ? `protection ends ${relative(holding.protected_until)}` : "past its protection";
}

function strangers({ gpu, instances, problem }) {
  const why = { foreign: "Rota did not make it, and leaves it alone", set_aside: "its job has ended, but it cannot be removed yet" };
  const found = instances.filter((each) => each.holder in why).map((each) => `GPU ${gpu} has an instance of ${counted(each.size, "slice")}: ${why[each.holder]}.`);
  return problem ? [`GPU ${gpu}: ${problem}`, ...found] : found;
}
