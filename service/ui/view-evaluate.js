// The view "Evaluate": the score on a labelled file, or the one that training stored.

import { call, pinned } from "./api.js";
import { caption, Panel } from "./panel.js";
import { Upload } from "./uploads.js";

const panel = new Panel(document.getElementById("evaluation"));
const upload = new Upload(document.getElementById("evaluate-upload"), evaluate);
const backToHeldOut = document.getElementById("held-out");

let choice = null;

export function show(chosen) {
  choice = chosen;
  document.getElementById("evaluate-hint").textContent =
    `Choose a file with the model's columns and “${choice.model.target}”, of rows that it was ` +
    "not trained on. Without one, the score from training is shown.";
  evaluate();
}

function evaluate() {
  const { file } = upload;
  backToHeldOut.hidden = !file;
  panel.clear();
  panel.run(async (signal) => {
    if (file) {
      const evaluation = await upload.send("ui/evaluate-file", choice, file, signal);
      return { caption: caption(file.name, evaluation), content: findings(evaluation) };
    }
    const query = { model: pinned(choice).model };
    const stored = await call("evaluate", { query, signal }).catch((error) => {
      if (error.status === 422) error.message += ". Choose a labelled file to score it.";
      throw error;
    });
    const { rule } = choice;
    return {
      caption: caption("Held-out rows", { ...stored, rule }),
      content: rule === stored.rule ? findings(stored) : otherRuleCard(stored, rule),
    };
  });
}

/** Training stores every rule's scores, but intervals and charts only for the model's own. */
function otherRuleCard({ rules, rule: usual, metric, baseline, rows, method, warnings }, rule) {
  const scores = rules[rule];
  if (!scores) return card(`Training stored no score for the rule “${rule}”`, "Choose a file.");
  const { title, better } = METRICS[metric];
  const rivals = [
    [`the default rule, “${usual}”`, rules[usual]],
    ["a constant answer", baseline],
  ];
  const comparisons = rivals.map(([name, { [metric]: theirs }]) => {
    if (scores[metric] == null || theirs == null) return null;
    const gain = (scores[metric] - theirs) * (better === "higher" ? 1 : -1);
    const verb = gain ? (gain > 0 ? "better than" : "worse than") : "the same as";
    const figures = [scores[metric], theirs].map(formatter([scores[metric], theirs]));
    return element("li", `It scores ${verb} ${name}: ${figures.join(" against ")}.`);
  });
  const keys = Object.keys(scores).filter((key) => scores[key] != null);
  const titles = keys.map((key) => METRICS[key].title);
  const columns = [scores, rules[usual], baseline];
  return element(
    "section.card.other-rule",
    element("p.headline", element("strong", figure(scores[metric])), ` ${title}`),
    element("p.note", `Under the rule “${rule}” · ${plural(rows.scored, "row")} · ${method}`),
    element("ul.notes", comparisons),
    notices(warnings),
    table(
      ["metric", rule, usual, "constant"],
      keys.map((key, at) => [titles[at], ...columns.map((column) => figure(column[key]))]),
    ),
    element(
      "p.note",
      `These gaps may be chance: training stored intervals and charts only for “${usual}”. ` +
        "Choose a labelled file to get them for this rule.",
    ),
    glossary(...titles),
  );
}

backToHeldOut.addEventListener("click", () => {
  upload.forgetFile();
  evaluate();
});
