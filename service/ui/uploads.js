// The controls that choose a file and say how to read it, and the sending of that file.

import { call, pinned } from "./api.js";
import { recall, remember } from "./storage.js";

export class Upload {
  #chooser;
  #options;

  /** Fills `holder` with the controls. A change to any of them calls `changed`. */
  constructor(holder, changed) {
    holder.append(document.getElementById("upload").content.cloneNode(true));
    this.#chooser = holder.querySelector("[type=file]");
    this.#options = holder.querySelector("details");
    for (const control of this.#controls) {
      const name = `${holder.id} ${control.name}`;
      control.value = recall(name) ?? "";
      control.addEventListener("input", () => remember(name, control.value));
      this.#options.open ||= Boolean(control.value);
    }
    holder.addEventListener("change", changed);
    // Choosing a file again, once it is mended, counts to the browser as choosing nothing.
    this.#chooser.addEventListener("cancel", () => this.file && changed());
  }

  get file() {
    return this.#chooser.files[0];
  }

  get #controls() {
    return [...this.#options.querySelectorAll("[name]")];
  }

  forgetFile() {
    this.#chooser.value = "";
  }

  /** Posts a file with the options. An error that names one of them opens them. */
  async send(path, choice, file, signal) {
    const options = Object.fromEntries(this.#controls.map(({ name, value }) => [name, value]));
    const query = { ...pinned(choice), ...options, name: file.name };
    if (file !== this.file) query.encoding = query.sheet = null; // pasted text has neither
    try {
      return await call(path, { query, body: file, signal });
    } catch (error) {
      const isNamed = ({ labels }) => error.message.includes(`“${labels[0].firstChild.data.trim()}”`);
      this.#options.open ||= this.#controls.some(isNamed);
      throw error;
    }
  }
}
