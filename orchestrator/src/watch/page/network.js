// Draws a scene's nodes and links in tiers, and colours them by a frame.

export function element(name, attributes = {}, ...children) {
  const isDrawn = ['svg', 'g', 'path', 'rect', 'circle', 'text', 'title', 'polyline'].includes(name);
  const made = isDrawn ? document.createElementNS('http://www.w3.org/2000/svg', name) : document.createElement(name);
  for (const [key, value] of Object.entries(attributes)) made.setAttribute(key, value);
  made.append(...children);
  return made;
}

const IDLE = '#c9cbc4';
export const UNSHAPED = '#56b4e9';

export class Network {
  constructor(svg, scene, onPick) {
    Object.assign(this, { svg, scene, onPick });
    this.numbers = new Map(scene.nodes.map((node, number) => [node.name, number]));
    this.draw();
  }

  draw() {
    const { nodes, links } = this.scene;
    const { width, height } = this.svg.getBoundingClientRect();
    const font = parseFloat(getComputedStyle(this.svg).fontSize);
    const top = Math.max(...nodes.map(node => node.tier));
    // Links within the top row arch over it.
    const arches = links.some(link => link.ends.every(end => nodes[end].tier === top));
    const rise = (height - 3 * font) / Math.max(top + (arches ? 1.2 : 0), 1);
    const margin = Math.min(width / 4, font * (1 + 0.32 * Math.max(...nodes.map(node => node.name.length))));
    const rows = Array.from({ length: top + 1 }, () => []);
    nodes.forEach((node, number) => rows[node.tier].push(number));
    const extent = row => [Math.min, Math.max].map(pick => pick(...row.map(number => nodes[number].x)));
    this.places = [];
    const boxes = rows.flatMap((row, tier) => {
      // Hosts take the whole width, even under switches with longer names.
      const [left, right] = extent(tier ? rows.flat() : row);
      for (const number of row) {
        const share = right > left ? (nodes[number].x - left) / (right - left) : 0.5;
        this.places[number] = [margin + share * (width - 2 * margin), height - 1.5 * font - tier * rise];
      }
      return this.boxes(row.sort((a, b) => nodes[a].x - nodes[b].x), font, tier ? Math.min(3, rise / (3.5 * font)) : 1);
    });
    this.scale = Math.max(0.4, Math.min(1.3, Math.sqrt(60 / links.length))) * font / 16;

    const parallels = new Map();
    this.curves = links.map(({ ends }) => {
      const [[x1, y1], [x2, y2]] = ends.map(end => this.places[end]), key = ends.toSorted().join();
      const fan = 1.6 * font * (parallels.get(key) ?? 0);
      parallels.set(key, (parallels.get(key) ?? 0) + 1);
      const lift = nodes[ends[0]].tier === nodes[ends[1]].tier ? rise * (0.5 + 1.6 * Math.abs(x1 - x2) / width) + fan : 0;
      return [[x1, y1], [(x1 + x2) / 2 + (lift ? 0 : fan), (y1 + y2) / 2 - lift], [x2, y2]];
    });
    this.lines = this.curves.map(curve => element('path', { d: outline(curve), class: 'link' }));
    this.queues = this.curves.flatMap(curve => [0.25, 0.75].map(along => {
      const [cx, cy] = [0, 1].map(axis => pointOn(curve.map(point => point[axis]), along));
      return element('circle', { cx, cy, r: 0, class: 'queue' });
    }));
    const reaches = this.curves.map((curve, link) => this.pickable({ link },
      element('path', { d: outline(curve), class: 'reach', 'data-link': link },
        element('title', {}, links[link].ends.map(end => nodes[end].name).join(' – ')))));
    this.traces = element('g');
    this.svg.replaceChildren(...this.lines, this.traces, ...reaches, ...this.queues, ...boxes);
  }

  // A row whose names would collide is staggered, then gets smaller letters, and then none.
  boxes(row, font, mostSteps) {
    const xs = row.map(number => this.places[number][0]);
    const pitch = Math.min(...xs.slice(1).map((x, at) => x - xs[at]));
    const room = 0.62 * Math.max(...row.map(number => this.scene.nodes[number].name.length)) + 0.9;
    const steps = Math.max(1, Math.min(Math.floor(mostSteps), Math.ceil(0.75 * font * room / pitch)));
    const size = Math.min(font, steps * pitch / room), isNamed = size >= 0.55 * font;
    return row.map((number, at) => {
      this.places[number][1] += isNamed ? at % steps * 1.9 * size : 0;
      const { name, is_host } = this.scene.nodes[number], [x, y] = this.places[number];
      const width = isNamed ? size * (0.62 * name.length + 0.7) : Math.min(0.75 * pitch, 1.3 * font);
      const height = isNamed ? 1.6 * size : Math.max(width, 0.5 * font);
      const box = element('g', { class: is_host ? 'host' : 'switch', 'data-node': name },
        element('title', {}, name),
        element('rect', { x: x - width / 2, y: y - height / 2, width, height, rx: is_host ? height / 2 : 3 }),
        element('text', { x, y, 'font-size': size }, isNamed ? name : ''));
      return is_host ? box : this.pickable({ switch: name }, box);
    });
  }

  pickable(what, shape) {
    shape.setAttribute('tabindex', 0);
    shape.onclick = () => this.onPick(what);
    shape.onkeydown = event => event.key === 'Enter' && this.onPick(what);
    return shape;
  }

  // A link has the colour of its busier direction, and a dot near each end that has a queue.
  show(frame) {
    this.lines.forEach((line, link) => {
      const wires = frame.wires.slice(2 * link, 2 * link + 2);
      const load = Math.max(0, ...wires.map(wire => wire[0] ?? 0));
      const level = Math.min(5, Math.floor((load + 10) / 20));
      const flowsFreely = wires.some(([, bits], end) => this.scene.links[link].queues[end] === null && bits > 1e5);
      line.style.stroke = flowsFreely ? UNSHAPED : level ? this.scene.colours[level][1] : IDLE;
      line.style.strokeWidth = this.scale * (2 + (flowsFreely ? 3 : 1.2 * level));
      line.classList.toggle('down', frame.links_down.includes(link));
      wires.forEach(([, , queued, drops], end) => {
        const fullness = drops ? 1 : Math.min(1, queued / (this.scene.links[link].queues[end] ?? Infinity));
        const dot = this.queues[2 * link + end];
        dot.setAttribute('r', fullness < 0.1 ? 0 : this.scale * 9 * Math.sqrt(fullness));
        dot.classList.toggle('dropping', drops > 0);
      });
    });
  }

  trace(names) {
    const path = names.map(name => this.numbers.get(name));
    const joins = (a, b) => this.scene.links.findIndex(({ ends }) => ends.includes(a) && ends.includes(b));
    const curves = path.slice(1).map((node, at) => this.curves[joins(path[at], node)]).filter(Boolean);
    this.traces.replaceChildren(...curves.map(curve => element('path', { d: outline(curve), class: 'traced' })));
  }
}

const outline = ([from, bend, to]) => `M${from}Q${bend} ${to}`;
const pointOn = ([from, bend, to], t) => (1 - t) ** 2 * from + 2 * t * (1 - t) * bend + t * t * to;
