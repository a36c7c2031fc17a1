// Builds the page's parts. Strings only ever become text nodes, so no label can turn into markup.
"use strict";

/** `element("p.note", {title: "x"}, "text", child)`. Null and false children are left out. */
function element(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  if (classes.length) node.classList.add(...classes);
  if (children[0]?.constructor === Object) {
    for (const [name, value] of Object.entries(children.shift())) node.setAttribute(name, value);
  }
  node.append(...children.flat().filter((child) => child != null && child !== false));
  return node;
}

function card(title, explanation, ...content) {
  const note = explanation && element("p.note", explanation);
  return element("section.card", element("h3", title), note || null, ...content);
}

function chapter(title, cards) {
  const present = cards.filter(Boolean);
  if (!present.length) return null;
  return element("section.chapter", element("h2", title), element("div.cards", present));
}

/** The head of a file that is about one model. */
function masthead(kind, name, version, ...about) {
  return element(
    "header.masthead",
    element(
      "div",
      element("p.note", element("span.brand", "Asamblea"), ` · ${kind}`),
      element("h1", name ?? "Model", version && element("small", ` version ${version}`)),
      element("p.note", about),
    ),
  );
}

function styled(name, node) {
  node.classList.add(name);
  return node;
}

/** The first `textColumns` columns hold text, and the others figures. */
function table(headings, rows, textColumns = 1) {
  const line = (tag) => (cells) =>
    element(
      "tr",
      cells.map((cell, at) => element(at < textColumns ? tag : `${tag}.figure`, cell)),
    );
  const head = element("thead", line("th")(headings));
  const body = element("tbody", rows.map(line("td")));
  return element("div.scroll", { tabindex: 0 }, element("table", head, body));
}

function disclosure(summary, content) {
  return element("details", element("summary", summary), content);
}

function notices(texts) {
  return texts?.length
    ? element(
        "ul.notices",
        texts.map((text) => element("li", text)),
      )
    : null;
}

/**
 * A function that writes numbers with enough digits to tell `values` apart: two digits of the
 * width of their range, and never fewer than the evaluation's own sentences have.
 */
function formatter(values) {
  const magnitude = (size) => Math.floor(Math.log10(size));
  const known = values.filter(Number.isFinite);
  const width =
    known.reduce((a, b) => Math.max(a, b), -Infinity) -
    known.reduce((a, b) => Math.min(a, b), Infinity);
  return (value) => {
    if (value == null) return "–";
    const size = Math.abs(value);
    // A width in the last digits of a float is only rounding.
    const needed = width > 1e-13 * size ? 1 - magnitude(width) : -Infinity;
    if (size && (size < 1e-5 || size >= 1e12)) {
      return value.toExponential(Math.max(2, needed + magnitude(size)));
    }
    const usual = size ? (size < 1 ? 2 : 3) - magnitude(size) : 3;
    const decimals = Math.min(20, Math.max(0, usual, needed));
    return value.toLocaleString("en", {
      minimumFractionDigits: decimals,
      maximumFractionDigits: decimals,
      roundingMode: "halfEven",
    });
  };
}

/** A number that stands alone. */
const figure = formatter([]);

function span(interval) {
  return interval ? interval.map(formatter(interval)).join(" to ") : "–";
}

function count(number) {
  return number.toLocaleString("en");
}

function percent(share, decimals = 1) {
  return share == null ? "–" : `${(100 * share).toFixed(decimals)}%`;
}

function plural(number, noun) {
  return `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
}

/** JSON in which an integer beyond 2⁵³ keeps its digits, since it may be a label. */
function parseExactly(text) {
  return JSON.parse(text, (_, value, context) =>
    Math.abs(value) > Number.MAX_SAFE_INTEGER && /^-?\d+$/.test(context?.source)
      ? context.source
      : value,
  );
}
