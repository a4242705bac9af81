// Turns a mouse, fingers and a wheel over an element into selecting and zooming.

const DRAG_PX = 4;
const TOUCH_DRAG_PX = 12;
// A finger that strays further than this from the horizontal means to scroll.
const STEEPEST_SLOPE = 0.5;

/**
 * Positions are fractions of the element's width. `select(from, to)` follows a drag, `tap(at)` a
 * click, and `zoom(factor, at, shift)` a pinch or the wheel. `keep()` is called as a drag begins,
 * and returns the function that undoes it, for a drag that turns out to be a scroll or a pinch.
 */
export function followGestures(element, { select, keep, tap, zoom }) {
  const pointers = new Map();
  let drag = null;
  const share = (clientX) => {
    const { left, width } = element.getBoundingClientRect();
    return Math.min(1, Math.max(0, (clientX - left) / width));
  };

  function abandon() {
    drag?.undo?.();
    drag = null;
  }

  function follow({ clientX, clientY, pointerType }) {
    const [across, down] = [Math.abs(clientX - drag.x), Math.abs(clientY - drag.y)];
    if (!drag.undo) {
      const isTouch = pointerType === "touch";
      if (Math.hypot(across, down) <= (isTouch ? TOUCH_DRAG_PX : DRAG_PX)) return;
      if (isTouch && down > STEEPEST_SLOPE * across) return abandon();
      drag.undo = keep();
    }
    select(share(Math.min(drag.x, clientX)), share(Math.max(drag.x, clientX)));
  }

  element.addEventListener("pointerdown", (event) => {
    if (event.button) return;
    element.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, event.clientX);
    if (pointers.size === 1) drag = { x: event.clientX, y: event.clientY };
    else abandon();
  });

  element.addEventListener("pointermove", (event) => {
    if (!pointers.has(event.pointerId)) return;
    const [a, b] = pointers.values();
    pointers.set(event.pointerId, event.clientX);
    if (pointers.size === 2) {
      const [c, d] = pointers.values();
      const [before, after] = [share((a + b) / 2), share((c + d) / 2)];
      zoom(Math.max(Math.abs(a - b), 20) / Math.max(Math.abs(c - d), 20), before, before - after);
    } else if (drag) follow(event);
  });

  for (const type of ["pointerup", "pointercancel"]) {
    element.addEventListener(type, (event) => {
      if (type === "pointercancel") abandon();
      else if (drag && !drag.undo) tap(share(event.clientX));
      pointers.delete(event.pointerId);
      drag = null;
    });
  }

  // A plain wheel still scrolls the page. A trackpad's pinch arrives as Ctrl and the wheel.
  element.addEventListener(
    "wheel",
    (event) => {
      const sideways = Math.abs(event.deltaX) > Math.abs(event.deltaY);
      if (!sideways && !event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      if (sideways) zoom(1, 0, event.deltaX / element.clientWidth);
      else zoom(Math.exp(Math.max(-50, Math.min(50, event.deltaY)) / 100), share(event.clientX), 0);
    },
    { passive: false },
  );
}
