// What a job asked for.

import { h } from "../../lib/dom.js";
import { bytes, counted, duration, moment } from "../../lib/format.js";
import { link } from "../../lib/live.js";
import { card, facts } from "../../lib/parts.js";

/** So that it can be pasted into a shell. */
const quoted = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'"'"'`)}'`);
const spaced = (items) => items.length > 0 && items.map((item) => [item, " "]);
const arrayFacts = ({ id, index, size, limit }) => `index ${index} of array ${id}: ${counted(size, "task")}${limit ? `, ${limit} at once` : ""}`;

export function detailsCard(job) {
  const command = (role) => h("div", role.name && h("small", `${role.name}, on ${counted(role.nodes, "node")}`), h("pre.command", role.command.map(quoted).join(" ")));
  const hidden = h("p.muted", `Its command and folder are shown only to ${job.user}, managers of ${job.project} and operators.`);
  const jobs = (ids) => spaced(ids.map((id) => h("a", { href: `#/jobs/${id}` }, `job ${id}`)));
  const labels = Object.entries(job.labels).map((pair) => h("a", { href: link("/queue", { label: pair.join("=") }) }, h("code", pair.join("="))));
  const pairs = [
    ["Submitted", moment(job.submitted_at, true)],
    ["Array", job.array && arrayFacts(job.array)],
    ["Folder", job.folder],
    ["Commit", job.code?.commit && h("code", job.code.commit.slice(0, 12))],
    ["Minimum runtime", job.min_runtime ? duration(job.min_runtime) : "none: it is free"],
    ["Time limit", job.time_limit && duration(job.time_limit)],
    ["Priority", String(job.priority)],
    ["If preempted", `${job.signal}, ${duration(job.sigterm_after ?? job.grace)} to exit, and then it ${job.resumable ? "is queued again" : "ends"}`],
    ["On each node", [job.cpus && counted(job.cpus, "CPU"), job.memory && bytes(job.memory)].filter(Boolean).join(", ")],
    ["Placement", job.placement],
    ["Retries", job.retries && `${job.retries_used} of ${job.retries} used`],
    ["After success of", jobs(job.after)],
    ["After the end of", jobs(job.after_any)],
    ["Dependency", job.dependency && h("code", job.dependency)],
    ["Labels", spaced(labels)],
    ["Secrets", job.secrets.join(", ")],
  ];
  return card({ title: "Details", class: "details" }, job.redacted ? hidden : job.roles.map(command), facts(pairs.filter(([, value]) => value)));
}
