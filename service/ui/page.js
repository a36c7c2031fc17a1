// Connects the page's forms to the service.
"use strict";

const MOST_VOTES = 500_000; // rows × members that are fetched for one table

const byId = (id) => document.getElementById(id);
const show = (id, ...nodes) => byId(id).replaceChildren(...nodes.flat());

let models = [];
let model = null;
let fields = [];

/** The version is pinned, so that a promotion cannot come between a prediction and its votes. */
function choice() {
  return { model: `${model.model}:${model.version}`, rule: byId("rule").value };
}

/** Runs `ask`, and then `draw` on its answer unless the form was sent again in the meantime. */
async function send(form, ask, draw) {
  const [ticket, asked] = [(form.ticket = Symbol()), model];
  const isCurrent = () => form.ticket === ticket && model === asked;
  const message = form.querySelector(":scope > .error");
  message.textContent = "";
  form.setAttribute("aria-busy", "true");
  try {
    const answer = await ask();
    if (isCurrent()) draw(answer);
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    if (error.status === 401) askForKey();
    else if (isCurrent() && !(form.id === "one-form" && blameField(fields, error.message))) {
      message.textContent = error.message;
    }
  } finally {
    if (form.ticket === ticket) form.removeAttribute("aria-busy");
  }
}

async function predict(body) {
  const options = choice();
  const { members, probabilities, coverage } = model;
  const ask = (level) =>
    call(
      "predict",
      { ...options, probabilities: probabilities.includes(options.rule), coverage: level },
      body,
    );
  const answer = await ask(coverage.includes(options.rule) ? COVERAGE : null).catch((error) => {
    if (error.message.startsWith("coverage")) return ask(null); // trained on a handful of rows
    throw error;
  });
  const affordable = answer.predictions.length * members <= MOST_VOTES;
  return [answer, affordable ? await call("ensemble/members", options, body) : null];
}

function predictOne() {
  clearBlame(fields);
  const instance = Object.fromEntries(fields.map((field) => [field.name, field.read()]));
  byId("one-result").classList.add("stale");
  return send(
    byId("one-form"),
    () => predict({ instances: [instance] }),
    ([answer, ballot]) => {
      show("one-result", answerCards(model, answer, ballot, 0));
      byId("one-result").classList.remove("stale");
    },
  );
}

function predictMany() {
  const body = byId("rows-file").files[0] ?? new Blob([byId("pasted").value]);
  show("many-list");
  show("many-result");
  return send(
    byId("many-form"),
    () => predict(body),
    ([answer, ballot]) => {
      const choose = (row) => show("many-result", answerCards(model, answer, ballot, row));
      show("many-list", predictionList(model, answer, ballot, choose));
      if (answer.predictions.length) choose(0);
    },
  );
}

function evaluate(options, file) {
  show("evaluation");
  const draw = (evaluation) => show("evaluation", findings(evaluation));
  return send(byId("evaluate-form"), () => call("evaluate", options, file), draw);
}

function chooseModel() {
  model = models[byId("model").selectedIndex];
  history.replaceState(null, "", `#${model.model}`);
  const { features, example, rules, target, classes, members, version } = model;
  const values = example.instances[0];
  fields = features
    .filter((feature) => feature.kind !== "ignored")
    .map((feature) => featureField(feature, values[feature.name]));
  show(
    "fields",
    fields.map((field) => field.node),
  );
  show(
    "rule",
    rules.map((name) => new Option(name, name, false, name === model.rule)),
  );
  byId("rule-choice").hidden = rules.length < 2;
  byId("about").textContent =
    `Version ${version} predicts ${target} (${classes ? `${classes.length} classes` : "a number"}) ` +
    `from ${plural(fields.length, "feature")}, with ${plural(members, "member")}.`;
  byId("pasted").placeholder = `${Object.keys(values)}\n${Object.values(values)}`;
  byId("evaluate-hint").textContent =
    `A CSV file with the model's columns and “${target}”, of rows that it was not trained on.`;
  byId("one-result").replaceChildren();
  chooseRule();
}

function chooseRule() {
  for (const id of ["many-list", "many-result", "evaluation"]) show(id);
  for (const message of byId("workspace").querySelectorAll("form > .error"))
    message.textContent = "";
  predictOne();
}

function showWorkspace(isOpen) {
  byId("workspace").hidden = byId("model-choice").hidden = !isOpen;
  byId("key-form").hidden = isOpen;
}

function askForKey() {
  showWorkspace(false);
  byId("key-form").querySelector(".error").textContent = apiKey.get()
    ? "That key was refused."
    : "";
  byId("key").focus();
}

async function start() {
  try {
    const catalogue = await call("models");
    models = catalogue.models;
    if (!models.length)
      throw new ApiError(404, "This server has no model yet. Train one, then reload.");
    const names = models.map((found) => found.model);
    const linked = names.find((name) => location.hash === `#${encodeURIComponent(name)}`);
    const wanted = linked ?? catalogue.default;
    show(
      "model",
      names.map((name) => new Option(name, name, false, name === wanted)),
    );
    showWorkspace(true);
    chooseModel();
  } catch (error) {
    if (error.status === 401) askForKey();
    else byId("page-error").textContent = error.message;
  }
}

function onSubmit(id, action) {
  byId(id).addEventListener("submit", (event) => {
    event.preventDefault();
    action();
  });
}

onSubmit("key-form", () => {
  apiKey.set(byId("key").value.trim());
  start();
});
onSubmit("one-form", async () => {
  await predictOne();
  if (!byId("one-result").matches(".stale"))
    byId("one-result").scrollIntoView({ block: "nearest" });
});
onSubmit("many-form", predictMany);
onSubmit("evaluate-form", () => evaluate(choice(), byId("labelled-file").files[0]));
byId("held-out").addEventListener("click", () => evaluate({ model: choice().model }));
byId("one-form").addEventListener("reset", () => setTimeout(predictOne));
byId("pasted").addEventListener("input", () => (byId("rows-file").value = ""));
byId("model").addEventListener("change", chooseModel);
byId("rule").addEventListener("change", chooseRule);
document.querySelector(".switch").addEventListener("change", ({ target }) => {
  for (const view of document.querySelectorAll("[data-view]")) {
    view.hidden = view.dataset.view !== target.value;
  }
});
start();
