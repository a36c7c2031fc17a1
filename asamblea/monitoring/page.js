// Draws the page of `asamblea monitor` from the data in its own file.
"use strict";

function scoreCard({ whole, periods, metric, held_out: heldOut }) {
  const lines = [
    ["expected", (period) => period.expected, COLOURS.muted],
    ["real", (period) => period.real?.value, COLOURS.accent],
    ["as logged", (period) => (whole.changed ? period.logged?.value : null), COLOURS.contrast],
  ]
    .map(([name, read, color]) => ({ name, y: periods.map(read), line: { color } }))
    .filter(({ y }) => y.some((value) => value != null));
  if (!lines.length) return null;
  const { title } = METRICS[metric];
  return card(
    "How good are the answers?",
    "The expected score comes from the model's own probabilities, and the real one from labels. " +
      "The dotted line is the score at training.",
    chart(`The ${title} by period`, lines, {
      x: periodAxis(periods),
      y: { title },
      shapes: heldOut == null ? [] : [rule("y", heldOut)],
    }),
    glossary(title),
  );
}

const content = JSON.parse(document.getElementById("content").textContent);
const [headings, ...periodRows] = content.table;
const rows = periodRows.map(([start, ...cells]) => [element("span.figure", start), ...cells]);
const sentences = content.findings.map((text) => element("li", text));
const cards = [
  card("Findings", null, element("ul.notes", sentences), notices(content.warnings)),
  driftByPeriodCard(content.whole.drift, content.periods),
  scoreCard(content),
  driftCard(content.whole.drift),
  card("Each period", null, table(headings, rows)),
];
document.body.append(
  masthead("monitoring", content.model, content.version),
  element("main", chapter("Does it still fit?", cards.map((one) => one && styled("wide", one)))),
);
