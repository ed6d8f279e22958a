// Turns the pointer and the keys on a network's SVG into moves of its view, and into picks.

export const ZOOM_STEP = 1.5;
// A press that moves further than this is a drag, and no click.
const DRAG_PIXELS = 4;
const KEY_PIXELS = 60;

const KEYS = {
  ArrowLeft: view => view.moveBy(KEY_PIXELS, 0),
  ArrowRight: view => view.moveBy(-KEY_PIXELS, 0),
  ArrowUp: view => view.moveBy(0, KEY_PIXELS),
  ArrowDown: view => view.moveBy(0, -KEY_PIXELS),
  '+': view => view.zoomBy(ZOOM_STEP),
  '=': view => view.zoomBy(ZOOM_STEP),
  '-': view => view.zoomBy(1 / ZOOM_STEP),
  0: view => view.reset(),
};

// `onPoint` and `onClick` get a point in the SVG's pixels. `onPoint` gets null when the pointer leaves.
export function listen(svg, view, { onPoint, onClick }) {
  let press = null;
  const pointOf = event => {
    const corner = svg.getBoundingClientRect();
    return { x: event.clientX - corner.left, y: event.clientY - corner.top };
  };

  svg.addEventListener('pointerdown', event => {
    if (event.button !== 0) return;
    press = { last: pointOf(event), isDrag: false };
    svg.setPointerCapture(event.pointerId);
  });
  svg.addEventListener('pointermove', event => {
    const point = pointOf(event);
    if (!press) return onPoint(point);
    const dx = point.x - press.last.x;
    const dy = point.y - press.last.y;
    if (press.isDrag || Math.hypot(dx, dy) > DRAG_PIXELS) {
      press = { last: point, isDrag: true };
      view.moveBy(dx, dy);
    }
  });
  svg.addEventListener('pointerup', event => {
    if (press && !press.isDrag) onClick(pointOf(event));
    press = null;
  });
  svg.addEventListener('pointercancel', () => {
    press = null;
  });
  svg.addEventListener('pointerleave', () => onPoint(null));
  svg.addEventListener('wheel', event => {
    event.preventDefault();
    view.zoomBy(ZOOM_STEP ** (-Math.sign(event.deltaY) / 2), pointOf(event));
  }, { passive: false });
  svg.addEventListener('keydown', event => {
    const isShortcutOfBrowser = event.ctrlKey || event.metaKey || event.altKey;
    if (isShortcutOfBrowser || !Object.hasOwn(KEYS, event.key)) return;
    event.preventDefault();
    KEYS[event.key](view);
  });
}
