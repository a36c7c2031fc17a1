// One row's answer: its prediction, the reasons for it, and the votes.

import { ApiError, call, pinned } from "./api.js";
import { contributionsCard, noContributionsCard } from "./contributions.js";
import { spelled, usedFeatures } from "./features.js";
import { votesCard } from "./votes.js";

const MOST_PROBABILITIES = 5;

/** Gives {answer, content} for `values`, which are in the order of the used features. */
export async function answerRow(choice, values, signal) {
  const { model } = choice;
  const features = usedFeatures(model);
  const instance = Object.fromEntries(features.map(({ name }, at) => [name, values[at]]));
  const request = { query: pinned(choice), body: { instances: [instance] }, signal };
  const answer = await call("ui/predict-row", request);
  const texts = features.map((feature, at) => spelled(feature, answer.readings[at][0]));
  const reasons = await call("explain", request).then(
    (explanation) => contributionsCard(model, explanation, texts),
    (error) => {
      if (!(error instanceof ApiError) || error.isPassing) throw error;
      return noContributionsCard(error.message); // such as a model from an earlier release
    },
  );
  const why = element("div.pair", reasons, votesCard(model, answer));
  return { answer, content: [predictionCard(model, answer), why] };
}

/** A prediction as text. A number gets enough digits for its interval, or else for its votes. */
export function predictionText(model, { predictions, intervals, votes }, row) {
  if (model.classes) return String(predictions[row]);
  return formatter(intervals?.[row] ?? votes?.[row] ?? predictions)(predictions[row]);
}

/** For two classes, a sentence on when the positive one is predicted. */
export function thresholdNote({ positive, threshold }) {
  if (positive == null) return "";
  if (threshold == null) return "No threshold is stored, so the likelier class is predicted.";
  const share = Number((100 * threshold).toPrecision(4));
  return `The stored threshold is ${share}%: from that probability up, ${positive} is predicted.`;
}

function predictionCard(model, answer) {
  const { probabilities, intervals, sets, coverage } = answer;
  const level = percent(coverage, 0);
  const threshold = thresholdNote(model);
  return element(
    "section.card.prediction",
    element(
      "div",
      element("h3.note", `Predicted ${model.target}`),
      element("p.headline", element("strong", predictionText(model, answer, 0))),
      sets && element("p.note", `${level} label set: ${sets[0].join(", ") || "empty"}`),
    ),
    probabilities &&
      element(
        "div",
        element("p.note", "Probability"),
        probabilityBars(model, answer),
        threshold ? element("p.note.threshold", threshold) : null,
      ),
    intervals &&
      element(
        "div",
        element("p.note", `${level} prediction interval`),
        element("p.interval", span(intervals[0])),
      ),
    glossary(sets && "label set", intervals && "prediction interval"),
  );
}

function probabilityBars(model, { classes, probabilities: [shares], predictions: [prediction] }) {
  const likeliest = classes
    .map((label, at) => ({ label, share: shares[at], text: percent(shares[at]) }))
    .sort((a, b) => b.share - a.share)
    .filter(({ share }, at) => classes.length === 2 || (at < MOST_PROBABILITIES && share >= 0.001));
  const [main, others] =
    model.positive == null ? [prediction, COLOURS.faint] : [model.positive, COLOURS.contrast];
  return shareBars(likeliest.map((bar) => ({ ...bar, colour: bar.label === main ? null : others })));
}
