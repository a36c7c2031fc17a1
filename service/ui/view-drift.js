// The view "Drift": how the server's recent requests differ from the training rows.

import { call, pinned } from "./api.js";
import { caption, Panel } from "./panel.js";

const panel = new Panel(document.getElementById("drift"));

let choice = null;

export function show(chosen) {
  choice = chosen;
  panel.clear();
  refresh();
}

function refresh() {
  panel.run(async (signal) => {
    const drift = await call("drift", { query: { model: pinned(choice).model }, signal });
    const time = new Date().toLocaleTimeString("en-GB");
    const subject = `Requests in the ${duration(drift.seconds)} before ${time}`;
    return { caption: caption(subject, drift), content: driftCard(drift) };
  });
}

function duration(seconds) {
  if (seconds > 7200) return plural(Math.round(seconds / 3600), "hour");
  return seconds > 120 ? plural(Math.round(seconds / 60), "minute") : plural(seconds, "second");
}

document.getElementById("refresh-drift").addEventListener("click", refresh);
