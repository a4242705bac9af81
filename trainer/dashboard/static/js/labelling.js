// The ways to make a label, a repair included, and to take one back.

import { delta } from "./delta.js";
import { h, region } from "./dom.js";
import { dialog, field, toast } from "./widgets.js";
import { catalogue, partOf, stateCalled, stateName } from "./words.js";

// These menu values are blank, so they cannot clash with a state's name.
const NONE = "";
const NEW = " ";

/** A menu of every known state and the rig's own, with a box for a new name. */
export function statePicker(labelled, chosen) {
  const option = (state) => h("option", { value: state }, stateName(state));
  const group = (label, states) =>
    states.length > 0 && h("optgroup", { label }, states.map(option));
  const known = [...catalogue.states.keys()];
  const own = [...new Set([...Object.keys(labelled), chosen])].filter(
    (state) => state && !known.includes(state),
  );
  const name = h("input", {
    maxlength: 64,
    required: true,
    placeholder: "Such as: worn fan",
    "aria-label": "The new state's name",
  });
  const menu = h(
    "select",
    { "aria-label": "State", required: true, onchange: () => sync() && name.focus() },
    h("option", { value: NONE, disabled: true }, "Choose a state…"),
    option("normal"),
    group(
      "Slack belt",
      known.filter((state) => partOf(state) && !partOf(state).side),
    ),
    group(
      "Loose joint",
      known.filter((state) => partOf(state)?.side),
    ),
    group("Your own", own),
    h("option", { value: NEW }, "Something else…"),
  );
  const sync = () => !(name.hidden = name.disabled = menu.value !== NEW);
  menu.value = chosen || NONE;
  sync();
  const element = h("div.picker", null, menu, name);
  element.state = () => (menu.value === NEW ? stateCalled(name.value) : menu.value);
  return element;
}

/** Undoing the label that holds a repair's baseline also removes the repair. */
export const isBaseline = (label) => label.origin === "repair";

export async function undo(api, label) {
  async function takeBack(what) {
    await api.post("labels/undo", { key: label.key });
    toast(`Took back ${what}`);
  }
  if (!isBaseline(label)) return takeBack(`the label ${stateName(label.state)}`);
  const content = h(
    "p.muted",
    null,
    "This removes the repair from the trend, with the healthy baseline that was recorded for it. The rig keeps its model until you roll back, or train and push.",
  );
  dialog("Remove the repair?", content, "Remove the repair", () => takeBack("the repair"));
}

/** Posts to `labels/<way>`, and offers to take the label back. */
export async function addLabel(api, way, body) {
  const { label, warning } = await api.post(`labels/${way}`, body);
  const text = `Labelled as ${stateName(label.state)}. ${warning ? `But ${warning}` : "Train and push to make it count"}`;
  toast(text, {
    actions: { Train: () => api.post("train"), Undo: () => undo(api, label) },
  });
}

export function askAboutAlert(api, labelled, alert) {
  const picker = statePicker(labelled, alert.state !== "unknown" && alert.state);
  const content = [
    h("p.muted", null, "The alert's samples get this label, and the next model learns from them."),
    picker,
  ];
  dialog("What did you find?", content, "Label", () =>
    addLabel(api, "alert", { alert: alert.id, state: picker.state() }),
  );
}

export function askIfFalse(api, alert) {
  const content = h(
    "p.muted",
    null,
    "Confirm only if you inspected the printer and nothing is loose. The alert's samples are labelled healthy, so the next model learns not to alert on them.",
  );
  dialog("Was this a false alarm?", content, "Nothing was wrong", () =>
    addLabel(api, "alert", { alert: alert.id, state: "normal" }),
  );
}

function lengthPicker() {
  const count = h("input", {
    type: "number",
    min: 1,
    max: 86400,
    value: 2,
    required: true,
    "aria-label": "How many",
  });
  const unit = h(
    "select",
    {
      "aria-label": "Check-ups or seconds",
      onchange: () => (count.value = unit.value === "seconds" ? 60 : 2),
    },
    h("option", { value: "checkups" }, "check-ups"),
    h("option", { value: "seconds" }, "seconds"),
  );
  const element = h("div.row.length", null, "For the next", count, unit);
  element.chosen = () => ({ unit: unit.value, count: count.valueAsNumber });
  return element;
}

export function askToRecord(api, labelled, state) {
  const picker = statePicker(labelled, state);
  const length = lengthPicker();
  const guide = region("div.guide", (chosen) => [
    delta(partOf(chosen) ? [{ part: partOf(chosen), kind: "fault" }] : []),
    h("p", null, catalogue.states.get(chosen)?.how ?? "Put the printer into that condition."),
  ]);
  function explain() {
    guide.hidden = !picker.state();
    guide.show(picker.state());
  }
  picker.addEventListener("change", explain);
  explain();
  dialog("Record a state", [picker, guide, length], "Start recording", () =>
    api.post("labels/live", { state: picker.state(), ...length.chosen() }),
  );
}

export function askAboutRepair(api) {
  const note = h("input", {
    maxlength: 200,
    required: true,
    placeholder: "Such as: new belt on tower A",
  });
  const count = h("input", { type: "number", min: 1, max: 10, value: 2, required: true });
  const insist = h("input", { type: "checkbox" });
  const content = [
    h(
      "p.muted",
      null,
      "After a new belt, hotend or sensor, a healthy printer vibrates differently. rigwatch takes the next check-ups as the new baseline, trains on them and pushes the model. Your fault labels stay.",
    ),
    field("What did you do?", note),
    field("How many check-ups?", count),
    h("label.check", null, insist, "Insist, even if a part still looks loose"),
  ];
  dialog("Record a repair", content, "Start recording", () =>
    api.post("repair", { note: note.value, checkups: count.valueAsNumber, insist: insist.checked }),
  );
}
