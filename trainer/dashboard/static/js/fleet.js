// A summary of all rigs, with those that need attention first.

import { fromAbove } from "./delta.js";
import { h, prose, region } from "./dom.js";
import { safetyWords } from "./safety.js";
import { empty, pill } from "./widgets.js";
import { plural, when } from "./words.js";

const FILTER_FROM = 9;
const GROUPS = [
  ["no", "bad", "not safe"],
  ["unknown", "calm", "not known"],
  ["wear", "warn", "wearing"],
  ["yes", "good", "safe to print"],
];

// Only the answer changes the order, so that tiles do not jump as printers move.
const urgency = (rig) => GROUPS.findIndex(([answer]) => answer === rig.safety.answer);
const byName = new Intl.Collator(undefined, { numeric: true }).compare;

function facts(rig) {
  return [
    rig.state === "offline" && rig.heard_at && `Offline since ${when(rig.heard_at)}`,
    rig.printer === "printing" && "Printing",
    rig.alerts.length > 0 && rig.alerts.every((alert) => alert.acknowledged) && "Acknowledged",
    rig.muted && "Muted",
  ].filter(Boolean);
}

function newTile(name) {
  return region("li", ({ tone, title, why, age }, suspects, more) =>
    h(
      `a.tile.${tone}`,
      { href: `#/rigs/${name}`, name },
      fromAbove(suspects),
      h(
        "div",
        null,
        h("h2", null, name),
        h("p.verdict", null, title),
        tone !== "good" && h("p.small", null, prose(why)),
        h("p.muted.small", null, [age, ...more].join(" · ")),
      ),
    ),
  );
}

function summary(answers) {
  const count = (answer) => answers.filter((each) => each === answer).length;
  return [
    h("h1", null, plural(answers.length, "rig")),
    GROUPS.map(
      ([answer, tone, words]) => count(answer) > 0 && pill(tone, `${count(answer)} ${words}`),
    ),
  ];
}

export function fleetView() {
  const tiles = new Map();
  const heading = region("div.row", summary);
  const list = h("ul.tiles");
  const filter = h("input", {
    type: "search",
    placeholder: "Find a rig",
    "aria-label": "Find a rig",
    oninput: draw,
  });
  const none = region(
    "div",
    (total, found) =>
      !found &&
      (total
        ? empty("No rig has such a name", "Clear the search to see them all.")
        : empty("No rigs yet", prose("Add one with `rigwatch init --rig NAME`"))),
  );
  let rigs = [];

  function draw() {
    const wanted = rigs
      .filter((rig) => rig.name.toLowerCase().includes(filter.value.trim().toLowerCase()))
      .sort((a, b) => urgency(a) - urgency(b) || byName(a.name, b.name))
      .map((rig) => {
        if (!tiles.has(rig.name)) tiles.set(rig.name, newTile(rig.name));
        tiles.get(rig.name).show(safetyWords(rig), rig.suspects, facts(rig));
        return tiles.get(rig.name);
      });
    if (
      wanted.length !== list.children.length ||
      wanted.some((tile, n) => tile !== list.children[n])
    ) {
      list.replaceChildren(...wanted);
    }
    heading.show(rigs.map((rig) => rig.safety.answer));
    none.show(rigs.length, wanted.length > 0);
    filter.hidden = rigs.length < FILTER_FROM;
  }

  return {
    element: h("div.stack", null, h("div.row.apart", null, heading, filter), list, none),
    update(overview) {
      rigs = overview.rigs;
      draw();
    },
  };
}
