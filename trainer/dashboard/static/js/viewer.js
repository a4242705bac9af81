// One recording's plot: zoom, pan, what is labelled in it, and the owner's selection.

import { AXIS_WIDTH, RIGHT_PADDING } from "./chart.js";
import { h, put, region } from "./dom.js";
import { followGestures } from "./gestures.js";
import { signals } from "./signals.js";
import { button, toast } from "./widgets.js";
import { clock, stateName, stateTone, verdictName } from "./words.js";

const FEWEST_SHOWN = 20;
/** How far each key on the slider moves the view, as a fraction of the view's width. */
const PAN_KEYS = new Map([
  ["ArrowLeft", -0.1],
  ["ArrowDown", -0.1],
  ["ArrowRight", 0.1],
  ["ArrowUp", 0.1],
  ["PageDown", -1],
  ["PageUp", 1],
]);

/** Positions are sample numbers. `onSelect` takes {start, stop}, or null. */
export function viewer(api, onSelect, signal) {
  let known = null;
  let view = { start: 0, stop: 1 };
  let selection = null;
  let whole = null;
  let loading = false;
  let stale = false;

  const rate = () => known.recording.rate_hz;
  const x = (sample) => sample / (rate() ?? 1);
  const span = () => view.stop - view.start;
  const tick = (value, step) =>
    rate() ? clock(value, step < 0.1 ? 2 : step < 1 ? 1 : 0) : value.toLocaleString();
  const traces = signals(tick, load, signal);
  const marks = h("div");
  const selected = h("div.selection", { hidden: true });
  const surface = h(
    "div.surface",
    { style: { left: `${AXIS_WIDTH}px`, right: `${RIGHT_PADDING}px` } },
    marks,
    selected,
  );
  const pan = h("input.grow", {
    type: "range",
    "aria-label": "Place in the recording",
  });

  const events = () => [
    ...known.checkups.map((mark) => ({ ...mark, title: "Check-up" })),
    ...known.alerts.map((mark) => ({ ...mark, title: `Alert: ${verdictName(mark.state)}` })),
  ];
  const eventMenu = region("div", (found) => {
    const words = ({ title, start }) => `${title}, at ${tick(x(start), 1)}`;
    function onchange({ target }) {
      select(found[target.value]);
      if (selection) viewAround(selection, 0.5);
    }
    return (
      found.length > 0 &&
      h(
        "select.plain",
        { "aria-label": "Select a check-up or an alert", onchange },
        h("option", { value: "" }, "Select a check-up or an alert…"),
        found.map((mark, value) => h("option", { value }, words(mark))),
      )
    );
  });

  // One request runs at a time, for the latest view. Until it returns, the old plot is rescaled.
  async function load() {
    if (loading) return void (stale = true);
    [loading, stale] = [true, false];
    const [{ id }, asked] = [known.recording, view];
    const isWhole = asked.start === known.start && asked.stop === known.stop;
    try {
      const plot = await api.get(`recordings/${id}/plot`, { ...asked, ...traces.query() });
      if (signal.aborted) return;
      if (id === known.recording.id) {
        if (isWhole) whole = plot;
        traces.draw(plot, x, x(view.start), x(view.stop));
        if (!stale) surface.dataset.shown = `${asked.start}-${asked.stop}`;
      }
    } catch (error) {
      toast(error.message, { failed: true });
    }
    loading = false;
    if (stale) load();
  }

  function place({ start, stop }) {
    const [from, to] = [start, stop].map((sample) =>
      Math.max(0, Math.min(100, (100 * (sample - view.start)) / span())),
    );
    return { left: `${from}%`, width: `${to - from}%` };
  }

  function drawMarks() {
    const band = (kind, text) => (mark) =>
      mark.stop > view.start &&
      mark.start < view.stop &&
      h(
        `div.mark.${kind}.${stateTone(mark.state)}`,
        { style: place(mark), title: text(mark) },
        h("span", null, text(mark)),
      );
    put(
      marks,
      known.labels.map(band("labelled", (mark) => stateName(mark.state))),
      events().map(band("event", (mark) => mark.title)),
    );
    selected.hidden = !(selection?.stop > view.start && selection.start < view.stop);
    if (selection) Object.assign(selected.style, place(selection));
  }

  function setView(start, length) {
    const all = known.stop - known.start;
    length = Math.round(Math.min(all, Math.max(FEWEST_SHOWN, length)));
    start = Math.round(Math.min(known.stop - length, Math.max(known.start, start)));
    if (whole && length > 2 * span()) traces.draw(whole, x, x(start), x(start + length));
    view = { start, stop: start + length };
    pan.disabled = length === all;
    pan.style.setProperty("--seen", `${Math.min(0.8, length / all) * pan.clientWidth}px`);
    Object.assign(pan, { min: known.start, max: known.stop - length, value: start });
    traces.frame(x(view.start), x(view.stop));
    drawMarks();
    load();
  }

  const at = (share) => Math.round(view.start + share * span());
  const zoom = (factor, share, shift) =>
    setView(view.start + span() * (share * (1 - factor) + shift), span() * factor);
  const viewAround = ({ start, stop }, margin) =>
    setView(start - (stop - start) * margin, (stop - start) * (1 + 2 * margin));

  function select(range) {
    const [start, stop] = range
      ? [Math.max(range.start, known.start), Math.min(range.stop, known.stop)]
      : [];
    selection = stop > start ? { start, stop } : null;
    drawMarks();
    const chosen = events().findIndex((mark) => mark.start === start && mark.stop === stop);
    if (eventMenu.firstChild) eventMenu.firstChild.selectedIndex = chosen + 1;
    onSelect(selection);
  }

  followGestures(surface, {
    select: (from, to) => select({ start: at(from), stop: at(to) }),
    keep() {
      const before = selection;
      return () => select(before);
    },
    tap: (share) =>
      select(events().find((mark) => mark.start <= at(share) && at(share) < mark.stop)),
    zoom,
  });
  pan.addEventListener("input", () => setView(pan.valueAsNumber, span()));
  pan.addEventListener("keydown", (event) => {
    if (!PAN_KEYS.has(event.key)) return;
    event.preventDefault();
    zoom(1, 0, PAN_KEYS.get(event.key));
  });

  const zoomIn = () =>
    selection && selection.stop - selection.start < span() / 1.5
      ? viewAround(selection, 0.1)
      : zoom(0.4, 0.5, 0);
  const element = h(
    "div.viewer",
    null,
    h("div.plot", null, traces, surface),
    h(
      "div.row.zoom",
      null,
      h(
        "div.segments",
        null,
        button("Zoom in", zoomIn),
        button("Zoom out", () => zoom(2.5, 0.5, 0)),
        button("All", () => setView(0, Infinity)),
      ),
      pan,
      eventMenu,
      traces.menu,
    ),
  );

  /** Shows an annotated recording. Reopening the same one keeps the view, or extends it. */
  element.open = (annotated, range) => {
    const isSame = known?.recording.id === annotated.recording.id;
    const grows =
      isSame && !selection && span() === known.stop - known.start && annotated.stop > known.stop;
    known = annotated;
    traces.adopt(known.recording);
    eventMenu.show(events(), known.recording.id);
    if (isSame && !range) return grows ? setView(0, Infinity) : drawMarks();
    if (!isSame) whole = null;
    select(range);
    if (range) viewAround(range, 0.5);
    else setView(0, Infinity);
  };
  element.select = select;
  element.view = () => view;
  return element;
}
