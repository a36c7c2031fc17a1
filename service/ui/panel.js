// A place for a result, under a line that says where it came from or why it is not current.

import { ApiError } from "./api.js";

const LONG_SECONDS = 5;

export class Panel {
  #message = element("p", { role: "status" });
  #button = element("button.small", { type: "button", hidden: "" });
  #line = element("div.status", this.#message, this.#button);
  #result = element("div.result");
  #running = null;

  constructor(holder) {
    holder.append(this.#line, this.#result);
  }

  /** Shows the {caption, content} that `work(signal)` gives, in place of any earlier work's. */
  async run(work) {
    const retry = ["Try again", () => this.run(work)];
    const cancel = ["Cancel", () => this.outdate("Cancelled.", retry)];
    this.#stop();
    const { signal } = (this.#running = new AbortController());
    this.#say("working", "Working…", cancel);
    const timer = setTimeout(() => {
      if (!signal.aborted) this.#say("waiting", "The server has not answered yet.", cancel);
    }, LONG_SECONDS * 1000);
    try {
      const { caption, content } = await work(signal);
      signal.throwIfAborted();
      this.#result.replaceChildren(...[content].flat(2).filter(Boolean));
      this.#say("current", caption);
    } catch (error) {
      if (signal.aborted) return;
      const isKnown = error instanceof ApiError;
      const message = isKnown ? sentence(error.message) : "The page could not show this answer.";
      this.#say("failed", message, error.isPassing || error.status === 401 ? retry : null);
      if (!isKnown) throw error;
    } finally {
      clearTimeout(timer);
    }
  }

  /** Stops any work, and marks the result as no longer that of the inputs. */
  outdate(message, action = null) {
    this.#stop();
    this.#say("outdated", message, action);
  }

  /** Stops any work, because more is about to start. */
  expect() {
    this.#stop();
    this.#say("working", "Working…");
  }

  clear() {
    this.#stop();
    this.#result.replaceChildren();
    this.#say("empty", "");
  }

  #stop() {
    this.#running?.abort();
  }

  #say(state, message, action = null) {
    const isStale = state !== "current" && this.#result.hasChildNodes();
    const warning = isStale && state !== "working" ? " The answer below is out of date." : "";
    this.#line.dataset.state = state;
    this.#message.textContent = message + warning;
    this.#button.hidden = !action;
    [this.#button.textContent, this.#button.onclick] = action ?? ["", null];
    this.#result.classList.toggle("stale", isStale);
    this.#result.inert = isStale;
  }
}

/** Names what a result is of, and the model, version and rule that gave it. */
export function caption(subject, { model, version, rule }) {
  const parts = [subject, `${model} version ${version}`, rule && `rule ${rule}`];
  return parts.filter(Boolean).join(" · ");
}

/** The server's messages are phrases. One that starts with a file's name keeps its spelling. */
export function sentence(message) {
  const text = message.replace(/^[a-z]+(?=[ :])/, (word) => word[0].toUpperCase() + word.slice(1));
  return text.endsWith(".") ? text : `${text}.`;
}
