// How a job is shown wherever it is listed.

import { now } from "./api.js";
import { h } from "./dom.js";
import { MINUTE, bytes, counted, moment, number, relative } from "./format.js";
import { badge } from "./parts.js";

export const isWaiting = (job) => ["queued", "held"].includes(job.state);
export const isRunning = (job) => ["running", "stopping"].includes(job.state);
/** For a job that holds GPUs and does not use them. The pages keep the word "idle" for GPUs that no job holds. */
export const unusedWarning = (job) => job.warnings.find((warning) => warning.kind === "idle_gpus");

export function jobLink(job) {
  const unused = unusedWarning(job);
  return h(
    "span.job-link",
    h("a", { href: `#/jobs/${job.id}`, title: job.name }, h("span.name", job.name), " ", h("small", `#${job.id}`)),
    unused && h("span", { title: unused.text }, badge("not using GPUs", "warn")),
  );
}

/** "8 GPUs", "2 slices" */
export function size(job) {
  const slices = job.held_slices ?? job.slices;
  if (slices) return counted(slices, "slice");
  if (job.gpu_memory) return `${bytes(job.gpu_memory)} of a GPU`;
  if (Object.keys(job.slice_times).length) return "part of a GPU";
  return job.gpus ? counted(job.gpus, "GPU") : "no GPU";
}

/** Rounded up, so that it is never earlier than what was promised. */
export const promisedBy = (time) => `promised by ${moment(Math.ceil(time / MINUTE) * MINUTE)}`;

/** For a job of /queue, with that page's forecast. */
export function expectedStart(job, forecast) {
  const soon = (time) => (time < now() + 2 ? "any moment" : relative(time));
  const promise = job.start_by != null && promisedBy(job.start_by);
  const estimate = job.expected_start ?? job.start_by;
  if (estimate != null) return [h("span", { title: moment(estimate, true) }, soon(Math.min(estimate, job.start_by ?? Infinity))), h("small.below", promise || "estimate")];
  const wasSeen = forecast && job.state === "queued" && job.since <= forecast.made_at && forecast.looked_until > now();
  return h("span.muted", wasSeen ? `after ${moment(forecast.looked_until)}` : "not known yet");
}

export const position = (job) => (job.position == null ? "" : number(job.position));
