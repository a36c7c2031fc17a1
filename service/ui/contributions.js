// Why a row got its answer: the body of /explain, as a bar for each feature.

import { sentence } from "./panel.js";

const TITLE = "Why this answer";
const MOST_BARS = 9;

const SCALES = {
  value: (target) => `the predicted ${target}`,
  "log-value": (target) => `the logarithm of the predicted ${target}`,
  probability: (label) => `the probability of ${label}`,
  "log-odds": (label) => `the log-odds of ${label}`,
  score: (label) => `the members' score for ${label}`,
};

/** `texts` are the row's values, in the order of the explanation's features. */
export function contributionsCard(model, explanation, texts) {
  const { features, scale, labels, method, probability } = explanation;
  const [[sizes], [baseline], [output]] = ["contributions", "baseline", "output"].map(
    (field) => explanation[field],
  );
  const entries = features
    .map((name, at) => ({ name, text: texts[at] || "unknown", size: sizes[at] }))
    .sort((a, b) => Math.abs(b.size) - Math.abs(a.size));
  if (entries.length > MOST_BARS) {
    const rest = entries.splice(MOST_BARS - 1);
    const size = rest.reduce((sum, entry) => sum + entry.size, 0);
    entries.push({ name: plural(rest.length, "other feature"), size });
  }
  const write = formatter([baseline, output]);
  const node = card(
    TITLE,
    `The values move ${SCALES[scale](labels?.[0] ?? model.target)} from an average of ` +
      `${write(baseline)} to ${write(output)}.` +
      (probability ? ` That score stands for a probability of ${percent(probability[0])}.` : ""),
    signedBars(entries),
    method === "sampled" &&
      element("p.note", "These are estimates, so close ones have no certain order."),
    glossary("contribution"),
  );
  return styled("reasons", node);
}

export function noContributionsCard(cause) {
  return styled("reasons", card(TITLE, sentence(cause)));
}

/** Bars to either side of zero. They are text and boxes, so that long names can wrap. */
function signedBars(entries) {
  const sizes = entries.map((entry) => entry.size);
  const [low, high] = [Math.min(0, ...sizes), Math.max(0, ...sizes)];
  const width = high - low || 1;
  const decimals = Math.min(20, Math.max(0, 2 - Math.floor(Math.log10(width))));
  const digits = { minimumFractionDigits: decimals, maximumFractionDigits: decimals };
  const rows = entries.map(({ name, text, size }) => {
    const fill = element(size < 0 ? "span.lowers" : "span.raises");
    fill.style.marginLeft = percent((Math.min(0, size) - low) / width);
    fill.style.width = percent(Math.abs(size) / width);
    const axis = element("span.axis", fill);
    axis.style.setProperty("--zero", percent(-low / width));
    const signed = size.toLocaleString("en", { ...digits, signDisplay: "exceptZero" });
    return element(
      "li",
      element("span.name", name, " ", text && element("small", { title: text }, text)),
      axis,
      element("span.figure", signed.replace("-", "−")),
    );
  });
  return element("ul.contributions", { "aria-label": "Contributions" }, rows);
}
