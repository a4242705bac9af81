// Drawings of the printer, from the front and from above, with suspect parts and readings.

import { h, svg } from "./dom.js";
import {
  alertTone,
  catalogue,
  change,
  hertz,
  micrometres,
  partName,
  partOf,
  playWords,
  towerWords,
} from "./words.js";

const TOWER_RADIUS = 124;
const HEIGHT = 250;
const ENDS = { carriage: { radius: 104, z: 190 }, platform: { radius: 30, z: 72 } };
const ROD_OFFSET = 17;
const BELT_RADIUS = 106;
const BED_RADIUS = 60;
// With a steeper tilt, one rod of each front pair would hide the other.
const TILT = 0.22;

// A view maps a point to the screen: `radius` towards a tower, `z` up and `across` to its left.
const projection =
  (screenY) =>
  (tower, radius, z, across = 0) => {
    const angle = (catalogue.angles[tower] * Math.PI) / 180;
    const x = radius * Math.cos(angle) - across * Math.sin(angle);
    const y = radius * Math.sin(angle) + across * Math.cos(angle);
    return [+x.toFixed(1), +screenY(y, z).toFixed(1)];
  };
const front = projection((y, z) => -z - y * TILT);
const above = projection((y) => -y);

const line = (kind, points) => svg("polyline", { class: kind, points: points.join(" ") });
const shape = (kind, points) => svg("polygon", { class: kind, points: points.join(" ") });
const dot = (kind, [cx, cy], r) => svg("circle", { class: kind, cx, cy, r });
const text = (kind, [x, y], words) => svg("text", { class: kind, x, y }, words);

const towers = () => Object.keys(catalogue.angles);
const frame = (view, z) => towers().map((tower) => view(tower, TOWER_RADIUS, z));
const joint = (view, tower, side, end) =>
  view(tower, ENDS[end].radius, ENDS[end].z, side === "left" ? ROD_OFFSET : -ROD_OFFSET);
const rod = (view, tower, side) => Object.keys(ENDS).map((end) => joint(view, tower, side, end));
const belt = (view, tower) => [10, HEIGHT - 10].map((z) => view(tower, BELT_RADIUS, z));

function platform(view) {
  const corners = (tower) => ["right", "left"].map((side) => joint(view, tower, side, "platform"));
  return shape("platform", towers().flatMap(corners));
}

function arm(view, tower) {
  const { radius, z } = ENDS.carriage;
  const outline = [
    [0, 0, ROD_OFFSET],
    [0, 0, -ROD_OFFSET],
    [12, 20, -9],
    [12, 20, 9],
  ];
  return [
    shape(
      "carriage",
      outline.map(([out, up, across]) => view(tower, radius + out, z + up, across)),
    ),
    ["left", "right"].map((side) => line("rod", rod(view, tower, side))),
  ];
}

const joints = (view) =>
  towers()
    .flatMap((tower) => ["left", "right"].flatMap((side) => rod(view, tower, side)))
    .map((at) => dot("joint", at, 3.2));

function mark(view, { part: { tower, side, end }, kind }) {
  const ring = (at) => [dot("halo", at, 7), dot("part", at, 5.5)];
  const stroke = (ends) => [line("halo", ends), line("part", ends)];
  let drawn;
  if (end) drawn = [stroke(rod(view, tower, side)), ring(joint(view, tower, side, end))];
  else if (side) drawn = [stroke(rod(view, tower, side)), rod(view, tower, side).map(ring)];
  else if (view === front) drawn = stroke(belt(view, tower));
  else
    drawn = [
      dot("halo", view(tower, TOWER_RADIUS, 0), 14),
      dot("part", view(tower, TOWER_RADIUS, 0), 11),
    ];
  return svg(
    "g",
    {
      class: `suspect ${alertTone({ kind })}`,
      "data-part": [tower, side ?? "belt", end].filter(Boolean).join(" "),
    },
    drawn,
  );
}

function fromTheFront(suspects) {
  const upright = (tower) => [
    line(
      "tower",
      [0, HEIGHT].map((z) => front(tower, TOWER_RADIUS, z)),
    ),
    line("belt", belt(front, tower)),
  ];
  const nozzle = [
    [-8, 0],
    [8, 0],
    [8, 20],
    [0, 31],
    [-8, 20],
  ].map(([x, y]) => [x, y - ENDS.platform.z]);
  const name = (tower) => {
    const [x, y] = front(tower, TOWER_RADIUS, tower === "C" ? HEIGHT + 26 : -24);
    return [text("letter", [x, y], tower), text("where", [x, y + 14], catalogue.places[tower])];
  };
  return svg(
    "svg",
    { class: "delta", viewBox: "-142 -320 284 378", "aria-hidden": "true" },
    shape("frame base", frame(front, 0)),
    upright("C"),
    svg("ellipse", { class: "bed", cy: -6, rx: BED_RADIUS, ry: BED_RADIUS * TILT }),
    arm(front, "C"),
    shape("nozzle", nozzle),
    platform(front),
    ["A", "B"].map((tower) => [upright(tower), arm(front, tower)]),
    joints(front),
    shape("frame", frame(front, HEIGHT)),
    suspects.map((suspect) => mark(front, suspect)),
    towers().map(name),
  );
}

function towerLabel(tower, checkup) {
  const reading = checkup?.towers.find((each) => each.tower === tower);
  if (!reading) return text("letter", above(tower, TOWER_RADIUS + 30, 0), tower);
  const [x, y] = above(tower, TOWER_RADIUS, 0);
  const top = y < 0 ? y - 46 : y + 30;
  return [
    text("reading strong", [x, top], `${tower} · ${hertz(reading)}`),
    text("reading", [x, top + 18], change(reading)),
  ];
}

function rodLabel(reading) {
  const { tower, side } = partOf(reading.state);
  return text("reading", above(tower, 72, 0, side === "left" ? 60 : -60), micrometres(reading));
}

/** The top view, in which left and right cannot be mistaken. It also serves as a rig's icon. */
export function fromAbove(suspects, checkup) {
  const viewBox = checkup ? "-160 -184 320 308" : "-150 -168 300 268";
  return svg(
    "svg",
    { class: "delta plan", viewBox, "aria-hidden": "true" },
    shape("frame base", frame(above, 0)),
    towers().map((tower) => [dot("post", above(tower, TOWER_RADIUS, 0), 11), arm(above, tower)]),
    platform(above),
    suspects.map((suspect) => mark(above, suspect)),
    towers().map((tower) => towerLabel(tower, checkup)),
    checkup?.rods.map(rodLabel),
  );
}

/** A suspect is {part, kind}. A part with no side is the belt, and with no end the whole rod. */
export function delta(suspects, checkup) {
  const described = [
    "The printer",
    ...suspects.map(({ part }) => `Marked: ${partName(part)}`),
    ...(checkup?.towers ?? []).map((each) => `Tower ${each.tower}: ${towerWords(each)}`),
    ...(checkup?.rods ?? []).map(playWords),
  ];
  return h(
    checkup ? "div.views.measured" : "div.views",
    { role: "img", "aria-label": described.join(". ") },
    fromTheFront(suspects),
    h("div", null, fromAbove(suspects, checkup), h("p.muted", null, "From above")),
  );
}
