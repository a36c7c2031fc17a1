// A model's features, and their values in the words of the table that it was trained on.

/** The features that the model reads, in the order of an answer's `readings`. */
export function usedFeatures(model) {
  return model.features.filter((feature) => feature.kind !== "ignored");
}

export function spelled({ kind, decimal, spellings }, value) {
  if (kind === "boolean" && typeof value === "boolean") return (spellings ?? ["No", "Yes"])[+value];
  if (kind === "number" && typeof value === "number") return String(value).replace(".", decimal);
  return String(value ?? "");
}

/** How the server read a cell's text, where that is not plain to see. */
export function readingNote(feature, text, reading) {
  if (!text || !["number", "date"].includes(feature.kind)) return "";
  const read = spelled(feature, reading);
  const isPlain = feature.kind === "date" ? read && text.startsWith(read) : text === read;
  return isPlain ? "" : `Read as ${read || "unknown"}`;
}

/** A warning for each feature whose value is unlike the training rows', by name. */
export function featureWarnings({ unusual }) {
  const warning = (usual) =>
    usual
      ? `Far outside the usual range, about ${usual}.`
      : "Not seen in training, so it counts as unknown.";
  return new Map(unusual.map(([name, usual]) => [name, warning(usual)]));
}
