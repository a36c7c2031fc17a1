// Shows one row's prediction, and how each member voted on it.
"use strict";

const PARTY_COLOURS = [COLOURS.accent, COLOURS.contrast, "#129a8a", "#b5459b", "#d4b106"];
const MOST_LISTED_ROWS = 200;
const COVERAGE = 0.9;

/** `answer` comes from /predict and `ballot`, which may be null, from /ensemble/members. */
function answerCards(model, answer, ballot, row) {
  const cards = [predictionCard(model, answer, row)];
  if (ballot) cards.push((model.classes ? labelVotesCard : valueVotesCard)(ballot, row));
  return cards;
}

function shown(model, prediction) {
  return model.classes ? String(prediction) : figure(prediction);
}

function predictionCard(model, answer, row) {
  const level = percent(COVERAGE, 0);
  const { predictions, classes, probabilities, intervals, sets, warnings } = answer;
  const likeliest = probabilities?.[row]
    .map((share, at) => ({ label: classes[at], share, text: percent(share) }))
    .sort((a, b) => b.share - a.share)
    .filter(({ share }, at) => classes.length === 2 || (at < 5 && share >= 0.001))
    .map((bar) => ({ ...bar, colour: bar.label === predictions[row] ? null : COLOURS.faint }));
  return element(
    "section.card.prediction",
    element(
      "div",
      element("p.note", `Predicted ${model.target}`),
      element("p.headline", element("strong", shown(model, predictions[row]))),
      sets &&
        element("p.note", `${level} label set: ${sets[row].join(", ") || "none is sure enough"}`),
    ),
    likeliest && element("div", element("p.note", "Probability"), shareBars(likeliest)),
    intervals &&
      element(
        "div",
        element("p", element("strong", span(intervals[row]))),
        element("p.note", `Intervals like this hold the true value for about ${level} of rows.`),
      ),
    notices(warnings),
  );
}

function labelVotesCard({ members, votes, predictions, agreement }, row) {
  const parties = [...Map.groupBy(members.keys(), (at) => votes[row][at])]
    .map(([label, seats]) => ({ label, seats }))
    .sort(
      (a, b) =>
        (b.label === predictions[row]) - (a.label === predictions[row]) ||
        b.seats.length - a.seats.length,
    );
  const others = parties.splice(PARTY_COLOURS.length);
  parties.forEach((party, at) => (party.colour = PARTY_COLOURS[at]));
  if (others.length) {
    const seats = others.flatMap((party) => party.seats);
    parties.push({ label: plural(others.length, "other"), seats, colour: COLOURS.faint });
  }
  const seats = parties.flatMap(({ seats: taken, colour }) =>
    taken.map((at) => ({ colour, text: `${members[at].id}: ${votes[row][at]}` })),
  );
  const agreeing = Math.round(agreement[row] * members.length);
  return card(
    "How the members voted",
    `${agreeing} of ${plural(members.length, "member")} voted for ${predictions[row]}.`,
    chamberChart(seats),
    shareBars(
      parties.map(({ label, seats: { length }, colour }) => ({
        label,
        colour,
        share: length / members.length,
        text: plural(length, "vote"),
      })),
    ),
    rollCall(members, votes[row].map(String)),
  );
}

function valueVotesCard({ members, votes, predictions, spread }, row) {
  const [values, prediction] = [votes[row], predictions[row]];
  const description = "Each member's value";
  const entries = members.map(({ id }, at) => ({ label: id, value: values[at] }));
  return card(
    "How the members voted",
    `The values of ${plural(members.length, "member")} have a standard deviation of ` +
      `${figure(spread[row])}. That is their disagreement, not an interval for the truth.`,
    membersChart(description, entries, prediction, "vote"),
    rollCall(members, values.map(figure)),
  );
}

function rollCall(members, votes) {
  const rows = members.map(({ id, kind, weight }, at) => [id, kind, percent(weight), votes[at]]);
  return disclosure("Every member's vote", table(["member", "kind", "weight", "vote"], rows, 2));
}

/** The members as seats in a half circle, filled from left to right. */
function chamberChart(seats) {
  const count = Math.max(1, Math.round(Math.sqrt(seats.length / 4.2)));
  const gap = 0.6 / count;
  const radii = Array.from({ length: count }, (_, ring) => 1 - gap * ring);
  const places = [];
  let lengthLeft = radii.reduce((sum, radius) => sum + radius);
  for (const radius of radii) {
    const size = Math.round(((seats.length - places.length) * radius) / lengthLeft);
    for (let seat = 0; seat < size; seat++) {
      places.push({ radius, angle: Math.PI * (size > 1 ? seat / (size - 1) : 0.5) });
    }
    lengthLeft -= radius;
  }
  places.sort((a, b) => a.angle - b.angle);
  const height = 190;
  const dots = {
    x: places.map(({ radius, angle }) => -radius * Math.cos(angle)),
    y: places.map(({ radius, angle }) => radius * Math.sin(angle)),
    mode: "markers",
    marker: { color: seats.map((seat) => seat.colour), size: Math.min(24, 0.62 * gap * height) },
    cliponaxis: false,
    ...hover(seats.map((seat) => seat.text)),
  };
  return chart("The members as seats, coloured by their vote", [dots], {
    x: { visible: false, range: [-1, 1], constrain: "domain" },
    y: { visible: false, range: [0, 1], scaleanchor: "x", constrain: "domain" },
    margin: { l: 14, r: 14, t: 14, b: 14 },
    height,
  });
}

/** The predictions of many rows, each with a button that calls `choose(row)`. */
function predictionList(model, answer, ballot, choose) {
  const { predictions } = answer;
  const buttons = predictions.slice(0, MOST_LISTED_ROWS).map((_, row) => {
    const button = element(
      "button",
      { type: "button", "aria-pressed": row === 0 },
      `Row ${row + 1}`,
    );
    button.addEventListener("click", () => {
      for (const other of buttons) other.setAttribute("aria-pressed", other === button);
      choose(row);
    });
    return button;
  });
  const accord = (row) =>
    model.classes ? percent(ballot?.agreement[row], 0) : figure(ballot?.spread[row]);
  const rows = buttons.map((button, row) => [button, shown(model, predictions[row]), accord(row)]);
  const notes = [
    ballot ? "Choose a row to see its votes." : "Send fewer rows to see their votes.",
    buttons.length < predictions.length &&
      `The first ${buttons.length} are listed; “asamblea predict” writes them all to a file.`,
  ];
  return card(
    plural(predictions.length, "prediction"),
    notes.filter(Boolean).join(" "),
    table(["row", "prediction", model.classes ? "agreement" : "spread"], rows, 2),
  );
}
