// A recording's channels as two stacked charts, grouped by unit.

import { AXIS_WIDTH, RIGHT_PADDING, axis, chart, colour } from "./chart.js";
import { h, put } from "./dom.js";

const PER_CHART = 3;
const CHARTS = 2;
const TITLES = new Map([
  ["ax", "Acceleration"],
  ["wx", "Rotation"],
  ["roll", "Angle"],
  ["mx", "Magnetic field"],
]);
const SECONDS = [
  0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800,
].concat([1, 2, 3, 6, 12, 24, 48, 120, 240, 720].map((hours) => hours * 3600));

function groupsOf({ channels, units }) {
  const groups = [];
  channels.forEach((name, column) => {
    const last = groups.at(-1);
    if (last?.unit === units[column] && last.columns.length < PER_CHART) last.columns.push(column);
    else groups.push({ title: TITLES.get(name) ?? name, unit: units[column], columns: [column] });
  });
  return groups;
}

function chartOf(box, group, isLast, timed, tick, signal) {
  const series = group.columns.flatMap((_, n) => {
    const edge = { stroke: colour(`trace-${n}`), width: 0.8, points: { show: false }, pxAlign: 0 };
    return [edge, { ...edge }];
  });
  const options = {
    padding: [8, RIGHT_PADDING, isLast ? 0 : 8, 0],
    scales: { x: { time: false, auto: false } },
    series: [{}, ...series],
    bands: group.columns.map((_, n) => ({
      series: [2 * n + 1, 2 * n + 2],
      fill: colour(`trace-${n}`, "59"),
    })),
    axes: [
      axis({
        size: isLast ? 24 : 0,
        space: 72,
        ...(timed && { incrs: SECONDS }),
        values: (_, ticks, __, ___, step) =>
          ticks.map((value) => (isLast ? tick(value, step) : "")),
      }),
      axis({ size: AXIS_WIDTH, space: 26 }),
    ],
  };
  return chart(box, options, [[], ...series.map(() => [])], signal);
}

/** `tick(value, step)` formats the time axis; `reload` is called when other channels are chosen. */
export function signals(tick, reload, signal) {
  const menu = h("select.plain", { "aria-label": "Channels", hidden: true, onchange: reload });
  const element = h("div.signals");
  let groups = [];
  let layout;
  let charts = [];
  let replaced = new AbortController();
  let drawn;

  const chosen = () => groups.slice(+menu.value, +menu.value + CHARTS);

  function build(recording) {
    replaced.abort();
    replaced = new AbortController();
    const shown = chosen();
    const boxes = shown.map(({ title }) =>
      h("div.chart", { role: "img", "aria-label": `A plot of ${title}` }),
    );
    put(
      element,
      shown.map(({ title, unit, columns }, n) => [
        h(
          "p.legend",
          null,
          h("span.grow", null, title, unit && `, ${unit}`),
          columns.map((column, place) =>
            h(`span.key.trace-${place}`, null, recording.channels[column]),
          ),
        ),
        boxes[n],
      ]),
    );
    const gone = AbortSignal.any([signal, replaced.signal]);
    charts = shown.map((group, n) =>
      chartOf(boxes[n], group, n === shown.length - 1, recording.rate_hz, tick, gone),
    );
  }

  /** Adopts the recording's channels, and returns whether they are new. */
  element.adopt = (recording) => {
    const key = JSON.stringify([recording.channels, recording.units]);
    if (key === layout) return false;
    [layout, groups] = [key, groupsOf(recording)];
    const firsts = [...groups.keys()].filter((n) => n % CHARTS === 0);
    put(
      menu,
      firsts.map((n) =>
        h(
          "option",
          { value: n },
          groups
            .slice(n, n + CHARTS)
            .map((group) => group.title)
            .join(" · "),
        ),
      ),
    );
    menu.hidden = firsts.length < 2;
    return true;
  };

  element.query = () => ({
    points: Math.max(200, Math.min(1000, Math.round(element.clientWidth))),
    ...(groups.length && {
      columns: chosen()
        .flatMap((group) => group.columns)
        .join(","),
    }),
  });

  /** `x` places a sample number on the time axis. */
  element.draw = (plot, x, min, max) => {
    const wanted = chosen().flatMap((group) => group.columns);
    if (!wanted.every((column) => plot.columns.includes(column))) return;
    const key = `${layout} ${menu.value} ${Boolean(plot.recording.rate_hz)}`;
    if (key !== drawn) build(plot.recording);
    drawn = key;
    const xs = plot.low[0].map((_, n) => x(plot.start + (n + 0.5) * plot.step));
    chosen().forEach((group, n) => {
      const rows = group.columns.map((column) => plot.columns.indexOf(column));
      charts[n].setData([xs, ...rows.flatMap((row) => [plot.high[row], plot.low[row]])], false);
    });
    element.frame(min, max);
  };

  element.frame = (min, max) => charts.forEach((each) => each.setScale("x", { min, max }));
  element.menu = menu;
  return element;
}
