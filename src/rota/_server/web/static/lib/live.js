// What a page's module is given, and how it stays up to date.

import { ApiError, now, queryString } from "./api.js";
import { h, update } from "./dom.js";
import { clock } from "./format.js";
import { empty } from "./parts.js";
import { isWithin } from "./paths.js";

const RETRY = 2; // seconds

/** An address within the dashboard: link("/queue", { project }). */
export const link = (path, query) => `#${path.split("/").map(encodeURIComponent).join("/")}${queryString(query)}`;

export class Page {
  #left = new AbortController();
  #refreshers = [];

  constructor({ root, path, params, query, me, server }) {
    this.root = root; // the element to fill
    this.path = path;
    this.params = params; // named in routes.js
    this.query = query; // a plain object
    this.me = me; // the user of /whoami
    this.server = server; // the answer of /server
    this.signal = this.#left.signal; // aborted when the page is left
  }

  set title(text) {
    if (!this.signal.aborted) document.title = `${text} · ${this.server?.cluster ?? "Rota"}`;
  }

  /** Whether the user is an operator, or manages this budget or one above it. The server checks too. */
  oversees(path) {
    return this.me.operator || this.me.manages.some((budget) => isWithin(path, budget));
  }

  /** Change some of the address's query, without leaving the page, and load again. */
  setQuery(changes) {
    this.query = Object.fromEntries(Object.entries({ ...this.query, ...changes }).filter(([, value]) => value));
    history.replaceState(null, "", link(this.path, this.query));
    return this.refresh();
  }

  /** Load everything again now, as after a change. */
  refresh() {
    return Promise.all(this.#refreshers.map((refresh) => refresh()));
  }

  /**
   * Keep `into` showing render(await load()), every `seconds` while the tab can be seen.
   * Returns { refresh, redraw }; `redraw` renders the last data again.
   */
  live(load, render, { seconds = 3, into = this.root } = {}) {
    let latest = 0, last = null;
    const redraw = () => last && update(into, render(last.data));
    const refresh = async () => {
      const turn = ++latest;
      const isStale = () => turn !== latest || this.signal.aborted;
      const began = performance.now();
      let pause = seconds;
      try {
        const data = await load();
        if (isStale()) return;
        noteContact(true);
        last = { data };
        redraw();
      } catch (error) {
        if (isStale()) return;
        if (!(error instanceof ApiError)) reportError(error);
        const mayPass = error.isPassing || (last && error.status >= 500); // so what is shown, and typed, stays
        noteContact(!mayPass, error.isAway ? "The server does not answer." : error.message);
        if (mayPass) pause = Math.min(seconds, RETRY);
        else update(into, failure(error));
      }
      // A server that is slow to answer is asked less often.
      this.pause(Math.max(pause, Math.min(30, (performance.now() - began) / 250))).then(() => isStale() || refresh());
    };
    if (!into.hasChildNodes()) update(into, h("p.loading", "Loading…"));
    this.#refreshers.push(refresh);
    refresh();
    return { refresh, redraw };
  }

  /** Wait this long, and then until the tab can be seen. */
  async pause(seconds) {
    await new Promise((resolve) => setTimeout(resolve, seconds * 1000));
    while (document.hidden) await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
  }

  leave() {
    this.#left.abort();
  }
}

export function failure(error) {
  const title = { 403: "You may not see this", 404: "Not found" }[error.status] ?? "This could not be shown";
  return empty(title, error.message);
}

let lastContact = null;

function noteContact(answered, trouble) {
  if (answered) lastContact = now();
  document.body.classList.toggle("away", !answered);
  const age = lastContact ? ` What you see is from ${clock(lastContact)}.` : "";
  update(document.getElementById("away"), !answered && `${trouble}${age} Trying again…`);
}
