// Lays out an evaluation, the body of /evaluate, for the report and for the page.
// METRICS, each metric's title and direction, is written from the table in evaluation/metrics.py.
"use strict";

const MOST_MATRIX_CLASSES = 50;

function findings(evaluation) {
  const cards = (...builders) => builders.map((build) => build(evaluation));
  return [
    verdictCard(evaluation),
    chapter("The scores", cards(scoresCard)),
    chapter(
      "Where it errs",
      cards(confusionCard, classesCard, calibrationCard, residualsCard, bandsCard, coverageCard),
    ),
    chapter("The threshold", thresholdCards(evaluation)),
    chapter("The ensemble", cards(sizeCard, membersCard, diversityCard, spreadCard)),
  ].filter(Boolean);
}

function verdictCard(evaluation) {
  const { metric, metrics, intervals, baseline, verdict, members, rows, method } = evaluation;
  const name = METRICS[metric].title;
  // The best member is compared on other rows than these, so only its sentence gives its score.
  const entries = [
    { label: members.length > 1 ? "ensemble" : "model", value: metrics[metric], range: intervals[metric], strong: true },
    { label: "constant", value: baseline[metric] },
  ];
  // The first sentence is about the constant, and the last about the best member, if there is one.
  const isGood = (at) =>
    (at === 0 && verdict.beats_baseline) ||
    (at === verdict.sentences.length - 1 && verdict.beats_best_member);
  const scope =
    plural(rows.scored, "row") + (rows.groups ? ` in ${plural(rows.groups, "group")}` : "");
  return element(
    "section.card.verdict",
    element(
      "div",
      element("p.headline", element("strong", figure(metrics[metric])), ` ${name}`),
      element(
        "p.note",
        intervals[metric] && `95% interval ${span(intervals[metric])} · `,
        `${scope} · ${method}`,
      ),
      element(
        "ul.sentences",
        verdict.sentences.map((sentence, at) =>
          element(isGood(at) ? "li.good" : "li.doubt", sentence),
        ),
      ),
    ),
    dotChart("The score beside a constant's", entries, `${name} (${METRICS[metric].better} is better)`),
    notices(evaluation.warnings),
    glossary(name, intervals[metric] && "95% interval", ...method.split(", ")),
  );
}

function scoresCard({ metrics, intervals, rules, rule, baseline }) {
  const keys = Object.keys(metrics).filter((key) =>
    Object.values(rules).some((scores) => scores[key] != null),
  );
  const titles = keys.map((key) => METRICS[key].title);
  const plain = (name, scores) => [name, ...keys.map((key) => figure(scores[key]))];
  const chosen = keys.map((key) =>
    element(
      "span",
      element("strong", figure(metrics[key])),
      element("small", span(intervals[key])),
    ),
  );
  const rows = [
    [element("span", element("strong", rule), element("small", "95% interval")), ...chosen],
    ...Object.entries(rules)
      .filter(([name]) => name !== rule)
      .map((entry) => plain(...entry)),
    plain("constant answer", baseline),
  ];
  return styled(
    "wide",
    card(
      "Scores under each rule",
      "A rule turns the members' answers into one. The rest of the figures use the first.",
      table(["rule", ...titles], rows),
      glossary(...titles),
    ),
  );
}

function sizeCard({ size_curve: points, metric }) {
  if (!points || points.length < 2) return null;
  // The bound is an accuracy, so it has no place on another metric's axis.
  const bounded = metric === "accuracy" && points.some((point) => point.bound != null);
  return card(
    "Do more members help?",
    "The score of the first so many members. Where it is flat, more add only cost." +
      (bounded
        ? " Dotted: what average members would reach if their errors were independent."
        : ""),
    sizeChart(points, metric, METRICS[metric].title, bounded),
  );
}

function membersCard({ members, metric, metrics }) {
  if (members.length < 2) return null;
  const name = METRICS[metric].title;
  const scored = members.filter((member) => member.metrics[metric] != null);
  const entries = scored.map((member) => ({ label: member.id, value: member.metrics[metric] }));
  const rows = members.map(({ id, kind, weight, rows: scoredRows, metrics: own }) => [
    id,
    kind,
    percent(weight),
    count(scoredRows),
    figure(own[metric]),
  ]);
  return card(
    "The members on their own",
    "Each is scored on its own votes.",
    membersChart(`Each member's ${name}`, entries, metrics[metric], name),
    disclosure(
      `Scores and weights of ${plural(members.length, "member")}`,
      table(["member", "kind", "weight", "rows", name], rows, 2),
    ),
  );
}

function diversityCard({ diversity, members }) {
  if (diversity?.mean == null) return null;
  const { measure, mean, pairwise, members: ids } = diversity;
  const average =
    measure === "agreement"
      ? `Two members give the same vote on ${percent(mean)} of rows, on average.`
      : `Two members' errors have a correlation of ${figure(mean)}, on average.`;
  const sample = ids.length < members.length ? ` Shown: ${ids.length} of ${members.length}.` : "";
  const others = pairwise.map((row, i) => row.map((value, j) => (i === j ? null : value)));
  return card(
    "How alike are they?",
    `${average} The less alike, the more there is to gain by combining them.${sample}`,
    heatmap("Likeness of each pair of members", ids, others, {
      describe: (i, j) => `${ids[i]} and ${ids[j]}: ${figure(pairwise[i][j])}`,
      height: 300,
      labelled: ids.length <= MOST_NAMED_MEMBERS,
      titles: ids.length > MOST_NAMED_MEMBERS ? ["member", "member"] : [],
      zmin: Math.min(0.5, ...others.flat().filter((value) => value != null)),
      zmax: 1,
      texttemplate: ids.length <= 6 ? "%{z:.2f}" : "",
    }),
  );
}

