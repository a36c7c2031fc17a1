// The view "Many rows": a file or pasted rows, their answers, and any one of them in full.

import { answerRow } from "./answers.js";
import { featureWarnings, readingNote, spelled, usedFeatures } from "./features.js";
import { caption, Panel } from "./panel.js";
import { rowsCard } from "./rows-table.js";
import { recall, remember } from "./storage.js";
import { Upload } from "./uploads.js";

const pasted = document.getElementById("pasted");
const rowHolder = document.getElementById("many-result");
const list = new Panel(document.getElementById("many-list"));
const detail = new Panel(rowHolder);
const upload = new Upload(document.getElementById("many-upload"), predict);

let choice = null;

export function show(chosen) {
  choice = chosen;
  const features = usedFeatures(choice.model);
  const example = choice.model.example.instances[0];
  const lines = [features.map((f) => f.name), features.map((f) => spelled(f, example[f.name]))];
  const separator = features.some(({ decimal }) => decimal === ",") ? ";" : ",";
  pasted.placeholder = lines.map((cells) => cells.join(separator)).join("\n");
  predict();
}

/** Gives false if there are no rows to send. */
function predict() {
  list.clear();
  detail.clear();
  const file = upload.file ?? (pasted.value.trim() && new File([pasted.value], "Pasted text"));
  if (!file) return false;
  const asked = choice;
  list.run(async (signal) => {
    const answer = await upload.send("ui/predict-file", asked, file, signal);
    const open = async (row) => {
      await openRow(asked, answer, file.name, row);
      rowHolder.firstChild.scrollIntoView({ block: "nearest" });
    };
    openRow(asked, answer, file.name, 0);
    const content = rowsCard(asked.model, answer, file.name, open);
    return { caption: caption(file.name, answer), content };
  });
  return true;
}

/** The row is sent as the server read it, since the file's conventions may not be the model's. */
function openRow(asked, whole, fileName, row) {
  return detail.run(async (signal) => {
    const values = whole.readings.map((column) => column[row]);
    const { answer, content } = await answerRow(asked, values, signal);
    const cells = cellsCard(asked.model, whole, row, featureWarnings(answer));
    return {
      caption: caption(`Row ${row + 1} of ${fileName}`, answer),
      content: element("div.split", cells, element("div.stack", content)),
    };
  });
}

function cellsCard(model, { columns, cells, positions, readings }, row, warnings) {
  const features = usedFeatures(model);
  const entries = columns.map((name, at) => {
    const [text, used] = [cells[at][row], positions.indexOf(at)];
    const reading = used >= 0 && readingNote(features[used], text, readings[used][row]);
    const warning = warnings.get(features[used]?.name);
    const notes = [
      reading && element("span", reading),
      warning && element("span.warning", warning),
    ];
    const value = element("dd", text || "–", element("p.field-note", notes.filter(Boolean)));
    return element("div", element("dt", name), value);
  });
  return card(`Row ${row + 1}`, null, element("dl.cells", entries));
}

pasted.value = recall("pasted") ?? "";
pasted.addEventListener("input", () => {
  remember("pasted", pasted.value);
  upload.forgetFile();
  detail.clear();
  list.outdate("The rows have changed: choose “Predict rows”.");
});

document.getElementById("many-form").addEventListener("submit", (event) => {
  event.preventDefault();
  if (!predict()) list.outdate("Choose a file, or paste some rows.");
});
