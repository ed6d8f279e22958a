// Draws a scene's nodes and links, and colours them by a frame.
//
// A *target* is what can be picked: {node} or {link}, each a position in the scene.

import { element } from './dom.js';
import { LAYOUT_FONT, curveBetween, fit, nearestCurve, outline, pointOn } from './geometry.js';
import { settingsOf, wireOf } from './server.js';

const IDLE = 'var(--idle)';
export const UNSHAPED = '#56b4e9';
// A link without a limit is shown as busy above this rate.
const BUSY_BITS_PER_SECOND = 1e5;
// How near to a link the pointer must be, in pixels.
const REACH = 10;

// The style sheet may have another colour for a level.
export function loadColour(colours, level) {
  return `var(--load${level}, ${colours[level][1]})`;
}

export class Network {
  constructor(svg, scene, view) {
    this.svg = svg;
    this.scene = scene;
    this.view = view;
    this.draw();
  }

  draw() {
    const { scene, svg } = this;
    const font = parseFloat(getComputedStyle(svg).fontSize);
    const { places, boxScale } = fit(scene, svg.clientWidth, svg.clientHeight, font);
    this.places = places;
    this.boxScale = boxScale;
    // The more links there are, the thinner they are drawn.
    this.weight = Math.max(0.4, Math.min(1.3, Math.sqrt(60 / scene.links.length))) * font / 16;

    this.curves = scene.links.map(({ ends, bend }) => curveBetween(places[ends[0]], places[ends[1]], bend * boxScale));
    this.lines = this.curves.map((curve, link) => element('path', { d: outline(curve), class: 'link', 'data-link': link }));
    this.queues = this.curves.flatMap(curve => [queueDot(curve, 0.25), queueDot(curve, 0.75)]);
    this.boxes = scene.nodes.map((node, number) => box(node, places[number], boxScale));
    this.highlights = { pointed: element('g'), picked: element('g'), traced: element('g') };

    const { pointed, picked, traced } = this.highlights;
    this.drawing = element('g', {}, pointed, picked, ...this.lines, traced, ...this.queues, ...this.boxes);
    svg.replaceChildren(this.drawing);
    this.followView();
  }

  followView() {
    this.drawing.setAttribute('transform', this.view.transform());
  }

  // A link has the colour of its busier direction, and a dot near each end that has a queue.
  show(frame) {
    for (const [link, line] of this.lines.entries()) {
      const settings = settingsOf(this.scene, frame, link);
      const wires = [wireOf(frame, link, 0), wireOf(frame, link, 1)];
      const percent = Math.max(wires[0].percent, wires[1].percent);
      const level = Math.min(5, Math.floor((percent + 10) / 20));
      const flowsFreely = wires.some((wire, end) => settings.queues[end] === null && wire.bitsPerSecond > BUSY_BITS_PER_SECOND);
      const colour = level ? loadColour(this.scene.colours, level) : IDLE;
      line.style.stroke = flowsFreely ? UNSHAPED : colour;
      line.style.strokeWidth = this.weight * (2 + (flowsFreely ? 3 : 1.2 * level));
      line.classList.toggle('down', !settings.is_up);
      for (const [end, wire] of wires.entries()) {
        this.showQueue(this.queues[2 * link + end], wire, settings.queues[end]);
      }
    }
    this.showOutages(frame.outages);
  }

  // A node that is down says so, and a host in a partition has the number of its group.
  showOutages({ down, groups }) {
    for (const [number, { name }] of this.scene.nodes.entries()) {
      const group = Object.hasOwn(groups, name) ? `group ${groups[name]}` : '';
      this.boxes[number].classList.toggle('failed', down.includes(name));
      this.boxes[number].querySelector('.state').textContent = down.includes(name) ? 'down' : group;
    }
  }

  showQueue(dot, wire, room) {
    const fullness = wire.newDrops ? 1 : Math.min(1, wire.queued / (room ?? Infinity));
    dot.setAttribute('r', fullness < 0.1 ? 0 : this.weight * 9 * Math.sqrt(fullness));
    dot.classList.toggle('dropping', wire.newDrops > 0);
  }

  // The node under a point of the SVG, or else the nearest link, or else null.
  targetAt(point) {
    const { x, y } = this.view.toDrawing(point);
    const node = this.scene.nodes.findIndex(({ width, height }, number) => {
      const place = this.places[number];
      return Math.abs(x - place.x) <= width * this.boxScale / 2 && Math.abs(y - place.y) <= height * this.boxScale / 2;
    });
    if (node >= 0) return { node };
    const link = nearestCurve(this.curves, { x, y }, REACH / this.view.zoom);
    return link === null ? null : { link };
  }

  placeOf(target) {
    return 'node' in target ? this.places[target.node] : pointOn(this.curves[target.link], 0.5);
  }

  // `kind` is 'pointed', 'picked' or 'traced'. The targets replace the earlier ones of that kind.
  highlight(kind, targets) {
    const shapes = [];
    for (const target of targets) {
      const original = 'node' in target ? this.boxes[target.node].querySelector('rect') : this.lines[target.link];
      if (!original) continue;
      const shape = original.cloneNode();
      shape.removeAttribute('style');
      shape.removeAttribute('data-link');
      shape.setAttribute('class', kind);
      shapes.push(shape);
    }
    this.highlights[kind].replaceChildren(...shapes);
  }
}

function queueDot(curve, along) {
  const { x, y } = pointOn(curve, along);
  return element('circle', { cx: x, cy: y, r: 0, class: 'queue' });
}

function box(node, { x, y }, scale) {
  const width = node.width * scale;
  const height = node.height * scale;
  const kind = node.is_router ? 'router' : node.is_host ? 'host' : 'switch';
  const corner = kind === 'host' ? height / 2 : 3 * scale;
  return element('g', { class: kind, 'data-node': node.name },
    element('rect', { x: x - width / 2, y: y - height / 2, width, height, rx: corner }),
    element('text', { x, y, 'font-size': LAYOUT_FONT * scale }, node.shows_name ? node.name : ''),
    element('text', { x, y: y - height / 2 - 6 * scale, 'font-size': 0.8 * LAYOUT_FONT * scale, class: 'state' }));
}
