// How each member voted on one row.

const PARTY_COLOURS = [COLOURS.accent, COLOURS.contrast, "#129a8a", "#b5459b", "#d4b106"];

export function votesCard(model, answer) {
  return styled("votes", model.classes ? labelVotesCard(model, answer) : valueVotesCard(answer));
}

function labelVotesCard(model, { members, votes: [votes], predictions: [prediction], agreement }) {
  const parties = [...Map.groupBy(members.keys(), (at) => votes[at])]
    .map(([label, seats]) => ({ label, seats }))
    .sort(
      (a, b) =>
        (b.label === prediction) - (a.label === prediction) ||
        b.seats.length - a.seats.length,
    );
  const others = parties.splice(PARTY_COLOURS.length);
  // Of two classes, each has the colour of the contributions that point to it.
  const rank = ({ label }, at) => (model.positive == null ? at : Number(label !== model.positive));
  parties.forEach((party, at) => (party.colour = PARTY_COLOURS[rank(party, at)]));
  if (others.length) {
    const seats = others.flatMap((party) => party.seats);
    parties.push({ label: plural(others.length, "other"), seats, colour: COLOURS.faint });
  }
  const seats = parties.flatMap(({ seats: taken, colour }) =>
    taken.map((at) => ({ colour, text: `${members[at].id}: ${votes[at]}` })),
  );
  const agreeing = Math.round(agreement[0] * members.length);
  return card(
    "How the members voted",
    `${agreeing} of ${plural(members.length, "member")} voted for ${prediction}: an agreement of ` +
      `${percent(agreement[0], 0)}.`,
    chamberChart(seats),
    shareBars(
      parties.map(({ label, seats: { length }, colour }) => ({
        label,
        colour,
        share: length / members.length,
        text: plural(length, "vote"),
      })),
    ),
    rollCall(members, votes.map(String)),
    glossary("agreement"),
  );
}

function valueVotesCard({ members, votes: [values], predictions: [prediction], spread }) {
  const entries = members.map(({ id }, at) => ({ label: id, value: values[at] }));
  return card(
    "How the members voted",
    `The values of ${plural(members.length, "member")} have a spread, or standard deviation, ` +
      `of ${figure(spread[0])}.`,
    membersChart("Each member's value", entries, prediction, "vote"),
    rollCall(members, values.map(formatter(values))),
    glossary("spread"),
  );
}

function rollCall(members, votes) {
  const rows = members.map(({ id, kind, weight }, at) => [id, kind, percent(weight), votes[at]]);
  return disclosure("Every member's vote", table(["member", "kind", "weight", "vote"], rows, 2));
}

/** The members as seats in a half circle, filled from left to right. */
function chamberChart(seats) {
  const rings = Math.max(1, Math.round(Math.sqrt(seats.length / 4.2)));
  const gap = 0.6 / rings;
  const radii = Array.from({ length: rings }, (_, ring) => 1 - gap * ring);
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
  const height = 170;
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
