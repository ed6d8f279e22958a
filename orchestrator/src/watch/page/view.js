// The part of the network that is in sight: a zoom and a shift. Points are in the SVG's pixels.

const MOST_ZOOM = 40;

export class View {
  constructor(svg, onChange) {
    this.svg = svg;
    this.onChange = onChange;
    this.zoom = 1;
    this.x = 0;
    this.y = 0;
  }

  transform() {
    return `translate(${this.x} ${this.y}) scale(${this.zoom})`;
  }

  // The point of the drawing that is shown at `point`.
  toDrawing(point) {
    return { x: (point.x - this.x) / this.zoom, y: (point.y - this.y) / this.zoom };
  }

  middle() {
    return { x: this.svg.clientWidth / 2, y: this.svg.clientHeight / 2 };
  }

  // What is at `fixed` stays there.
  zoomBy(factor, fixed = this.middle()) {
    const inDrawing = this.toDrawing(fixed);
    this.zoom = Math.max(1, Math.min(MOST_ZOOM, this.zoom * factor));
    this.show(inDrawing, fixed);
  }

  // Brings a point of the drawing to `point`, as far as the drawing's edges allow.
  show(inDrawing, point = this.middle()) {
    this.moveTo(point.x - inDrawing.x * this.zoom, point.y - inDrawing.y * this.zoom);
  }

  moveBy(dx, dy) {
    this.moveTo(this.x + dx, this.y + dy);
  }

  moveTo(x, y) {
    this.x = Math.min(0, Math.max(x, this.svg.clientWidth * (1 - this.zoom)));
    this.y = Math.min(0, Math.max(y, this.svg.clientHeight * (1 - this.zoom)));
    this.onChange();
  }

  reset() {
    this.zoom = 1;
    this.moveTo(0, 0);
  }
}
