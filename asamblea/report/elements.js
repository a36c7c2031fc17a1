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

/** Rounds as the evaluation's own sentences do. */
function figure(value) {
  if (value == null) return "–";
  const size = Math.abs(value);
  if (size && (size < 1e-5 || size >= 1e12)) return value.toExponential(2);
  const decimals = size ? Math.max(0, (size < 1 ? 2 : 3) - Math.floor(Math.log10(size))) : 3;
  return value.toLocaleString("en", {
    minimumFractionDigits: decimals,
    maximumFractionDigits: decimals,
    roundingMode: "halfEven",
  });
}

function percent(share, decimals = 1) {
  return share == null ? "–" : `${(100 * share).toFixed(decimals)}%`;
}

function plural(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

/** JSON in which an integer beyond 2⁵³ keeps its digits, since it may be a label. */
function parseExactly(text) {
  return JSON.parse(text, (_, value, context) =>
    Math.abs(value) > Number.MAX_SAFE_INTEGER && /^-?\d+$/.test(context?.source)
      ? context.source
      : value,
  );
}
