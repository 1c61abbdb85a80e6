// Follows one rank's output. Only the end of a long log is read, and a flood is skipped rather than waded through.

import { get, request } from "../../lib/api.js";
import { toast } from "../../lib/dialog.js";
import { h, saveFile, update } from "../../lib/dom.js";
import { bytes } from "../../lib/format.js";
import { badge, card, empty, select } from "../../lib/parts.js";
import { Screen } from "./screen.js";

const FULL_READ = 1 << 20; // the most that the server sends at once
const FIRST_SPAN = 1 << 17, LARGEST_SPAN = 1 << 21; // bytes from the end
const BYTES_PER_LINE = 40; // sets how many lines are kept of a span
const LARGEST_DOWNLOAD = 1 << 28;
const WAIT = 10; // seconds

export class Output {
  #lines = h("div.lines", { keep: true });
  #earlier = h("div.earlier", { keep: true });
  #status = h("span.status", { keep: true });
  #window = h("div.log", { keep: true, tabindex: 0, role: "log", "aria-live": "off", "aria-label": "Log" }, this.#earlier, this.#lines);
  #reading = null; // { job, attempt, rank, span, stop }

  constructor(page) {
    this.page = page;
  }

  card(job) {
    const { page } = this;
    if (job.user !== page.me.name && !page.me.operator) {
      return card("Output", empty("This output is private", `Only ${job.user} and operators may read it.`));
    }
    const chosen = job.attempts[page.query.attempt - 1];
    const { number: attempt, ranks } = chosen ?? job.attempts.at(-1);
    const rank = Object.hasOwn(ranks, Number(page.query.rank)) ? Number(page.query.rank) : 0;
    if (attempt !== this.#reading?.attempt || rank !== this.#reading.rank) this.#start({ job: job.id, attempt, rank, span: FIRST_SPAN });
    const attempts = [["", "Latest attempt"], ...job.attempts.map(({ number }) => [String(number), `Attempt ${number}`])];
    const rankOption = ({ node, role }, index) => [String(index), `Rank ${index}${role && `, ${role}`}${node ? ` on ${node}` : ""}`];
    const actions = [
      this.#status,
      job.attempts.length > 1 && select(attempts, chosen ? String(attempt) : "", (value) => page.setQuery({ attempt: value }), { "aria-label": "Attempt", key: "attempt" }),
      ranks.length > 1 && select(ranks.map(rankOption), String(rank), (value) => page.setQuery({ rank: value }), { "aria-label": "Rank", key: "rank" }),
      h("button", { key: "end", onclick: () => this.#toEnd() }, "Go to the end"),
      h("button", { key: "save", onclick: () => this.#download().catch((error) => toast(error.message)) }, "Download"),
    ];
    return card({ title: "Output", actions }, this.#window);
  }

  #start(reading) {
    this.#reading?.stop.abort();
    this.#reading = { ...reading, stop: new AbortController() };
    this.#lines.replaceChildren();
    update(this.#earlier);
    this.#follow(this.#reading, AbortSignal.any([this.#reading.stop.signal, this.page.signal]));
  }

  async #follow(reading, signal) {
    let screen = null, offset = 0, start = 0, isBehind = true, wait = 0;
    while (!signal.aborted) {
      try {
        const near = isBehind ? (await sizeOf(reading, signal)) - reading.span : 0;
        const jumps = !screen || near > offset + FULL_READ, from = jumps ? Math.max(0, near) : offset;
        const { chunk, isComplete } = await read(reading, from, wait, signal);
        if (signal.aborted) return;
        const isAtEnd = this.#window.scrollHeight - this.#window.scrollTop - this.#window.clientHeight < 30;
        if (jumps) [screen, start] = [new Screen(this.#lines, Math.ceil(reading.span / BYTES_PER_LINE)), from];
        screen.write(jumps && from ? chunk.subarray(chunk.indexOf(10) + 1) : chunk); // from a line's start
        [offset, isBehind, wait] = [from + chunk.length, chunk.length === FULL_READ, WAIT];
        this.#offerEarlier(reading, start > 0 || screen.lostLines);
        if (isAtEnd || jumps) this.#toEnd();
        const isOver = isComplete && !chunk.length;
        update(this.#status, h("small", offset ? bytes(offset) : "Nothing printed"), isOver ? badge("complete") : badge("live", "good"));
        if (isOver) return;
        await this.page.pause(isBehind || isComplete ? 0 : 0.2);
      } catch (error) {
        if (signal.aborted) return;
        update(this.#status, h("small", error.message));
        if (error.status && !error.isPassing) return;
        await this.page.pause(2);
      }
    }
  }

  #offerEarlier(reading, isCut) {
    const more = h("button", { onclick: () => this.#start({ ...reading, span: 4 * reading.span }) }, "Show more");
    const rest = ["For all of it, download it or run ", h("code", `rota logs ${reading.job}`)];
    update(this.#earlier, isCut && ["Earlier output is not shown. ", reading.span < LARGEST_SPAN ? more : rest]);
  }

  #toEnd() {
    this.#window.scrollTop = this.#window.scrollHeight;
  }

  async #download() {
    const reading = this.#reading, { job, attempt, rank } = reading, { signal } = this.page;
    const size = await sizeOf(reading, signal), chunks = [];
    if (size > LARGEST_DOWNLOAD) return toast(`At ${bytes(size)}, this is too large for a browser. Run: rota logs ${job} --attempt ${attempt} --rank ${rank}`);
    for (let offset = 0; offset < size; offset += FULL_READ) chunks.push((await read(reading, offset, 0, signal)).chunk);
    saveFile(`job-${job}-attempt-${attempt}-rank-${rank}.log`, new Blob(chunks, { type: "application/octet-stream" }));
  }
}

const pathOf = ({ job, attempt }) => `/jobs/${job}/attempts/${attempt}/log`;
const sizeOf = async (reading, signal) => (await get(`${pathOf(reading)}/size`, { rank: reading.rank }, { signal })).bytes;

async function read(reading, offset, wait, signal) {
  const response = await request("GET", pathOf(reading), { query: { rank: reading.rank, offset, wait }, signal });
  return { chunk: new Uint8Array(await response.arrayBuffer()), isComplete: response.headers.get("Rota-Log-Complete") === "true" };
}
