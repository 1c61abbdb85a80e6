// What all the charts share.

const INK = "#171c26", MUTED = "#5b6474", RULE = "#e6e9ef", GREY = "#6b7280", ACCENT = "#3465c4";
const MINUTE = 60, HOUR = 3600, DAY = 86400;
const UNITS = [["d", DAY], ["h", HOUR], ["m", MINUTE], ["s", 1]];
const TICK_STEPS = [
  ...[1, MINUTE].flatMap((unit) => [1, 2, 5, 10, 15, 30].map((count) => count * unit)),
  ...[1, 2, 3, 6, 12].map((count) => count * HOUR),
  ...[1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 5000].map((count) => count * DAY),
];

// Plotly reads tags in any label, so every name from a scenario goes through this first.
function asText(name) {
  return name.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

function shortened(name, length) {
  const letters = [...name];
  return letters.length > length ? `${letters.slice(0, length - 1).join("")}…` : name;
}

// The largest `most` units of a duration, such as "1h30m".
function formatDuration(seconds, most = 2) {
  let left = Math.round(seconds);
  const parts = [];
  for (const [unit, size] of UNITS) {
    const count = Math.floor(left / size);
    left -= count * size;
    if (count || parts.length) parts.push(count ? count + unit : "");
  }
  return parts.slice(0, most).join("") || "0s";
}

function formatMoment(seconds) {
  return formatDuration(seconds, UNITS.length);
}

function timeTicks(start, end, width) {
  const least = (end - start) / Math.max(2, width / 110);
  const step = TICK_STEPS.find((each) => each >= least) ?? least;
  const tickvals = [];
  for (let tick = Math.ceil(start / step) * step; tick <= end; tick += step) tickvals.push(tick);
  return { tickvals, ticktext: tickvals.map(formatMoment) };
}

function axis(options) {
  return { fixedrange: true, zeroline: false, gridcolor: RULE, linecolor: RULE, tickcolor: RULE, automargin: true, ...options };
}

function timeAxis(element, start, end, options) {
  const ticks = timeTicks(start, end, element.clientWidth);
  return axis({ range: [start, end], showgrid: false, showline: true, ticks: "outside", ...ticks, ...options });
}

// Plotly would put ticks between whole numbers on a short axis.
function countAxis(title, highest) {
  const ticks = highest < 8 ? { dtick: 1 } : {};
  return axis({ title: { text: title, standoff: 10 }, rangemode: "tozero", tickformat: ",d", ...ticks });
}

function plot(element, traces, layout, config) {
  const font = { family: getComputedStyle(document.body).fontFamily, size: 12, color: MUTED };
  const shared = {
    font,
    height: 300,
    margin: { l: 52, r: 16, t: 8, b: 30 },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    showlegend: false,
    hoverlabel: { bgcolor: INK, bordercolor: INK, align: "left", font: { ...font, color: "#fff" } },
  };
  return Plotly.newPlot(element, traces, { ...shared, ...layout }, { displayModeBar: false, responsive: true, ...config });
}
