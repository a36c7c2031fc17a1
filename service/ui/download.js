// A file's rows with their answers, as CSV with the column names of `asamblea predict`.

// The same rule as the command's: asamblea/io/writers.py gives the reasons.
const FORMULA = /^'*(\s*[=@]|\s*[-+].|[\t\r])/s;
const SIGNED_NUMBER = /^'*[-+][0-9.,]+([eE][-+]?[0-9]+)?%?$/;
const BYTE_ORDER_MARK = "\ufeff"; // without it, Excel garbles letters beyond ASCII

export function downloadAnswers(answer, fileName) {
  const own = answer.columns.map((name, at) => [name, answer.cells[at]]);
  const taken = new Set(answer.columns);
  const free = (name) => (taken.has(name) ? free(`model_${name}`) : name);
  const columns = [...own, ...answerColumns(answer).map(([name, cells]) => [free(name), cells])];
  const lines = [
    csvLine(columns.map(([name]) => name)),
    ...answer.predictions.map((_, row) => csvLine(columns.map(([, cells]) => cells[row]))),
  ];
  const href = URL.createObjectURL(new Blob([BYTE_ORDER_MARK, lines.join("")], { type: "text/csv" }));
  const stem = fileName.replace(/(\.\w+)?(\.gz)?$/, "");
  element("a", { href, download: `${stem}-${answer.model}-${answer.version}.csv` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

function answerColumns({ predictions, classes, probabilities, intervals, sets, agreement, spread }) {
  const split = (names, rows) => names.map((name, at) => [name, rows.map((row) => row[at])]);
  const shareNames = classes?.map((label) => `probability_${label}`);
  return [
    ["prediction", predictions],
    ...(probabilities ? split(shareNames, probabilities) : []),
    ...(intervals ? split(["lower", "upper"], intervals) : []),
    ...(sets ? [["set", sets.map((labels) => JSON.stringify(labels))]] : []),
    agreement ? ["agreement", agreement] : ["spread", spread],
  ];
}

function csvLine(values) {
  const cell = (value) => {
    const text = String(value ?? "");
    const safe = FORMULA.test(text) && !SIGNED_NUMBER.test(text) ? `'${text}` : text;
    return /[",;\t\r\n]/.test(safe) ? `"${safe.replaceAll('"', '""')}"` : safe;
  };
  return `${values.map(cell).join(",")}\r\n`;
}
