// For two classes: the ROC and precision-recall curves, and what other thresholds would give.
"use strict";

// The table lists the measured points that come nearest to these.
const LISTED_POINTS = {
  threshold: [0.9, 0.7, 0.5, 0.3, 0.1],
  recall: [0.25, 0.5, 0.75, 0.9, 0.99],
};

function thresholdCards(evaluation) {
  if (!evaluation.curves || !evaluation.confusion) return [];
  const used = pointInUse(evaluation);
  return [rocCard, precisionRecallCard, thresholdsCard].map((build) => build(evaluation, used));
}

/** The decision that was scored, as a point of the curves. It need not be among those measured. */
function pointInUse({ classes, positive, threshold, per_class: scores, confusion }) {
  const yes = classes.indexOf(positive);
  const no = 1 - yes;
  return {
    threshold: threshold ?? 0.5,
    name: threshold == null ? "the likelier class" : `threshold ${threshold}`,
    recall: scores[yes].recall,
    precision: scores[yes].precision,
    false_positive_rate: 1 - scores[no].recall,
    true_positives: confusion[yes][yes],
    false_negatives: confusion[yes][no],
    false_positives: confusion[no][yes],
  };
}

/** `x` and `y` are [a field of the points, its title], and `guessing` the ends of a dotted line. */
function curveChart(description, points, used, [x, xTitle], [y, yTitle], guessing) {
  const trace = (some, style) => ({
    x: some.map((point) => point[x]),
    y: some.map((point) => point[y]),
    cliponaxis: false,
    ...hover(
      some.map(
        (point) =>
          `${point.name ?? `threshold ${point.threshold}`}: ` +
          `${xTitle} ${percent(point[x])}, ${yTitle} ${percent(point[y])}`,
      ),
    ),
    ...style,
  });
  const marker = { size: 12, color: COLOURS.contrast, line: { color: "#fff", width: 2 } };
  const traces = [
    trace(points, { mode: "lines", line: { color: COLOURS.accent }, showlegend: false }),
    trace([used], { mode: "markers", marker, name: `in use: ${used.name}` }),
  ];
  return sharesChart(description, traces, [xTitle, yTitle], guessing);
}

function rocCard({ curves, positive, metrics }, used) {
  const origin = { name: "never answered", false_positive_rate: 0, recall: 0 };
  return card(
    `ROC curve: area ${figure(metrics.roc_auc)}`,
    `A lower threshold finds more of “${positive}”, and raises more false alarms. ` +
      "The top left is best, and the dotted line is guessing.",
    curveChart(
      "ROC curve",
      [origin, ...curves],
      used,
      ["false_positive_rate", "false alarm rate"],
      ["recall", "recall"],
      [0, 1],
    ),
  );
}

function precisionRecallCard({ curves, positive, metrics }, used) {
  const share = curves.at(-1).precision; // at a threshold of 0, every row is answered
  return card(
    `Precision and recall: average ${figure(metrics.average_precision)}`,
    `Finding more of “${positive}” makes that answer less often right. ` +
      "The top right is best, and the dotted line is guessing.",
    curveChart(
      "Precision-recall curve",
      curves,
      used,
      ["recall", "recall"],
      ["precision", "precision"],
      [share, share],
    ),
  );
}

function thresholdsCard({ curves, positive }, used) {
  const nearest = Object.entries(LISTED_POINTS).flatMap(([key, goals]) =>
    goals.map((goal) =>
      curves.reduce((a, b) => (Math.abs(b[key] - goal) < Math.abs(a[key] - goal) ? b : a)),
    ),
  );
  const outcome = (point) => `${point.true_positives} ${point.false_positives}`;
  const others = nearest.filter((point) => point.threshold !== used.threshold);
  const rows = [...Map.groupBy([used, ...others], outcome).values()]
    .map(([first]) => first)
    .sort((a, b) => b.threshold - a.threshold)
    .map((point) =>
      [
        point === used ? `${used.threshold} (in use)` : String(point.threshold),
        percent(point.recall),
        percent(point.precision),
        ...[point.true_positives, point.false_negatives, point.false_positives].map(count),
      ].map((cell) => (point === used ? element("strong", cell) : cell)),
    );
  const headings = ["threshold", "recall", "precision", "found", "missed", "false alarms"];
  return styled(
    "wide",
    card(
      "What other thresholds would give",
      `On the same rows, with “${positive}” as the positive class. ` +
        "A request can set its own threshold.",
      styled("whole", table(headings, rows)),
      glossary("threshold", "recall", "precision", "false alarm"),
    ),
  );
}
