// What every chart shares: uPlot in the page's colours, at its box's width.

/* global uPlot */

export const AXIS_WIDTH = 44;
export const RIGHT_PADDING = 8;

const scheme = matchMedia("(prefers-color-scheme: dark)");

/** Returns a function, which uPlot calls at each redraw, because the colour scheme may change. */
export const colour =
  (name, alpha = "") =>
  () =>
    getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim() + alpha;

export const axis = (options) => ({
  stroke: colour("muted"),
  font: "11px system-ui, sans-serif",
  grid: { stroke: colour("grid"), width: 1 },
  ticks: { show: false },
  gap: 6,
  ...options,
});

/** The box's size comes from the style sheet. */
export function chart(box, options, data, signal) {
  const size = () => ({ width: box.clientWidth || 300, height: box.clientHeight || 100 });
  const defaults = {
    legend: { show: false },
    cursor: { show: false },
    padding: [8, RIGHT_PADDING, 0, 0],
  };
  const plot = new uPlot({ ...defaults, ...options, ...size() }, data, box);
  const observer = new ResizeObserver(() => plot.setSize(size()));
  observer.observe(box);
  scheme.addEventListener("change", () => plot.redraw(false), { signal });
  signal.addEventListener("abort", () => {
    observer.disconnect();
    plot.destroy();
  });
  return plot;
}
