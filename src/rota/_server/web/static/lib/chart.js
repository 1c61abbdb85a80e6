// A chart over time. Its shapes stretch in an SVG and its words are HTML, so it fits any width without being measured.

import { h, svg } from "./dom.js";
import { DAY, HOUR, MINUTE, clock, day, moment, number } from "./format.js";
import { swatch } from "./parts.js";
import { hideTip, showTip } from "./tip.js";

const TICK_STEPS = [[1, 5, 15, 30], [1, 2, 5, 10, 15, 30], [1, 2, 3, 6, 12], [1, 2, 7, 14, 30, 91]].flatMap((counts, unit) =>
  counts.map((count) => count * [1, MINUTE, HOUR, DAY][unit]),
);
const LABEL_WIDTH = 10, LABEL_HEIGHT = 7; // the room that a band needs for its name, in percent of the plot

/**
 * times    the start of each step, rising, in seconds since 1970; `end` closes the last
 * series   [{ name, values, colour, kind }]; a null value is a gap. Kinds: line, dashed, area, and stack (areas piled up)
 * label    says what it shows, to a screen reader
 * format   for values; `max` is the least height of the axis; `height` is CSS; `bare` leaves out axes and legend
 */
export function timeChart({ times, end, series, label, format = number, max = 0, height, bare, legend = !bare }) {
  if (!times.length) return h("p.muted", "Nothing has been recorded yet.");
  const edges = [...times, end ?? times.at(-1) + (times.at(-1) - times.at(-2) || 1)];
  const layers = pile(series, times.length);
  const levels = axisLevels(layers.reduce((most, layer) => Math.max(most, ...layer.tops.map((top) => top ?? 0)), max));
  const x = (time) => (100 * (time - edges[0])) / (edges.at(-1) - edges[0] || 1);
  const y = (value) => 100 - (100 * value) / levels.at(-1);
  const shapes = layers.map((layer) => drawLayer(layer, edges.map(x), y));
  const plot = h(
    "div.plot",
    { role: "img", "aria-label": label, tabindex: 0, ...reading(edges, x, series, format) },
    !bare && levels.map((level) => h("div.level", { style: { top: `${y(level)}%` } }, h("span", format(level)))),
    svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" }, shapes),
    !bare && timeTicks(edges[0], edges.at(-1)).map(([time, text]) => h("span.tick", { style: { left: `${x(time)}%` } }, text)),
    !bare && layers.filter((layer) => layer.kind === "stack").map((layer) => bandLabel(layer, edges.map(x), y)),
    h("div.cursor", { keep: true }),
  );
  const keys = series.map((each) => h("li", swatch(each.colour, each.kind ?? "line"), each.name));
  return h("figure.chart", { class: bare && "bare", style: height && { "--height": height } }, plot, legend && h("ul.legend", keys));
}

function pile(series, length) {
  const floor = Array(length).fill(0);
  return series.map((each) => {
    if (each.kind !== "stack") return { ...each, tops: each.values, bottoms: floor.map(() => 0) };
    const bottoms = [...floor];
    return { ...each, bottoms, tops: each.values.map((value, index) => (floor[index] += value ?? 0)) };
  });
}

/** A value holds for its whole step, so the shape is a staircase. */
function drawLayer({ tops, bottoms, colour, kind = "line" }, xs, y) {
  const stretches = [[]];
  tops.forEach((top, index) => (top == null ? stretches.push([]) : stretches.at(-1).push(index)));
  const points = (indexes, values) => indexes.flatMap((at) => [xs[at], xs[at + 1]].map((x) => `${x.toFixed(2)},${y(values[at]).toFixed(2)}`));
  const path = (outline) => stretches.filter((each) => each.length).map((each) => `M${outline(each).join("L")}`).join("");
  return svg(
    "g",
    { class: kind, style: { "--colour": colour } },
    ["area", "stack"].includes(kind) && svg("path.fill", { d: path((each) => [...points(each, tops), ...points(each, bottoms).reverse()]) }),
    svg("path.edge", { d: path((each) => points(each, tops)) }),
  );
}

/** Its name where the band is thickest, so that it need not be told by colour. */
function bandLabel({ name, tops, bottoms }, xs, y) {
  let best = { room: LABEL_HEIGHT };
  for (let first = 0; xs[first] + LABEL_WIDTH <= 100; first++) {
    const last = xs.findIndex((x) => x >= xs[first] + LABEL_WIDTH);
    const top = y(Math.min(...tops.slice(first, last))), bottom = y(Math.max(...bottoms.slice(first, last)));
    if (bottom - top >= best.room) best = { room: bottom - top, left: `${(xs[first] + xs[last]) / 2}%`, top: `${(top + bottom) / 2}%` };
  }
  return best.left && h("div.band", { style: { left: best.left, top: best.top } }, name);
}

function axisLevels(most) {
  if (most <= 0) return [0, 1];
  const power = 10 ** Math.floor(Math.log10(most / 5));
  const step = [1, 2, 2.5, 5, 10].map((each) => each * power).find((each) => most / each < 4.6) ?? 20 * power;
  return Array.from({ length: Math.ceil(most / step - 1e-6) + 1 }, (_, index) => index * step);
}

/** [time, text] for a few round moments of local time. */
export function timeTicks(from, to) {
  const step = TICK_STEPS.find((each) => (to - from) / each <= 7) ?? 365 * DAY;
  const offset = -new Date(from * 1000).getTimezoneOffset() * MINUTE;
  const ticks = [];
  for (let time = Math.ceil((from + offset) / step) * step - offset; time <= to; time += step) {
    const isDate = step >= DAY || (time + offset) % DAY === 0;
    ticks.push([time, isDate ? day(time + HOUR) : clock(time, step < MINUTE)]); // an hour on, in case the clocks went back
  }
  return ticks;
}

const readAt = new WeakMap();

/** Handlers that show one step's values, under the pointer or by the arrow keys. */
function reading(edges, x, series, format) {
  const last = edges.length - 2;
  const show = (plot, wanted, top) => {
    const index = Math.max(0, Math.min(last, wanted)), box = plot.getBoundingClientRect();
    const middle = x((edges[index] + edges[index + 1]) / 2), fine = edges[index + 1] - edges[index] < MINUTE;
    readAt.set(plot, index);
    plot.querySelector(".cursor").style.left = `${middle}%`;
    const line = ({ name, values, colour, kind = "line" }) =>
      h("div.row", swatch(colour, kind), h("span", name), h("b", values[index] == null ? "unknown" : format(values[index])));
    const period = h("b", `${moment(edges[index], fine)} – ${moment(edges[index + 1], fine)}`);
    showTip(box.left + (box.width * middle) / 100, top ?? box.top, period, series.map(line));
  };
  return {
    onpointermove({ currentTarget: plot, clientX, clientY }) {
      const box = plot.getBoundingClientRect();
      show(plot, edges.findLastIndex((edge) => x(edge) <= (100 * (clientX - box.left)) / box.width), clientY);
    },
    onkeydown(event) {
      const move = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity }[event.key];
      if (!move) return;
      event.preventDefault();
      show(event.currentTarget, (readAt.get(event.currentTarget) ?? last) + move);
    },
    onfocus: (event) => show(event.currentTarget, readAt.get(event.currentTarget) ?? last),
    onpointerleave: hideTip,
    onblur: hideTip,
  };
}
