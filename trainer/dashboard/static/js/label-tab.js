// The Label tab: the recordings, the stretches most worth labelling, and the labels so far.

import { h, prose, region } from "./dom.js";
import { editorCard } from "./editor.js";
import { askToRecord, isBaseline, undo } from "./labelling.js";
import { button, card, empty, pill } from "./widgets.js";
import { amount, stateName, stateTone, verdictName, when } from "./words.js";

const FOLLOW_MS = 5000;
const REASONS = {
  alert: ["bad", "Raised an alert"],
  checkup: ["warn", "Odd check-up"],
  unknown: ["warn", "Unfamiliar"],
  uncertain: ["info", "Model is unsure"],
  different: ["off", "Unlike the rest"],
};

function suggestion(editor, { range, recording, reason, guess }) {
  const rate = recording.rate_hz;
  const words = [
    amount(range.stop - range.start, rate),
    guess && `best guess: ${verdictName(guess)}`,
  ];
  const content = [
    h(
      "span.grow",
      null,
      h("strong", null, recording.file ?? when(recording.began_at + range.start / rate)),
      h("span.muted.small", null, words.filter(Boolean).join(" · ")),
    ),
    pill(...REASONS[reason]),
  ];
  return h(
    "li",
    null,
    button(content, () => editor.offer(range, guess), "line"),
  );
}

function totals(labelled, rate) {
  const states = Object.entries(labelled).sort(([a], [b]) => (b === "normal") - (a === "normal"));
  if (!states.length)
    return empty(
      "No labels yet",
      "Start with healthy: record two check-ups with everything tight.",
    );
  const most = Math.max(...Object.values(labelled));
  return h(
    "ul.totals",
    null,
    states.map(([state, samples]) =>
      h(
        `li.${stateTone(state)}`,
        null,
        h("span", null, stateName(state)),
        h("span.bar", null, h("span", { style: { width: `${(100 * samples) / most}%` } })),
        h("span.muted", null, amount(samples, rate)),
      ),
    ),
  );
}

/** The place in an address such as `label?recording=…&start=…&stop=…`. */
function linkedPlace() {
  const { recording, start, stop } = Object.fromEntries(
    new URLSearchParams(location.hash.split("?")[1]),
  );
  return { recording, range: +stop > +start ? { start: +start, stop: +stop } : undefined };
}

export function labelTab(api, signal) {
  const editor = editorCard(api, signal);
  const queue = region("div", (found, problem) => {
    if (problem) return h("p.problem", null, prose(problem));
    if (!found) return h("p.muted", null, "Looking through the recordings…");
    if (!found.length)
      return empty(
        "Nothing to ask about",
        "Stretches that would teach the model most show here as the printer works.",
      );
    return [
      h(
        "ul.queue",
        null,
        found.map((each) => suggestion(editor, each)),
      ),
      h("p.muted.small", null, "Label a stretch only if you know what state the printer was in."),
    ];
  });
  const sums = region("div", totals);
  const latest = region(
    "div",
    (label) =>
      label &&
      h(
        "div.row.apart.latest",
        null,
        h(
          "p.muted.small.grow",
          null,
          `Latest: ${isBaseline(label) ? "a repair" : stateName(label.state)}, ${when(label.at)}`,
        ),
        button("Undo", () => undo(api, label)),
      ),
  );
  const tools = region("div.row", (labelled, online, busy) => {
    const next = labelled.normal ? null : "normal";
    return [
      button("Record a state", () => askToRecord(api, labelled, next), "", {
        disabled: !online || busy,
      }),
      Object.keys(labelled).length > 0 &&
        button("Train", () => api.post("train"), "primary", { disabled: busy }),
    ];
  });
  const loadSuggestions = () =>
    api.get("queue").then(
      (found) => queue.show(found),
      (error) => queue.show(null, error.message),
    );
  let link = linkedPlace();
  let seen;
  let followed = {};
  queue.show(null);

  return {
    element: h(
      "div.stack",
      null,
      editor,
      h(
        "div.pair",
        null,
        card("worth", "Worth labelling", button("Look again", loadSuggestions, "quiet"), queue),
        card("labels", "Labels", tools, sums, latest),
      ),
    ),
    update(rig) {
      editor.setLabelled(rig.labelled);
      sums.show(rig.labelled, rig.reported?.rate_hz);
      tools.show(rig.labelled, rig.online, rig.job?.status === "running");
      const revision = `${rig.label_revision} ${rig.newest_model} ${rig.recordings > 0}`;
      const hasGrown =
        rig.samples !== followed.samples && performance.now() > followed.at + FOLLOW_MS;
      if (revision === seen && !hasGrown) return;
      followed = { samples: rig.samples, at: performance.now() };
      if (revision === seen) return void editor.follow();
      seen = revision;
      // The plot comes first: the queue takes longer.
      editor.reload(link).then(loadSuggestions);
      link = undefined;
      api.get("labels").then(
        ([label]) => latest.show(label ?? null),
        () => (seen = null),
      );
    },
  };
}
