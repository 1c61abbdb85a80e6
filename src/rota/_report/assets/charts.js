// Occupancy, waits and preemptions. The page has no element for a chart with nothing to show.

function intervalNames(edges) {
  return edges.slice(1).map((end, index) => `<b>${formatMoment(edges[index])} to ${formatMoment(end)}</b>`);
}

function drawOccupancy({ occupancy, legend }) {
  const element = document.getElementById("occupancy");
  if (!element) return;
  const { edges, capacity, funded, free } = occupancy;
  const layers = [
    ...legend.map(({ name, colour }, index) => ({ name, values: funded[index], style: { fillcolor: colour } })),
    { name: "free jobs", values: free, style: { fillpattern: { shape: ".", size: 4, solidity: 0.3, fgcolor: GREY, bgcolor: "#e1e3e6" } } },
  ].filter(({ values }) => values.length);
  const steps = (values) => ({ x: edges, y: [...values, values.at(-1)], mode: "lines", hoverinfo: "skip" });
  const gpus = (value) => value.toLocaleString("en", { maximumFractionDigits: 1 });
  const hovertext = intervalNames(edges).map((interval, step) => [
    interval,
    `in service: ${gpus(capacity[step])}`,
    ...layers.filter(({ values }) => values[step]).reverse().map(({ name, values }) => `${asText(shortened(name, 40))}: ${gpus(values[step])}`),
  ].join("<br>"));
  const traces = [
    ...layers.map(({ values, style }) => ({ ...steps(values), ...style, stackgroup: "held", line: { width: 0, shape: "hv" } })),
    { ...steps(capacity), line: { color: INK, width: 1.5, shape: "hv" } },
    {
      x: capacity.map((_, step) => (edges[step] + edges[step + 1]) / 2), y: capacity.map((value) => value / 2),
      mode: "none", hovertext, hoverinfo: "text",
    },
  ];
  const highest = Math.max(...capacity);
  return plot(element, traces, {
    height: 340,
    hovermode: "x",
    hoverdistance: -1,
    xaxis: timeAxis(element, edges[0], edges.at(-1)),
    yaxis: { ...countAxis("GPUs", highest), range: [0, highest * 1.04] },
  });
}

const WAIT_TICKS = [0, 10, MINUTE, 10 * MINUTE, HOUR, 8 * HOUR, 2 * DAY, 10 * DAY, 100 * DAY];
const WAIT_MARKS = [
  { rank: "p50", name: "median", marker: { symbol: "circle", size: 11, color: "#fff", line: { color: ACCENT, width: 2 } } },
  { rank: "p90", name: "p90", marker: { symbol: "diamond", size: 9, color: ACCENT } },
  { rank: "max", name: "longest", marker: { symbol: "line-ns", size: 11, line: { color: INK, width: 2 } } },
];

function drawWaits({ waits }) {
  const scaled = (seconds) => (seconds === null ? null : Math.log10(1 + seconds)); // so that no wait has a place
  const longest = Math.max(MINUTE, ...waits.flatMap(({ first, resume }) => [first.max, resume.max]));
  const rows = waits.map((_, row) => row);
  return ["first", "resume"].map((kind) => {
    const element = document.getElementById(`waits-${kind}`);
    if (!element) return;
    const hovertext = waits.map(({ size, [kind]: each }) => [
      `<b>${size}: ${each.count.toLocaleString("en")} ${each.count === 1 ? "wait" : "waits"}</b>`,
      ...WAIT_MARKS.map(({ rank, name }) => `${name} ${formatDuration(each[rank])}`),
    ].join("<br>"));
    const span = (from, to, width, color) => ({
      x: waits.flatMap((each) => [scaled(each[kind][from]), scaled(each[kind][to]), null]),
      y: rows.flatMap((row) => [row, row, null]),
      mode: "lines", line: { width, color }, hoverinfo: "skip", showlegend: false,
    });
    const marks = WAIT_MARKS.map(({ rank, name, marker }) => ({
      x: waits.map((each) => scaled(each[kind][rank])), y: rows, name, marker, mode: "markers", hovertext, hoverinfo: "text",
    }));
    return plot(element, [span("p90", "max", 1.5, "#aab2c0"), span("p50", "p90", 6, "#b5c8ee"), ...marks], {
      height: 76 + 28 * waits.length,
      margin: { l: 52, r: 16, t: 28, b: 30 },
      showlegend: true,
      legend: { orientation: "h", x: 1, xanchor: "right", y: 1, yanchor: "bottom", itemclick: false, itemdoubleclick: false },
      xaxis: axis({
        range: [-0.03, 1.03].map((part) => part * scaled(longest)),
        tickvals: WAIT_TICKS.map(scaled), ticktext: WAIT_TICKS.map((tick) => formatDuration(tick)),
      }),
      yaxis: axis({ range: [waits.length - 0.5, -0.5], showgrid: false, tickvals: rows, ticktext: waits.map(({ size }) => size) }),
    });
  });
}

function drawPreemptions({ preemptions: { edges, counts_by_ground: counts }, grounds }) {
  const element = document.getElementById("preemptions");
  if (!element) return;
  const intervals = intervalNames(edges);
  const totals = intervals.map((_, bar) => grounds.reduce((sum, { ground }) => sum + counts[ground][bar], 0));
  const traces = grounds.map(({ ground, name, colour }) => ({
    type: "bar",
    x: intervals.map((_, bar) => (edges[bar] + edges[bar + 1]) / 2),
    y: counts[ground],
    width: intervals.map((_, bar) => (edges[bar + 1] - edges[bar]) * 0.84),
    marker: { color: colour },
    hovertext: intervals.map((interval, bar) => `${interval}<br>${name}: ${counts[ground][bar]} of ${totals[bar]}`),
    hoverinfo: "text",
  }));
  const highest = Math.max(...totals);
  return plot(element, traces, {
    height: highest < 4 ? 150 : 280,
    barmode: "stack",
    xaxis: timeAxis(element, edges[0], edges.at(-1)),
    yaxis: countAxis("preemptions", highest),
  });
}
