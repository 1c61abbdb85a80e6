// An ensemble's busy cores, busy GPUs and ended tasks, over one time axis.

function drawEnsemble({ edges, busy, cores, busy_gpus, gpus, rates, resumed }) {
  const steps = (values, line) => ({
    x: edges, y: [...values, values.at(-1)], mode: "lines", hoverinfo: "skip", line: { shape: "hv", ...line },
  });
  const area = (values, fillcolor) => ({ ...steps(values, { width: 0 }), fill: "tozeroy", fillcolor });
  const number = (value) => value.toLocaleString("en", { maximumFractionDigits: value < 10 ? 2 : 0 });
  const middles = busy.map((_, step) => (edges[step] + edges[step + 1]) / 2);
  const hovertext = middles.map((middle, step) =>
    `<b>${formatMoment(middle)}</b><br>${number(busy[step])} of ${number(cores[step])} cores busy<br>`
    + (gpus[step] ? `${number(busy_gpus[step])} of ${number(gpus[step])} GPUs busy<br>` : "")
    + `${number(rates[step])} tasks a second`);
  const shapes = resumed.map((x) => (
    { type: "line", x0: x, x1: x, yref: "paper", y0: 0, y1: 1, line: { color: INK, width: 1.5, dash: "dot" } }));

  function draw(id, traces, highest, yaxis, height) {
    const element = document.getElementById(id);
    if (!element) return;
    const hover = { x: middles, y: middles.map(() => highest / 2), mode: "none", hovertext, hoverinfo: "text" };
    return plot(element, [...traces, hover], {
      height, shapes, hovermode: "x", hoverdistance: -1,
      margin: { l: 70, r: 16, t: 8, b: 30 },
      xaxis: timeAxis(element, 0, edges.at(-1)),
      yaxis: { ...yaxis, range: [0, highest * 1.04 || 1] },
    });
  }

  function drawUse(id, title, used, had, colour) {
    const most = Math.max(...had);
    return draw(id, [area(used, colour), steps(had, { color: INK, width: 1.5 })], most, countAxis(title, most), 260);
  }

  return Promise.all([
    drawUse("use", "cores", busy, cores, ACCENT),
    drawUse("gpu-use", "GPUs", busy_gpus, gpus, "#8461c9"),
    draw("rate", [area(rates, "#1f9e89")], Math.max(...rates), axis({ title: { text: "a second", standoff: 10 } }), 220),
  ]);
}
