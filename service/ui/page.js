// Keeps the page on the model and the view that its address names, as `#NAME/VIEW`.

import { ApiError, call } from "./api.js";
import { usedFeatures } from "./features.js";
import { Panel } from "./panel.js";
import { recall, remember } from "./storage.js";
import * as drift from "./view-drift.js";
import * as evaluate from "./view-evaluate.js";
import * as many from "./view-many.js";
import * as one from "./view-one.js";

// Each has `show({model, rule})`, which is called when it is in sight and that choice is new to it.
const VIEWS = { one, many, evaluate, drift };
const WATCH_MS = 3000; // between looks for a promotion

const byId = (id) => document.getElementById(id);
const loading = new Panel(byId("loading"));
const shown = new Map(); // each view's last choice

let choice = null;

function address() {
  const [name, view] = location.hash.slice(1).split("/");
  return { name: decoded(name), view: Object.hasOwn(VIEWS, view) ? view : "one" };
}

function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

function link(name, view) {
  return `#${encodeURIComponent(name)}/${view}`;
}

function followAddress() {
  if (choice?.model.model === address().name) showView();
  else openModel();
}

function openModel() {
  choice = null;
  byId("workspace").hidden = byId("rule-choice").hidden = byId("news").hidden = true;
  loading.run(async (signal) => {
    const { models, default: usual } = await call("models", { signal });
    if (!models.length) throw new ApiError(0, "This server has no model yet.");
    const name = address().name || (usual?.split(":")[0] ?? models[0].model);
    byId("model").replaceChildren(...models.map((found) => new Option(found.model, found.model)));
    byId("model").value = name;
    byId("model-choice").hidden = false;
    const model = models.find((found) => found.model === name);
    if (!model) throw new ApiError(404, `There is no model named “${name}”. Choose one above.`);
    history.replaceState(null, "", link(name, address().view));
    choose(model);
    return { caption: "" };
  });
}

function choose(model) {
  const { rules, target, classes, members, version } = model;
  const wanted = recall(`rule ${model.model}`);
  choice = { model, rule: rules.includes(wanted) ? wanted : model.rule };
  const option = (name) => new Option(name === model.rule ? `${name} (default)` : name, name);
  byId("rule").replaceChildren(...rules.map(option));
  byId("rule").value = choice.rule;
  byId("rule-choice").hidden = rules.length < 2;
  byId("about").textContent =
    `Version ${version} predicts ${target} (${classes ? `${classes.length} classes` : "a number"}) ` +
    `from ${plural(usedFeatures(model).length, "feature")}, with ${plural(members, "member")}.`;
  byId("workspace").hidden = false;
  showView();
}

function showView() {
  const { name, view } = address();
  for (const tab of byId("views").children) {
    const isOpen = tab.dataset.view === view;
    tab.href = link(name, tab.dataset.view);
    tab.setAttribute("aria-current", isOpen && "page");
    byId(`${tab.dataset.view}-view`).hidden = !isOpen;
    if (isOpen) document.title = `${name} · ${tab.textContent} · Asamblea`;
  }
  // Drift changes by itself, so it is fetched whenever it comes into sight.
  if (shown.get(view) !== choice || view === "drift") VIEWS[view].show(choice);
  shown.set(view, choice);
}

async function followPromotions() {
  const before = choice?.model;
  if (before && !document.hidden) {
    const path = `models/${encodeURIComponent(before.model)}`;
    // A failure is passed over: the visitor's own next request meets it too, and reports it.
    const live = await call(path, { signal: AbortSignal.timeout(10 * WATCH_MS) }).catch(() => null);
    if (live && live.version !== before.version && choice?.model === before) {
      byId("news").hidden = false;
      byId("news").textContent =
        `Version ${live.version} of ${live.model} is now live, in place of version ` +
        `${before.version}. The page has followed it.`;
      choose(live);
    }
  }
  setTimeout(followPromotions, WATCH_MS);
}

addEventListener("keyneeded", () => {
  choice = null;
  byId("unlocked").hidden = byId("model-choice").hidden = byId("rule-choice").hidden = true;
  byId("key-form").hidden = false;
  byId("key-error").textContent = recall("key") ? "That key was refused." : "";
  byId("key").focus();
});

byId("key-form").addEventListener("submit", (event) => {
  event.preventDefault();
  remember("key", byId("key").value.trim());
  byId("key-form").hidden = true;
  byId("unlocked").hidden = false;
  openModel();
});

byId("model").addEventListener("change", ({ target }) => {
  location.hash = link(target.value, address().view);
});

byId("rule").addEventListener("change", ({ target }) => {
  remember(`rule ${choice.model.model}`, target.value);
  choose(choice.model);
});

byId("rule-choice").title = GLOSSARY.rule;
addEventListener("hashchange", followAddress);
followAddress();
setTimeout(followPromotions, WATCH_MS);
