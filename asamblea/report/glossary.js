// A plain line for each term of the field that the report or the page uses.
"use strict";

const GLOSSARY = {
  // The metrics, by their titles.
  accuracy: "The share of rows whose class is predicted correctly.",
  "macro recall": "The share of a class that is found, averaged so that rare classes count as much.",
  "macro F1": "A balance of recall and precision, averaged over the classes. 1 is perfect.",
  "log loss": "A penalty for giving the true class a low probability. 0 is perfect.",
  "ROC AUC":
    "The chance that a row of a class gets a higher probability of it than a row of another " +
    "class does. 0.5 is guessing, and 1 is perfect.",
  "average precision":
    "Precision, averaged over every level of recall. Guessing gives the class's share of the " +
    "rows, and 1 is perfect.",
  MAPE: "The mean error as a fraction of the true value: 0.1 is 10%.",
  MAE: "The mean size of an error, in the target's units.",
  RMSE: "The typical size of an error, in the target's units. Large errors count for more.",
  "R²": "The share of the target's variance that is explained. 0 is a constant, and 1 is perfect.",
  "Poisson deviance": "An error for counts, in which a miss costs more where the count is small.",
  "quantile loss": "An error that weighs too high and too low differently, to suit a quantile.",

  // Where a score comes from.
  "out-of-bag": "Each row was answered only by the members that were fitted without it.",
  "out-of-fold": "The rows were split into parts, each answered by a model fitted on the others.",
  "forward in time": "Each row was answered by a model that was fitted on earlier rows only.",
  "nested selection":
    "The members were chosen afresh without the rows being scored, so the choice does not " +
    "flatter the score.",
  "95% interval": "The range of scores that the luck of these rows leaves plausible.",

  // The ensemble and its answers.
  rule: "The way in which the members' answers become one.",
  agreement: "The share of members that give the same vote. It is not a probability.",
  spread: "How far the members' values lie from each other. It is not an interval for the truth.",
  contribution: "How far a column's value moves this answer from the model's average answer.",
  "label set": "The classes that cannot be ruled out. It is longer where the model is less sure.",
  "prediction interval": "A range that holds the true value for the stated share of rows.",
  "Brier score": "The squared error of the probabilities. 0 is perfect.",
  residual: "The true value minus the predicted one.",
  recall: "The share of a class's rows that are found.",
  precision: "How often the model is right when it answers that class.",
  "false alarm": "A row that is taken for the positive class, but is not of it.",
  threshold: "The probability from which the positive class is answered.",
  distance: "The share of rows that would have to change for a column to look as in training.",
};

/** Explains each of `terms`, as in `glossary("label set", "agreement")`. Others are passed over. */
function glossary(...terms) {
  const lines = terms
    .filter((term) => Object.hasOwn(GLOSSARY, term))
    .map((term) => element("div", element("dt", term), " ", element("dd", GLOSSARY[term])));
  return lines.length ? element("dl.glossary", lines) : null;
}
