// The view "One row": a form whose answer follows each edit.

import { answerRow, predictionText } from "./answers.js";
import { featureWarnings, readingNote, usedFeatures } from "./features.js";
import { Field } from "./fields.js";
import { caption, Panel, sentence } from "./panel.js";
import { recall, remember } from "./storage.js";

const PAUSE_MS = 300; // in typing, after which the row is sent

const form = document.getElementById("one-form");
const holder = document.getElementById("one-result");
const panel = new Panel(holder);

let choice = null;
let fields = [];
let pause = null;

/** The values that differ from the example are kept by the model's name, for any version. */
const draftName = () => `form ${choice.model.model}`;

export function show(chosen) {
  const before = choice?.model;
  choice = chosen;
  if (before?.model !== choice.model.model) panel.clear();
  if (before !== choice.model) fillForm();
  predict();
}

function fillForm() {
  const focused = fields.find((field) => field.control === document.activeElement)?.feature.name;
  const example = Object.entries(choice.model.example.instances[0]);
  const values = new Map([...example, ...(recall(draftName()) ?? [])]);
  fields = usedFeatures(choice.model).map((one) => new Field(one, values.get(one.name)));
  document.getElementById("fields").replaceChildren(...fields.map((field) => field.node));
  fields.find((field) => field.feature.name === focused)?.control.focus();
}

function predict() {
  clearTimeout(pause);
  return panel.run(async (signal) => {
    const values = fields.map((field) => field.value);
    const { answer, content } = await answerRow(choice, values, signal).catch(blameField);
    const warnings = featureWarnings(answer);
    fields.forEach((field, at) =>
      field.annotate({
        reading: readingNote(field.feature, field.text, answer.readings[at][0]),
        warning: warnings.get(field.feature.name),
      }),
    );
    const predicted = `Predicted ${predictionText(choice.model, answer, 0)}`;
    return { caption: caption(predicted, answer), content };
  });
}

/** Moves an error about a cell to its field. */
function blameField(error) {
  const field = fields.find(({ feature }) => feature.name === error.feature);
  if (field) {
    for (const other of fields) other.annotate();
    field.annotate({ error: sentence(error.message.replace(/^row 1, feature (['"]).*?\1: /, "")) });
    error.message = `Correct the field “${error.feature}”.`;
  }
  throw error;
}

form.addEventListener("input", ({ target }) => {
  const field = fields.find(({ control }) => control === target);
  remember(draftName(), [...new Map(recall(draftName())).set(field.feature.name, field.value)]);
  field.annotate();
  panel.expect();
  clearTimeout(pause);
  pause = setTimeout(predict, PAUSE_MS);
});

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  await predict();
  const invalid = form.querySelector("[aria-invalid=true]");
  const isBelow = holder.offsetTop >= form.offsetTop + form.offsetHeight;
  if (invalid) invalid.focus();
  else if (isBelow || holder.getBoundingClientRect().top < 0) holder.scrollIntoView();
});

form.addEventListener("reset", (event) => {
  event.preventDefault();
  remember(draftName(), []);
  fillForm();
  predict();
});
