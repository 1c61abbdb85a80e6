// What the map's parts share: a node's condition, a project's letters, and addresses.

import { link } from "../../lib/live.js";
import { isWithin } from "../../lib/paths.js";

// By the kind of a node's weightiest cause.
const CONDITIONS = {
  down: ["down", "bad"],
  needs_person: ["needs a person", "bad"],
  repairing: ["in repair", "warn"],
  checking: ["being checked", "info"],
  maintenance: ["maintenance", "info"],
  drain: ["drained", "warn"],
  unhealthy: ["unhealthy", "warn"],
  suspect: ["suspect", "warn"],
};

/** [text, tone], or null if it is plainly up. */
export function condition(node) {
  const kind = node.causes[0]?.kind;
  if (kind === "drain" && node.jobs.length) return ["draining", "warn"];
  if (kind in CONDITIONS) return CONDITIONS[kind];
  return node.state === "up" ? null : [node.state, node.state === "drain" ? "warn" : "bad"];
}

/** Two or three characters for each project, no two alike, so that colour need not tell them apart. */
export function lettersOf(projects) {
  const letters = new Map(), taken = new Set();
  for (const path of [...new Set(projects)].sort()) {
    const parts = path.split("/").map((part) => [...part]);
    const [first, ...rest] = parts.at(-1), initial = first.toUpperCase();
    const end = parts.length > 1 ? parts.at(-2).at(-1) : "";
    const wishes = /\d/.test(rest.at(-1) ?? "") ? [/\d/.test(end) && end + rest.at(-1), initial + rest.at(-1)] : [];
    let choice = [...wishes, ...rest.map((each) => initial + each), initial].find((each) => each && !taken.has(each));
    for (let count = 2; !choice; count++) if (!taken.has(initial + count)) choice = initial + count;
    taken.add(choice);
    letters.set(path, choice);
  }
  return letters;
}

/** As /map takes it. */
export const withinOf = (path) => path.map((label) => `${encodeURIComponent(label)}/`).join("");
export const areaName = (levels, path) => (path.at(-1) ? `${levels[path.length - 1]} ${path.at(-1)}` : `No ${levels[path.length - 1]}`);
export const areaLink = (view, path) => link("/map", { within: withinOf(path), project: view.project });

/** The class for something of a project's, or of nobody's. */
export const emphasis = (view, project) => (view.project && !(project && isWithin(project, view.project)) ? "dim" : "");
