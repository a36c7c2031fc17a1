// The charts of the report and of the page, drawn by Plotly.
"use strict";

const COLOURS = {
  ink: "#1c2333",
  muted: "#626c80",
  faint: "#b9c1d0",
  grid: "#e9ecf2",
  accent: "#3552c8",
  wash: "rgba(53, 82, 200, 0.14)",
  contrast: "#d9730d",
};
const BLUES = [
  [0, "#f4f6fc"],
  [0.5, "#8fa3e8"],
  [1, "#22378f"],
];
const MOST_NAMED_MEMBERS = 16;

/** Plotly reads tags and entities in any text that it is given. */
function chartText(label, longest = 60) {
  const letters = [...String(label)];
  const text = letters.length > longest ? `${letters.slice(0, longest - 1).join("")}…` : `${label}`;
  return text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

/** A chart that is drawn once it has a width, and again whenever that changes. */
function chart(description, traces, { x, y, height = 280, ...layout } = {}) {
  const holder = element("div.chart", { role: "img", "aria-label": description });
  holder.style.height = `${height}px`;
  const axis = ({ title, ...settings } = {}) => ({
    title: { text: title && chartText(title), standoff: 8 },
    gridcolor: COLOURS.grid,
    zeroline: false,
    automargin: true,
    fixedrange: true,
    ...settings,
  });
  const draw = (width) =>
    Plotly.react(
      holder,
      traces,
      {
        width,
        height,
        font: { family: getComputedStyle(holder).fontFamily, size: 12, color: COLOURS.muted },
        margin: { l: 8, r: 12, t: 8, b: 8 },
        hoverlabel: { bgcolor: COLOURS.ink, bordercolor: COLOURS.ink, font: { color: "#fff" } },
        showlegend: traces.some((trace) => trace.name),
        legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
        xaxis: axis(x),
        yaxis: axis(y),
        ...layout,
      },
      { displayModeBar: false },
    );
  const watcher = new ResizeObserver(([{ contentRect }]) => {
    if (contentRect.width > 0) draw(contentRect.width);
    else if (!holder.isConnected) {
      watcher.disconnect();
      Plotly.purge(holder);
    }
  });
  watcher.observe(holder);
  return holder;
}

/** Labels go on an axis by position: Plotly would merge "1" with "01", or take them for dates. */
function labelAxis(labels, longest, settings) {
  const ticktext = labels.map((label) => chartText(label, longest));
  return { tickvals: [...labels.keys()], ticktext, ticklabelstandoff: 4, ...settings };
}

function hover(texts) {
  return { hovertext: texts.map((text) => chartText(text, 160)), hoverinfo: "text" };
}

function rule(axis, at, colour = COLOURS.faint, dash = "dot") {
  const across = axis === "x" ? "y" : "x";
  return {
    type: "line",
    [`${axis}0`]: at,
    [`${axis}1`]: at,
    [`${across}ref`]: "paper",
    [`${across}0`]: 0,
    [`${across}1`]: 1,
    line: { color: colour, width: 1.5, dash },
    layer: colour === COLOURS.faint ? "below" : "above",
  };
}

/**
 * One line for each of `entries`: {label, value, range, strong}.
 * Few get their figures; many get a line at `reference`.
 */
function dotChart(description, entries, title, reference = null) {
  const roomy = entries.length < 6;
  const write = formatter(entries.flatMap(({ value, range }) => range ?? value));
  const dots = {
    x: entries.map((entry) => entry.value),
    y: [...entries.keys()],
    mode: roomy ? "markers+text" : "markers",
    text: entries.map((entry) => write(entry.value)),
    textposition: "top center",
    textfont: { color: COLOURS.ink },
    cliponaxis: false,
    marker: {
      size: 11,
      color: entries.map((entry) => (entry.strong ? COLOURS.accent : COLOURS.muted)),
    },
    ...hover(entries.map((entry) => `${entry.label}: ${write(entry.value)}`)),
  };
  const ranges = {
    x: entries.flatMap(({ range }) => (range ? [...range, null] : [])),
    y: entries.flatMap(({ range }, at) => (range ? [at, at, null] : [])),
    mode: "lines",
    line: { color: "#8fa3e8", width: 4 },
    hoverinfo: "skip",
  };
  const labels = entries.map((entry) => entry.label);
  return chart(description, [ranges, dots], {
    x: { title },
    y: labelAxis(labels, 22, { range: [entries.length - 0.6, -0.6] }),
    margin: { l: 8, r: 24, t: 8, b: 8 },
    height: 64 + (roomy ? 42 : 24) * entries.length,
    shapes: roomy || reference == null ? [] : [rule("x", reference)],
  });
}

/** Each member's value beside the ensemble's: by name if they are few, or else as a histogram. */
function membersChart(description, entries, ensemble, title) {
  if (entries.length <= MOST_NAMED_MEMBERS) {
    const all = [{ label: "ensemble", value: ensemble, strong: true }, ...entries];
    return dotChart(description, all, title, ensemble);
  }
  const bars = {
    type: "histogram",
    x: entries.map((entry) => entry.value),
    nbinsx: 30,
    marker: { color: COLOURS.faint },
    hovertemplate: "%{y} members at %{x}<extra></extra>",
  };
  return chart(description, [bars], {
    x: { title },
    y: { title: "members" },
    bargap: 0.08,
    margin: { l: 8, r: 36, t: 24, b: 8 },
    shapes: [rule("x", ensemble, COLOURS.accent, "solid")],
    annotations: [
      {
        x: ensemble,
        y: 1,
        yref: "paper",
        yanchor: "bottom",
        text: "ensemble",
        showarrow: false,
        font: { color: COLOURS.accent },
      },
    ],
  });
}

function sizeChart(points, metric, title, bounded) {
  const line = (values, name, style) => ({
    x: points.map((point) => point.size),
    y: values,
    name,
    mode: points.length > 20 ? "lines" : "lines+markers",
    line: style,
    ...hover(points.map((point, at) => `${plural(point.size, "member")}: ${figure(values[at])}`)),
  });
  const bounds = points.map((point) => point.bound);
  const measured = points.map((point) => point.metrics[metric]);
  const traces = [line(measured, bounded ? "measured" : undefined, { color: COLOURS.accent })];
  if (bounded) {
    traces.push(line(bounds, "if independent", { color: COLOURS.contrast, dash: "dot" }));
  }
  return chart(`${title} by number of members`, traces, {
    x:
      points.length > 60
        ? {
            title: "members (log scale)",
            type: "log",
            tickvals: [1, 2, 5, 10, 20, 50, 100, 200, 500, 1000],
          }
        : { title: "members", dtick: points.length <= 12 ? 1 : undefined },
    y: { title },
  });
}

function heatmap(
  description,
  labels,
  cells,
  { describe, height, labelled, titles = [], ...trace },
) {
  const axis = (title) => ({
    ...labelAxis(labels, 14),
    title,
    showgrid: false,
    ticks: "",
    showticklabels: labelled,
    tickfont: { size: labels.length > 15 ? 10 : 12 },
  });
  const short = labels.every((label) => String(label).length <= 2);
  const squares = {
    type: "heatmap",
    z: cells,
    xgap: labelled ? 1 : 0,
    ygap: labelled ? 1 : 0,
    colorscale: BLUES,
    colorbar: { thickness: 8, outlinewidth: 0, xpad: 4 },
    hovertext: cells.map((row, i) => row.map((_, j) => chartText(describe(i, j), 160))),
    hoverinfo: "text",
    hoverongaps: false,
    ...trace,
  };
  return chart(description, [squares], {
    x: { ...axis(titles[0]), tickangle: short ? 0 : "auto" },
    y: { ...axis(titles[1]), autorange: "reversed" },
    height,
  });
}

function confusionChart(counts, labels) {
  const labelled = labels.length <= 40;
  const shares = counts.map((row) => {
    const total = row.reduce((sum, count) => sum + count, 0) || 1;
    return row.map((count) => Math.sqrt(count / total)); // so that a few mistakes still show
  });
  return heatmap("Actual against predicted classes", labels, shares, {
    describe: (i, j) => `${plural(counts[i][j], "row")} of ${labels[i]} taken for ${labels[j]}`,
    height: Math.min(560, 240 + 14 * labels.length),
    labelled,
    titles: ["predicted", "actual"],
    zmin: 0,
    zmax: 1,
    showscale: false,
    text: counts.map((row) =>
      row.map((count) => (count || labels.length < 6 ? String(count) : "")),
    ),
    texttemplate: labelled ? "%{text}" : "",
  });
}

/** Both axes run from 0 to 100%. A dotted line goes from `y0` on the left to `y1` on the right. */
function sharesChart(description, traces, titles, [y0, y1]) {
  const [x, y] = titles.map((title) => ({ title, range: [-0.02, 1.02], tickformat: ".0%" }));
  const line = { color: COLOURS.faint, width: 1.5, dash: "dot" };
  const shapes = [{ type: "line", x0: 0, y0, x1: 1, y1, line, layer: "below" }];
  return chart(description, traces, { x, y, shapes });
}

function calibrationChart(bins) {
  const most = Math.max(...bins.map((bin) => bin.rows));
  const measured = {
    x: bins.map((bin) => bin.predicted),
    y: bins.map((bin) => bin.observed),
    mode: "lines+markers",
    line: { color: COLOURS.accent },
    marker: { size: bins.map((bin) => 6 + 10 * Math.sqrt(bin.rows / most)), opacity: 1 },
    cliponaxis: false,
    ...hover(
      bins.map(
        ({ rows, predicted, observed }) =>
          `${plural(rows, "row")}: said ${percent(predicted)}, happened ${percent(observed)}`,
      ),
    ),
  };
  const titles = ["stated probability", "how often it happened"];
  return sharesChart("Stated probability against observed frequency", [measured], titles, [0, 1]);
}

function residualChart({ edges, counts }) {
  const bars = {
    type: "bar",
    x: counts.map((_, at) => (edges[at] + edges[at + 1]) / 2),
    y: counts,
    marker: { color: "#8fa3e8" },
    ...hover(
      counts.map(
        (count, at) => `${figure(edges[at])} to ${figure(edges[at + 1])}: ${plural(count, "row")}`,
      ),
    ),
  };
  return chart("Histogram of residuals", [bars], {
    x: { title: "actual − predicted" },
    y: { title: "rows" },
    bargap: 0.08,
    shapes: [rule("x", 0, COLOURS.ink)],
  });
}

function residualBandChart(bands) {
  const trace = (key, style) => ({
    x: bands.map((band) => band.predicted),
    y: bands.map((band) => band[key]),
    ...style,
  });
  const edge = { mode: "lines", line: { width: 0 }, hoverinfo: "skip" };
  const texts = bands.map(
    ({ rows, low, mean, high }) =>
      `${plural(rows, "row")}: mean ${figure(mean)}, 80% from ${figure(low)} to ${figure(high)}`,
  );
  return chart(
    "Residuals by predicted value",
    [
      trace("low", edge),
      trace("high", { ...edge, fill: "tonexty", fillcolor: COLOURS.wash }),
      trace("mean", { mode: "lines+markers", line: { color: COLOURS.accent }, ...hover(texts) }),
    ],
    {
      x: { title: "predicted" },
      y: { title: "actual − predicted" },
      shapes: [rule("y", 0, COLOURS.ink)],
    },
  );
}
