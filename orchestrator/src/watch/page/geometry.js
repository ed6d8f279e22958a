// Fits a scene's layout into a window, and finds what is near a point. A point is {x, y}.

// The size of the letters that the layout has left room for.
export const LAYOUT_FONT = 13;
const MARGIN = 14;
// A small network is spread to at most this many times the size of its boxes.
const MOST_STRETCH = 3.5;
// A bent link is measured as this many straight pieces.
const PIECES = 12;

function range(values) {
  const least = Math.min(...values);
  const most = Math.max(...values);
  return { middle: (least + most) / 2, length: most - least };
}

// Returns the place of each node, and the factor for their boxes. Places are never scaled by less
// than the boxes are, so boxes stay apart.
export function fit(scene, width, height, font) {
  const across = range(scene.nodes.map(node => node.centre.x));
  const down = range(scene.nodes.map(node => node.centre.y));
  const widest = Math.max(...scene.nodes.map(node => node.width));
  const highest = Math.max(...scene.nodes.map(node => node.height));
  const roomAcross = Math.max(1, width - MARGIN);
  const roomDown = Math.max(1, height - MARGIN);
  const boxScale = Math.min(roomAcross / (across.length + widest), roomDown / (down.length + highest), font / LAYOUT_FONT);

  let scaleX = Math.min((roomAcross - widest * boxScale) / (across.length || 1), MOST_STRETCH * font / LAYOUT_FONT);
  let scaleY = Math.min((roomDown - highest * boxScale) / (down.length || 1), MOST_STRETCH * font / LAYOUT_FONT);
  if (!scene.has_rows) {
    scaleX = Math.min(scaleX, scaleY);
    scaleY = scaleX;
  }
  const places = scene.nodes.map(({ centre }) => ({
    x: width / 2 + (centre.x - across.middle) * scaleX,
    y: height / 2 + (centre.y - down.middle) * scaleY,
  }));
  return { places, boxScale };
}

// A quadratic Bézier curve, whose control point is `bend` to the side of its middle.
export function curveBetween(from, to, bend) {
  const sideways = Math.atan2(to.y - from.y, to.x - from.x) + Math.PI / 2;
  const control = {
    x: (from.x + to.x) / 2 + bend * Math.cos(sideways),
    y: (from.y + to.y) / 2 + bend * Math.sin(sideways),
  };
  return { from, control, to, pieces: bend ? PIECES : 1 };
}

export function outline({ from, control, to }) {
  return `M${from.x} ${from.y}Q${control.x} ${control.y} ${to.x} ${to.y}`;
}

function between(from, to, share) {
  return { x: from.x + share * (to.x - from.x), y: from.y + share * (to.y - from.y) };
}

export function pointOn({ from, control, to }, along) {
  return between(between(from, control, along), between(control, to, along), along);
}

function distanceToSegment(point, from, to) {
  const dx = to.x - from.x;
  const dy = to.y - from.y;
  const along = ((point.x - from.x) * dx + (point.y - from.y) * dy) / (dx * dx + dy * dy || 1);
  const nearest = between(from, to, Math.max(0, Math.min(1, along)));
  return Math.hypot(point.x - nearest.x, point.y - nearest.y);
}

// The position of the curve that is nearest to `point`, or null if none is within `reach`.
export function nearestCurve(curves, point, reach) {
  let nearest = null;
  let least = reach;
  for (const [index, curve] of curves.entries()) {
    for (let piece = 0; piece < curve.pieces; piece++) {
      const from = pointOn(curve, piece / curve.pieces);
      const to = pointOn(curve, (piece + 1) / curve.pieces);
      const distance = distanceToSegment(point, from, to);
      if (distance < least) {
        least = distance;
        nearest = index;
      }
    }
  }
  return nearest;
}
