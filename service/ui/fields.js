// A form field for each of a model's features.
"use strict";

const PLAIN_NUMBER = /^-?\d+(\.\d+)?$/;

/** Gives {name, node, control, read}. `read` gives the value as /predict takes it. */
function featureField(feature, example) {
  const choices = feature.kind === "boolean" ? [true, false] : feature.categories;
  const { control, read } = choices ? chooser(choices, example) : typed(feature.kind, example);
  return { name: feature.name, node: element("label.field", feature.name, control), control, read };
}

function chooser(choices, example) {
  const options = choices.map(
    (choice, at) => new Option(choice, at, choice === example, choice === example),
  );
  const control = element("select", new Option("(unknown)", ""), options);
  return { control, read: () => choices[control.value] ?? null };
}

function typed(kind, example) {
  // Plain text, so that the server judges every value, and dates in any form that it reads.
  const control = element("input", {
    value: example ?? "",
    placeholder: "unknown",
    autocomplete: "off",
  });
  const read = () => {
    const text = control.value.trim();
    const isNumber = kind === "number" && PLAIN_NUMBER.test(text) && Number.isFinite(Number(text));
    return isNumber ? Number(text) : text || null;
  };
  return { control, read };
}

/** Puts a message beside the field that it names. Gives false if it names none. */
function blameField(fields, message) {
  const names = ({ name }) => ["'", '"'].some((q) => message.includes(`feature ${q}${name}${q}`));
  const field = fields.find(names);
  if (!field) return false;
  field.node.after(element("p.error", { id: "field-error", role: "alert" }, message));
  field.control.setAttribute("aria-invalid", "true");
  field.control.setAttribute("aria-describedby", "field-error");
  field.control.focus();
  return true;
}

function clearBlame(fields) {
  document.getElementById("field-error")?.remove();
  for (const { control } of fields) {
    control.removeAttribute("aria-invalid");
    control.removeAttribute("aria-describedby");
  }
}
