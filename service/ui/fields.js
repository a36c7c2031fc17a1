// A form field for one feature. It holds text as typed, which only the server reads.

import { spelled } from "./features.js";

const MOST_NARROW_LETTERS = 15; // a longer name or choice takes the form's whole width
const MOST_WIDE_LETTERS = 32; // a longer choice is repeated below, as a menu cannot wrap its text

let fieldsMade = 0;

export class Field {
  #choices;
  #note;

  constructor(feature, value) {
    const id = `field-${fieldsMade++}`;
    this.feature = feature;
    this.#choices = feature.kind === "boolean" ? [true, false] : feature.categories;
    this.#note = element("p.field-note", { id: `${id}-note` });
    const texts = this.#choices?.map((choice) => spelled(feature, choice)) ?? [];
    const attributes = { id, "aria-describedby": this.#note.id, autocomplete: "off" };
    if (this.#choices) {
      const options = texts.map((text, at) => new Option(text, at));
      this.control = element("select", attributes, new Option("(unknown)", ""), options);
      this.control.selectedIndex = 1 + this.#choices.indexOf(value);
    } else {
      const placeholder = feature.required ? "required" : "unknown";
      const tag = feature.kind === "text" ? "textarea" : "input";
      this.control = element(tag, { ...attributes, placeholder });
      this.control.value = spelled(feature, value);
    }
    const label = element("label", { for: id }, feature.name);
    this.node = element("div.field", label, this.control, this.#note);
    const isLong = (text) => text.length > MOST_NARROW_LETTERS;
    const isWide = feature.kind === "text" || [feature.name, this.text, ...texts].some(isLong);
    this.node.classList.toggle("wide", isWide);
  }

  /** A choice's own label, the typed text, or null. */
  get value() {
    return this.#choices ? (this.#choices[this.control.value] ?? null) : this.text || null;
  }

  get text() {
    return this.#choices ? spelled(this.feature, this.value) : this.control.value.trim();
  }

  /** Replaces what is said below the field. */
  annotate({ reading, warning, error } = {}) {
    const whole = this.#choices && this.text.length > MOST_WIDE_LETTERS && this.text;
    const lines = [
      (reading || whole) && element("span", reading || whole),
      warning && element("span.warning", warning),
      error && element("span.error", error),
    ];
    this.#note.replaceChildren(...lines.filter(Boolean));
    this.control.setAttribute("aria-invalid", Boolean(error));
  }
}