function spreadCard({ decomposition: parts, task }) {
  if (!parts?.member_error || !parts.spread) return null;
  const measure = task === "regression" ? "squared error" : "Brier score";
  const removed = parts.spread / parts.member_error;
  return styled(
    "subtraction",
    card(
      "What combining removes",
      `Under the rule “${parts.rule}”, the average member's ${measure} is the ensemble's plus the members' ` +
        "spread around it. Only the spread cancels out.",
      element("p.headline", element("strong", percent(removed, 0)), " of a member's error cancels"),
      shareBars([
        {
          label: "average member",
          share: 1,
          text: figure(parts.member_error),
          colour: COLOURS.faint,
        },
        { label: "− spread", share: removed, text: figure(parts.spread), colour: COLOURS.contrast },
        { label: "= ensemble", share: 1 - removed, text: figure(parts.ensemble_error) },
      ]),
      glossary(measure),
    ),
  );
}

/** A labelled bar for each of `entries`: {label, share, text, colour}. */
function shareBars(entries) {
  return element(
    "ul.bars",
    entries.map(({ label, share, text, colour }) => {
      const fill = element("span");
      Object.assign(fill.style, { width: percent(share), background: colour ?? COLOURS.accent });
      const name = element("span.name", { title: label }, String(label));
      return element("li", name, element("span.track", fill), element("span.figure", text));
    }),
  );
}

function confusionCard({ confusion, classes, threshold, positive }) {
  if (!confusion) return null;
  const totals = confusion.map((row) => row.reduce((sum, rows) => sum + rows));
  const mistakes = totals.map((total, i) => total - confusion[i][i]);
  const shown = [...classes.keys()]
    .sort((i, j) => mistakes[j] - mistakes[i])
    .slice(0, MOST_MATRIX_CLASSES)
    .sort((i, j) => i - j);
  const notes = [
    "Rows on the diagonal are right. Darker is a larger share of the actual class.",
    threshold != null && `“${positive}” is answered from a probability of ${threshold}.`,
    shown.length < classes.length &&
      `Shown: the ${shown.length} of ${classes.length} classes with the most mistakes.`,
  ];
  const node = card(
    "Confusion",
    notes.filter(Boolean).join(" "),
    confusionChart(
      shown.map((i) => shown.map((j) => confusion[i][j])),
      shown.map((i) => totals[i]),
      shown.map((i) => classes[i]),
    ),
  );
  return classes.length > 2 ? styled("wide", node) : node;
}

function classesCard({ per_class: scores, classes, confusion }) {
  if (!scores) return null;
  const confusable = confusion && classes.length > 2;
  const names = confusable && shortLabels(classes, LONGEST_LABEL);
  const mistake = (at) => {
    const others = confusion[at].with(at, 0);
    const most = Math.max(...others);
    return most ? `${names[others.indexOf(most)]} (${count(most)})` : "–";
  };
  const rows = [...scores.entries()]
    .sort(([, a], [, b]) => (a.recall ?? 2) - (b.recall ?? 2))
    .map(([at, { label, rows: actual, recall, precision }]) => [
      element("span.class-name", String(label)),
      count(actual),
      percent(recall),
      percent(precision),
      ...(confusable ? [mistake(at)] : []),
    ]);
  const headings = ["class", "rows", "recall", "precision"];
  const node = card(
    "Each class, hardest first",
    null,
    table(confusable ? [...headings, "most often taken for"] : headings, rows),
    glossary("recall", "precision"),
  );
  return confusable ? styled("wide", node) : node;
}

function calibrationCard({ calibration, positive }) {
  const subject = positive == null ? "the likeliest class" : `“${positive}”`;
  return (
    calibration &&
    card(
      "Can the probabilities be trusted?",
      `On the dotted line, ${subject} happens as often as the model says. Larger dots hold more rows.`,
      calibrationChart(calibration),
    )
  );
}

function residualsCard({ residuals }) {
  return (
    residuals &&
    card(
      "Residuals",
      `Their mean is ${figure(residuals.mean)}. The outer bars include everything beyond them.`,
      residualChart(residuals),
      glossary("residual"),
    )
  );
}

function bandsCard({ residuals }) {
  return (
    residuals &&
    card(
      "Residuals by prediction",
      "The mean residual, and the band that holds 80% of rows. Above zero, predictions are too low.",
      residualBandChart(residuals.bands),
    )
  );
}

function coverageCard({ coverage, task }) {
  if (!coverage) return null;
  const [kind, size] =
    task === "regression" ? ["prediction interval", "mean width"] : ["label set", "mean labels"];
  const rows = coverage.map((found) => [
    percent(found.level, 0),
    percent(found.measured),
    figure(found.size),
  ]);
  return card(
    "Coverage",
    `How often the ${kind} for a requested coverage held the truth.`,
    table(["requested", "measured", size], rows),
    glossary(kind),
  );
}
