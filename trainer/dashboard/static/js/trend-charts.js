// Three charts of the same check-ups: the health score, each tower's resonance, each rod's play.

import { AXIS_WIDTH, axis, chart, colour } from "./chart.js";
import { h } from "./dom.js";
import { catalogue, day, minute, scoreTone } from "./words.js";

// The play axis reaches at least this, so that a healthy printer's scatter does not fill the chart.
const LEAST_PLAY_UM = 50;

export const isRepair = (point) => point.repair !== null;

/** A line has its tower's colour, and a right rod's is dashed. */
function measures() {
  const towers = Object.keys(catalogue.angles);
  const rods = [...catalogue.states.values()]
    .map(({ part }) => part)
    .filter((part) => part?.end === "platform");
  const towerKeys = towers.map((tower, n) => h(`span.key.trace-${n}`, null, tower));
  return [
    {
      title: "Health score",
      scale: { range: [0, 105] },
      splits: () => [0, catalogue.fault_score, catalogue.healthy_score, 100],
      lines: [{ paint: "line", value: (point) => point.health }],
      isScore: true,
    },
    {
      title: "Resonance, Hz",
      keys: towerKeys,
      lines: towers.map((tower, n) => ({
        paint: `trace-${n}`,
        value: (point) => point.towers.find((each) => each.tower === tower)?.resonance_hz,
      })),
    },
    {
      title: "Play gained, µm",
      keys: [h("span.key.side", null, "left rod"), h("span.key.side.dashed", null, "right rod")],
      scale: { range: (_, __, most) => [0, 1.1 * Math.max(most, LEAST_PLAY_UM)] },
      lines: rods.map(({ state, tower, side }) => ({
        paint: `trace-${towers.indexOf(tower)}`,
        dash: side === "right" ? [5, 4] : undefined,
        value: (point) => point.rods.find((each) => each.state === state)?.play_um,
      })),
    },
  ];
}

function drawMarks(plot, points, isScore) {
  const { ctx, bbox } = plot;
  const scale = devicePixelRatio;
  const radius = Math.max(1.5 * scale, Math.min(3.5 * scale, bbox.width / points.length / 2.5));
  const paints = Object.fromEntries(
    ["accent", "good", "warn", "bad"].map((name) => [name, colour(name)()]),
  );
  let lastWord = -Infinity;
  ctx.save();
  Object.assign(ctx, {
    font: `${11 * scale}px system-ui, sans-serif`,
    textAlign: "center",
    textBaseline: "bottom",
  });
  points.forEach((point, n) => {
    const x = plot.valToPos(n, "x", true);
    if (isRepair(point)) {
      ctx.fillStyle = paints.accent;
      ctx.fillRect(x - scale / 2, bbox.top, scale, bbox.height);
      if (isScore && x - lastWord > 44 * scale)
        ctx.fillText("Repair", (lastWord = x), bbox.top - 2 * scale);
    } else if (isScore && point.health !== null) {
      ctx.fillStyle = paints[scoreTone(point.health)];
      ctx.beginPath();
      ctx.arc(x, plot.valToPos(point.health, "y", true), radius, 0, 2 * Math.PI);
      ctx.fill();
    }
  });
  ctx.restore();
}

function figure({ title, keys, scale, splits, lines, isScore }, onPoint, signal) {
  let points = [];
  function dates(_, ticks) {
    const word = new Set(points.map((each) => day(each.at))).size > 1 ? day : minute;
    return ticks.map((n) => (points[n] ? word(points[n].at) : ""));
  }
  const options = {
    padding: [isScore ? 16 : 6, 20, 0, 0],
    cursor: { y: false, points: { show: false }, drag: { x: false } },
    scales: { x: { time: false, range: () => [-0.5, points.length - 0.5] }, y: scale ?? {} },
    series: [
      {},
      ...lines.map(({ paint, dash }) => ({
        stroke: colour(paint),
        width: 1.5,
        dash,
        points: { ...(isScore && { show: false }), size: 4, fill: colour(paint) },
      })),
    ],
    axes: [
      axis({
        size: 22,
        space: 80,
        incrs: [1, 2, 5, 10, 20, 50, 100, 200, 500, 1000],
        values: dates,
        grid: { show: false },
      }),
      axis({ size: AXIS_WIDTH, space: 20, ...(splits && { splits }) }),
    ],
    hooks: {
      draw: [(plot) => drawMarks(plot, points, isScore)],
      setCursor: [(plot) => onPoint(points[plot.cursor.idx])],
    },
  };
  const box = h("div.chart", {
    role: "img",
    "aria-label": `${title}, at each check-up; the table below lists them`,
  });
  const legend = h("p.legend", null, h("span.grow", null, title), keys);
  const element = h("div", { hidden: true }, legend, box);
  const plot = chart(box, options, [[], ...lines.map(() => [])], signal);
  element.show = (latest) => {
    points = latest;
    const values = lines.map(({ value }) => points.map((point) => value(point) ?? null));
    element.hidden = values.flat().every((value) => value === null);
    plot.setData([[...points.keys()], ...values]);
  };
  return element;
}

/** `onPoint` takes the check-up or repair under the cursor, if there is one. */
export function trendCharts(onPoint, signal) {
  const figures = measures().map((measure) => figure(measure, onPoint, signal));
  const element = h("div", null, figures);
  element.show = (points) => {
    const drawn = points.filter(
      (point) => isRepair(point) || point.health !== null || point.towers.length,
    );
    for (const each of figures) each.show(drawn);
  };
  return element;
}
