// The answers to a file's rows beside its own cells, as a table that is paged and sorted.

import { thresholdNote } from "./answers.js";
import { downloadAnswers } from "./download.js";
import { usedFeatures } from "./features.js";

const PAGE_ROWS = 10;
const NATURAL_ORDER = new Intl.Collator("en", { numeric: true });
const COMMA_THOUSANDS = /^[-+]?[0-9]{1,3}(,[0-9]{3})*(\.[0-9]+)?$/;
const DECIMAL_COMMA = /^[-+]?([0-9]+|[0-9]{1,3}(\.[0-9]{3})+)(,[0-9]+)?$/;
// The ways to read a column as numbers. The first that takes every cell gives its order.
const NUMBER_READERS = [
  Number,
  (text) => (COMMA_THOUSANDS.test(text) ? Number(text.replaceAll(",", "")) : NaN),
  (text) => (DECIMAL_COMMA.test(text) ? Number(text.replaceAll(".", "").replace(",", ".")) : NaN),
];

/** A card for the body of /ui/predict-file. Choosing a row calls `open(row)`. */
export function rowsCard(model, answer, fileName, open) {
  const rows = [...answer.predictions.keys()];
  const columns = [...answerColumns(model, answer), ...ownColumns(model, answer)];
  const lastPage = Math.ceil(rows.length / PAGE_ROWS);
  let [order, page, opened] = [rows, 1, 0];

  const headings = columns.map((column) => {
    const heading = element(`th${column.style}`, { scope: "col" });
    heading.append(button("button.sort", column.title, () => sortBy(column, heading)));
    return heading;
  });
  const body = element("tbody");
  const pageNumber = element("input", { type: "number", min: 1, max: lastPage });
  pageNumber.addEventListener("change", () => turnTo(Math.round(pageNumber.valueAsNumber) || page));
  const previous = button("button.small", "Previous", () => turnTo(page - 1));
  const next = button("button.small", "Next", () => turnTo(page + 1));

  function sortBy(column, heading) {
    const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    for (const other of headings) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    order = sorted(rows, rows.map(column.key), sign);
    turnTo(1);
  }

  function turnTo(wanted) {
    page = pageNumber.value = Math.min(Math.max(wanted, 1), lastPage);
    const start = (page - 1) * PAGE_ROWS;
    const listed = order.slice(start, start + PAGE_ROWS);
    body.replaceChildren(...listed.map(line));
    // A disabled button would lose the keyboard's focus.
    previous.setAttribute("aria-disabled", page === 1);
    next.setAttribute("aria-disabled", page === lastPage);
  }

  function line(row) {
    const opener = button("button.small", columns[0].text(row), () => {
      body.querySelector("[aria-pressed=true]")?.setAttribute("aria-pressed", false);
      opener.setAttribute("aria-pressed", true);
      open((opened = row));
    });
    opener.setAttribute("aria-pressed", row === opened);
    const cells = columns.slice(1).map(({ style, text }) => element(`td${style}`, text(row)));
    return element("tr", element("td.answer", opener), cells);
  }

  turnTo(1);
  const grid = element("table", element("thead", element("tr", headings)), body);
  const node = card(
    plural(rows.length, "prediction"),
    `Choose a heading to sort, or a row to see why it got its answer. ${thresholdNote(model)}`,
    notices(answer.warnings),
    element("div.scroll", { tabindex: 0, role: "region", "aria-label": "Predictions" }, grid),
    element(
      "div.actions",
      previous,
      next,
      element("label.inline", "Page", pageNumber, `of ${count(lastPage)}`),
      button("button.small.download", "Download CSV", () => downloadAnswers(answer, fileName)),
    ),
    glossary(
      answer.sets && "label set",
      answer.intervals && "prediction interval",
      answer.agreement ? "agreement" : "spread",
    ),
  );
  return styled("rows", node);
}

function button(selector, text, action) {
  const node = element(selector, { type: "button" }, text);
  node.addEventListener("click", action);
  return node;
}

/** Each column is {title, style, text(row), key(row)}, and is sorted by its keys. */
function answerColumns(model, answer) {
  const { predictions, classes, probabilities, intervals, sets, agreement, spread } = answer;
  const words = (title, text, key = text) => ({ title, style: ".answer", text, key });
  const numbers = (title, key, text) => ({ title, style: ".answer.figure", text, key });
  const shares = (title, key, decimals) => numbers(title, key, (row) => percent(key(row), decimals));
  const predicted = (row) => predictions[row];
  const label = (row) => model.positive ?? predictions[row];
  const likelihood = (row) => probabilities[row][classes.indexOf(label(row))];
  const writeAny = model.classes ? String : formatter(predictions);
  const write = (row) => (intervals ? formatter(intervals[row]) : writeAny)(predictions[row]);
  const level = percent(answer.coverage, 0);
  return [
    words("row", (row) => `Row ${row + 1}`, Number),
    model.classes ? words("prediction", write, predicted) : numbers("prediction", predicted, write),
    probabilities &&
      shares(model.positive == null ? "probability" : `probability of ${model.positive}`, likelihood),
    sets && words(`${level} label set`, (row) => sets[row].join(", ")),
    intervals && numbers(`${level} interval`, (row) => intervals[row][0], (row) => span(intervals[row])),
    agreement && shares("agreement", (row) => agreement[row], 0),
    spread && numbers("spread", (row) => spread[row], (row) => figure(spread[row])),
  ].filter(Boolean);
}

/** Numbers and dates that the model uses are sorted as the server read them. */
function ownColumns(model, { columns, cells, positions, readings }) {
  const features = usedFeatures(model);
  return columns.map((title, at) => {
    const used = positions.indexOf(at);
    const kind = features[used]?.kind;
    const keys = kind === "number" || kind === "date" ? readings[used] : cells[at];
    const style = kind === "number" ? ".figure" : "";
    return { title, style, text: (row) => cells[at][row], key: (row) => keys[row] };
  });
}

/** The rows in the order of their keys, with the empty ones last in either direction. */
function sorted(rows, keys, sign) {
  const isEmpty = (row) => keys[row] == null || keys[row] === "";
  const filled = rows.filter((row) => !isEmpty(row));
  const read = NUMBER_READERS.find((reader) => filled.every((row) => !isNaN(reader(keys[row]))));
  const compare = read ? (a, b) => read(a) - read(b) : NATURAL_ORDER.compare;
  return filled.sort((a, b) => sign * compare(keys[a], keys[b])).concat(rows.filter(isEmpty));
}
