// Draws the report from the data in its own file.
"use strict";

const MOST_IMPORTANT = 15;

function subject({ target, classes, members, rule: ruleName }) {
  const kinds = [...new Set(members.map((member) => member.kind))].join(", ");
  const task = classes ? `one of ${classes.length} classes` : "a number";
  return [
    "Predicts ",
    element("strong", target),
    `, ${task}, from ${plural(members.length, "member")} (${kinds}) under the rule “${ruleName}”.`,
  ];
}

function importanceCard({ importance, evaluation }) {
  if (!importance.length) return null;
  const name = METRICS[importance[0].metric ?? evaluation.metric].title;
  const entries = importance
    .slice(0, MOST_IMPORTANT)
    .map(({ column, mean, sd }) => ({
      label: column,
      value: mean,
      range: [mean - sd, mean + sd],
      strong: true,
    }));
  const shown = importance.length > entries.length ? ` The first ${entries.length} are shown.` : "";
  return card(
    "Which columns matter?",
    `How much worse the ${name} gets when a column is shuffled on held-out rows, ± one standard ` +
      `error. Columns that repeat each other share the credit.${shown}`,
    importance.some(({ mean }) => mean !== 0)
      ? dotChart("Permutation importance", entries, `worsening of ${name}`, 0)
      : element("p", `Shuffling any one column leaves the ${name} as it is.`),
  );
}

function columnsCard({ columns }) {
  const use = ({ kind }) => (kind === "ignored" ? "left out" : kind);
  const leftOutFirst = columns.toSorted((a, b) => (b.kind === "ignored") - (a.kind === "ignored"));
  const rows = leftOutFirst.map((column) => [column.name, use(column), [column.reason, ...(column.remarks ?? [])].join("; ")]);
  return styled(
    "tall",
    card(
      "What was done with each column",
      `${plural(columns.length, "column")}. Requests are read in the same way.`,
      table(["column", "read as", "why"], rows, 3),
    ),
  );
}

function notesCard({ notes }) {
  if (!notes.length) return null;
  const items = notes.map((note) => element("li", note));
  return styled("wide", card("Notes from training", null, element("ul.notes", items)));
}

const content = parseExactly(document.getElementById("content").textContent);
document.body.append(
  masthead("model report", content.name, content.version, ...subject(content.evaluation)),
  element(
    "main",
    findings(content.evaluation),
    chapter("The data", [importanceCard(content), columnsCard(content), notesCard(content)]),
  ),
);
