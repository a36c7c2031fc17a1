// Draws drift, for `asamblea monitor --output` and for the page.
"use strict";

const MOST_DRIFT_FEATURES = 20;
const MOST_PERIOD_TICKS = 8;

/** The largest change is left empty where the rows are too few to judge. */
function isJudged(drift) {
  return Boolean(drift.output.change);
}

/** One comparison with the training rows: the body of /drift, or a part of a history. */
function driftCard(drift) {
  if (!isJudged(drift)) {
    const reason = `With ${plural(drift.rows, "row")}, a change cannot be told from chance.`;
    return card("Too few rows to judge drift", reason);
  }
  const all = [{ ...drift.output, name: `output: ${drift.output.name}` }, ...drift.features];
  const subjects = [
    drift.drifted.length && `${drift.drifted.length} of ${plural(drift.features.length, "feature")}`,
    drift.output.drifted && "the output",
  ].filter(Boolean);
  const entries = all.slice(0, 1 + MOST_DRIFT_FEATURES).map(({ name, distance, drifted }, at) => ({
    label: at ? name : "the output",
    value: distance,
    text: distance.toFixed(2),
    strong: drifted,
  }));
  const changes = (some) =>
    table(
      ["column", "largest change", "distance"],
      some.map(({ name, change, distance }) => [name, change, distance.toFixed(2)]),
      2,
    );
  const [moved, steady] = [true, false].map((is) => all.filter(({ drifted }) => drifted === is));
  return card(
    subjects.length ? `Drift in ${subjects.join(" and in ")}` : "No drift",
    `${plural(drift.rows, "row")} against the training rows. ` +
      "Only a change that is both large and beyond chance counts as drift, and is blue.",
    moved.length > 0 && changes(moved),
    dotChart("Each column's distance from training", entries, "distance", 0),
    steady.length > 0 && disclosure(`The ${steady.length} without drift`, changes(steady)),
    glossary("distance"),
  );
}

function periodAxis(periods) {
  const step = Math.ceil(periods.length / MOST_PERIOD_TICKS);
  const tickvals = [...periods.keys()].filter((at) => at % step === 0);
  const ticktext = tickvals.map((at) => periods[at].start);
  return { tickvals, ticktext, range: [-0.5, periods.length - 0.5] };
}

/** `periods` are {start, drift}, and `whole` is the drift of them all, which orders the features. */
function driftByPeriodCard(whole, periods) {
  if (periods.length < 2 || !periods.some(({ drift }) => isJudged(drift))) return null;
  const names = whole.features.slice(0, MOST_DRIFT_FEATURES).map(({ name }) => name);
  const rows = [
    periods.map(({ drift }) => drift.output),
    ...names.map((name) => periods.map(({ drift }) => drift.features.find((f) => f.name === name))),
  ];
  const describe = ({ name, distance, change }, at) =>
    chartText(`${periods[at].start}, ${name}: distance ${distance.toFixed(2)}; ${change}`, 200);
  const cells = {
    type: "heatmap",
    z: rows.map((row) => row.map((one) => (one.drifted ? one.distance : 0))),
    zmin: 0,
    zmax: 1,
    colorscale: BLUES,
    colorbar: { thickness: 8, outlinewidth: 0, xpad: 4 },
    ygap: 2,
    hovertext: rows.map((row) => row.map(describe)),
    hoverinfo: "text",
  };
  return card(
    "What has drifted, and when?",
    "Where a column has drifted, it is shaded by its distance.",
    chart("Drift by period", [cells], {
      x: periodAxis(periods),
      y: labelAxis(["the output", ...names], LONGEST_LABEL, { autorange: "reversed" }),
      height: 100 + 24 * rows.length,
    }),
  );
}
