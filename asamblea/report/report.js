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
  // First come the guesses that the user should check, and then the columns that were left out.
  const urgency = ({ kind, remarks }) => (remarks.length ? 2 : kind === "ignored" ? 1 : 0);
  const rows = columns
    .toSorted((a, b) => urgency(b) - urgency(a))
    .map((column) => [column.name, use(column), [column.reason, ...column.remarks].join("; ")]);
  return styled(
    "tall",
    card(
      "What was done with each column",
      `${plural(columns.length, "column")}. Requests are read in the same way.`,
      table(["column", "read as", "why"], rows, 3),
    ),
  );
}

function notesCard(title, notes) {
  if (!notes.length) return null;
  const items = notes.map((note) => element("li", note));
  return styled("wide", card(title, null, element("ul.notes", items)));
}

const content = parseExactly(document.getElementById("content").textContent);
const noticed = content.notes.filter((note) => !content.routine.includes(note));
const [verdict, ...chapters] = findings(content.evaluation);
document.body.append(
  masthead("model report", content.name, content.version, ...subject(content.evaluation)),
  element(
    "main",
    verdict,
    notesCard("What training noticed", noticed),
    chapters,
    chapter("The data", [
      importanceCard(content),
      columnsCard(content),
      notesCard("How it was trained", content.routine),
    ]),
  ),
);
