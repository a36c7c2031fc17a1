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
const LONGEST_LABEL = 22; // letters on an axis
const MATRIX_PIXELS = 520; // what a sheet of A4 leaves for a matrix beside its labels

/** Plotly reads tags and entities in any text that it is given. */
function chartText(label, longest = 60) {
  const text = cut([...String(label)], longest);
  return text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

function cut(letters, longest) {
  return (letters.length > longest ? [...letters.slice(0, longest - 1), "…"] : letters).join("");
}

/**
 * A long label keeps the part where it first differs from the one that begins most like it.
 * If some still look the same, all are numbered.
 */
function shortLabels(labels, longest) {
  const all = labels.map((label) => [...String(label)]);
  const short = all.map((letters) => {
    const shared = Math.max(
      ...all.map((other) => letters.findIndex((letter, at) => letter !== other[at])),
    );
    if (letters.length <= longest || shared < longest - 4) return cut(letters, longest);
    const earliest = Math.min(letters.length - longest + 1, shared - Math.floor(longest / 3));
    const startsWord = (at) => /[\s\p{P}]/u.test(letters[at - 1]) && /\S/.test(letters[at]);
    const word = letters.findIndex((_, at) => at >= earliest && startsWord(at));
    return cut(["…", ...letters.slice(word > 0 && word <= shared ? word : earliest)], longest);
  });
  if (new Set(short).size === new Set(labels).size) return short;
  return short.map((text, at) => cut([...`${at + 1}. ${text}`], longest));
}

/** How to draw each chart that is on the page, by its element. */
const drawings = new Map();

// Browsers print without telling a chart of its new width. So the page first takes the paper's.
for (const event of ["beforeprint", "afterprint"]) {
  addEventListener(event, () => {
    document.documentElement.classList.toggle("paper", event === "beforeprint");
    for (const [holder, draw] of drawings) if (holder.clientWidth) draw(holder.clientWidth);
  });
}

/** A chart that is drawn once it has a width, and again whenever that changes. */
function chart(description, traces, { x, y, height = 280, ...layout } = {}) {
  const holder = element("div.chart", { role: "img", "aria-label": description });
  holder.style.height = `${height}px`;
  const axis = ({ title, ...settings } = {}) => ({
    title: { text: title && chartText(title), standoff: 8, font: { size: 12 } },
    ticklabelstandoff: 4,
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
        paper_bgcolor: "transparent",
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
    if (contentRect.width > 0) {
      drawings.set(holder, draw);
      draw(contentRect.width);
    } else if (!holder.isConnected) {
      watcher.disconnect();
      drawings.delete(holder);
      Plotly.purge(holder);
    }
  });
  watcher.observe(holder);
  return holder;
}

/** Labels go on an axis by position: Plotly would merge "1" with "01", or take them for dates. */
function labelAxis(labels, longest, settings) {
  const ticktext = shortLabels(labels, longest).map((label) => chartText(label));
  return { tickvals: [...labels.keys()], ticktext, ...settings };
}

function axisLetters(labels) {
  return Math.min(LONGEST_LABEL, Math.max(...labels.map((label) => String(label).length)));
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
 * One line for each of `entries`: {label, value, text, range, strong}.
 * Few also get their figures. A dotted line marks `reference`.
 */
function dotChart(description, entries, title, reference = null) {
  const roomy = entries.length < 6;
  const write = formatter(entries.flatMap(({ value, range }) => range ?? value));
  const texts = entries.map(({ value, text }) => text ?? write(value));
  const dots = {
    x: entries.map((entry) => entry.value),
    y: [...entries.keys()],
    mode: roomy ? "markers+text" : "markers",
    text: texts,
    textposition: "top center",
    textfont: { color: COLOURS.ink },
    cliponaxis: false,
    marker: {
      size: 11,
      color: entries.map((entry) => (entry.strong ? COLOURS.accent : COLOURS.muted)),
    },
    ...hover(entries.map((entry, at) => `${entry.label}: ${texts[at]}`)),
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
    y: labelAxis(labels, LONGEST_LABEL, { range: [entries.length - 0.6, -0.6] }),
    margin: { l: 8, r: 24, t: 8, b: 8 },
    height: 64 + (roomy ? 42 : 24) * entries.length,
    shapes: reference == null ? [] : [rule("x", reference)],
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
    ...labelAxis(labels, LONGEST_LABEL),
    title,
    showgrid: false,
    ticks: "",
    showticklabels: labelled,
    tickfont: { size: labels.length > 30 ? 9 : labels.length > 12 ? 10 : 12 },
  });
  // Left to choose the angle, Plotly drops the labels that do not fit.
  const letters = axisLetters(labels);
  const level = letters * labels.length <= 24 || (letters <= 2 && labels.length <= 30);
  const squares = {
    type: "heatmap",
    z: cells,
    xgap: labelled ? 1 : 0,
    ygap: labelled ? 1 : 0,
    colorscale: BLUES,
    colorbar: { thickness: 8, outlinewidth: 0, xpad: 4 },
    hovertext: cells.map((row, i) => row.map((_, j) => chartText(describe(i, j), 240))),
    hoverinfo: "text",
    hoverongaps: false,
    ...trace,
  };
  return chart(description, [squares], {
    x: { ...axis(titles[0]), tickangle: level ? 0 : -90 },
    y: { ...axis(titles[1]), autorange: "reversed" },
    height,
  });
}

/** On a narrow screen, a large matrix keeps its size and scrolls sideways. */
function confusionChart(counts, totals, labels) {
  // The root lets a few mistakes still show.
  const shares = counts.map((row, i) => row.map((rows) => Math.sqrt(rows / (totals[i] || 1))));
  const cell = Math.min(32, MATRIX_PIXELS / labels.length);
  const size = labels.length > 12 ? 9 : 12;
  const digits = String(Math.max(...counts.flat())).length;
  const side = Math.max(200, cell * labels.length) + 40 + 0.55 * size * axisLetters(labels);
  const matrix = heatmap("Actual against predicted classes", labels, shares, {
    describe: (i, j) => `${plural(counts[i][j], "row")} of ${labels[i]} taken for ${labels[j]}`,
    height: Math.round(side),
    labelled: true,
    titles: ["predicted", "actual"],
    zmin: 0,
    zmax: 1,
    showscale: false,
    text: counts.map((row) => row.map((rows) => (rows || labels.length < 6 ? String(rows) : ""))),
    texttemplate: labels.length < 6 || 0.65 * size * digits < cell ? "%{text}" : "",
    textfont: { size },
  });
  matrix.style.maxWidth = `${Math.round(1.4 * side)}px`;
  if (labels.length >= 6) matrix.style.minWidth = `${Math.round(side)}px`;
  return element("div.scroll.whole", { tabindex: 0 }, matrix);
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
        (rows, at) => `${span(edges.slice(at, at + 2))}: ${plural(rows, "row")}`,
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
      `${plural(rows, "row")}: mean ${figure(mean)}, 80% from ${span([low, high])}`,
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
