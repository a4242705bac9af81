// Starts the page: unlocks it, follows the address, and keeps the list of rigs fresh.

import { events, get, poll, setToken } from "./api.js";
import { h, prose, put, region } from "./dom.js";
import { fleetView } from "./fleet.js";
import { keepFocus } from "./focus.js";
import { rigView } from "./rig.js";
import { field } from "./widgets.js";
import { alertTitle, catalogue, when } from "./words.js";

const view = document.getElementById("view");
const place = document.getElementById("place");
const notices = region("div.stack", (texts) =>
  texts.map((text) => h("p.notice", null, prose(text))),
);
document.getElementById("notices").append(notices);

let session = new AbortController();
let shown = null;
let overview = null;

function route() {
  if (!overview) return;
  const [, section, name, tab] = location.hash.split("?")[0].split("/");
  if (!section && overview.rigs.length === 1)
    return location.replace(`#/rigs/${overview.rigs[0].name}`);
  shown?.leaving.abort();
  const leaving = new AbortController();
  const signal = AbortSignal.any([leaving.signal, session.signal]);
  const known = overview.rigs.some((rig) => rig.name === name);
  shown = { leaving, ...(known ? rigView(name, tab, signal) : fleetView()) };
  put(view, shown.element);
  put(place, shown.place);
  shown.update(overview);
  scrollTo(0, 0);
}

function announce(title, texts, isStale = false) {
  document.title = title ? `${title} · rigwatch` : "rigwatch";
  document.body.classList.toggle("stale", isStale);
  notices.show(texts.filter(Boolean));
}

async function refresh() {
  try {
    if (!catalogue.states.size) {
      const parts = await get("parts");
      Object.assign(catalogue, parts, { states: new Map(Object.entries(parts.states)) });
    }
    overview = await get("rigs");
  } catch (error) {
    if (session.signal.aborted) return;
    // An old "safe to print" must not look current.
    const age = overview && `What shows below is from ${when(overview.now)}, and may be wrong now`;
    return announce("Not connected", [error.message, age], true);
  }
  const alerting = overview.rigs.filter((rig) => rig.alerts.length);
  announce(alerting.length && `(${alerting.length}) ${alertTitle(alerting[0].alerts[0])}`, [
    overview.broker_problem,
    ...overview.warnings,
  ]);
  if (shown) shown.update(overview);
  else route();
}

function start() {
  session = new AbortController();
  poll(refresh, 2, session.signal, { hiddenSeconds: 20 });
}

function askForToken() {
  if (session.signal.aborted) return;
  session.abort();
  shown = overview = null;
  announce("Locked", []);
  const token = h("input", {
    type: "password",
    required: true,
    pattern: " *[!-~]+ *",
    autocomplete: "current-password",
  });
  const problem = h("p.problem", { role: "alert" });
  async function onsubmit(event) {
    event.preventDefault();
    setToken(token.value.trim());
    await get("parts").then(start, (error) => put(problem, prose(error.message)));
  }
  put(place);
  put(
    view,
    h(
      "form.card.stack.unlock",
      { onsubmit },
      h("h1", null, "Enter the token"),
      h(
        "p.muted",
        null,
        prose(
          "It is in `keys/dashboard.token`, in the workspace of the computer that runs `rigwatch serve`. This browser will remember it",
        ),
      ),
      field("Token", token),
      problem,
      h("button.primary", null, "Open the dashboard"),
    ),
  );
  token.focus();
}

events.addEventListener("locked", askForToken);
addEventListener("hashchange", route);
keepFocus();
start();
