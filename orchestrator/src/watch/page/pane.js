// One lab or one saved run: its title, its network and its lists.

import { closeDetails, openDetails, refreshDetails } from './details.js';
import { showLegend } from './legend.js';
import { Lists } from './lists.js';
import { Network } from './network.js';
import { ZOOM_STEP, listen } from './pointer.js';
import { endNames, linksBetween } from './server.js';
import { View } from './view.js';

// What is found is shown at least this large, against the size at which names are legible.
const FOUND_ZOOM = 1.5;

// A hyphen may be part of a name, or stand between two.
function splitAtHyphen(word, find) {
  if (find(word) >= 0) return [word];
  for (const { index } of word.matchAll(/-/g)) {
    const halves = [word.slice(0, index), word.slice(index + 1)];
    if (halves.every(half => find(half) >= 0)) return halves;
  }
  return [word];
}

export class Pane {
  constructor({ isLive }) {
    this.isLive = isLive;
    this.frames = [];
    this.seconds = 0;
    // The frame that is on the screen.
    this.shown = null;
    this.picked = null;
    this.root = document.getElementById('pane').content.firstElementChild.cloneNode(true);
    document.querySelector('main').append(this.root);

    this.svg = this.root.querySelector('.network');
    this.hint = this.root.querySelector('.hint');
    this.view = new View(this.svg, () => this.network?.followView());
    this.lists = new Lists(this.root.querySelector('.panels'), links => {
      this.network?.highlight('traced', links.map(link => ({ link })));
    });
    listen(this.svg, this.view, { onPoint: point => this.pointAt(point), onClick: point => this.clickAt(point) });
    this.connectTools();
    new ResizeObserver(() => this.redraw()).observe(this.svg);
  }

  connectTools() {
    const form = this.root.querySelector('.tools');
    form.elements.in.addEventListener('click', () => this.view.zoomBy(ZOOM_STEP));
    form.elements.out.addEventListener('click', () => this.view.zoomBy(1 / ZOOM_STEP));
    form.elements.fit.addEventListener('click', () => this.view.reset());
    form.addEventListener('submit', event => {
      event.preventDefault();
      this.search(form.elements.search.value);
    });
  }

  setScene(scene, frames) {
    this.latestScene = scene;
    this.frames = frames;
    this.drawScene(scene);
  }

  drawScene(scene) {
    // The next run of an experiment has the same network, so the view and the side panel stay.
    const drawn = ({ nodes, links }) => JSON.stringify([nodes, links.map(link => link.ends)]);
    const isSameNetwork = this.scene && drawn(this.scene) === drawn(scene);
    if (!isSameNetwork) {
      if (this.picked) closeDetails();
      this.view.reset();
    }
    this.scene = scene;
    this.root.querySelector('h1').textContent = scene.title;
    showLegend(scene.colours);
    this.network = new Network(this.svg, scene, this.view);
    this.markPicked(this.picked);
    this.shown = null;
  }

  redraw() {
    if (!this.network) return;
    this.network.draw();
    this.view.moveBy(0, 0);
    this.markPicked(this.picked);
    this.shown = null;
    this.show(this.seconds);
  }

  // Shows the first frame at or after that time, or else the last.
  show(seconds, isPlaying = this.isPlaying) {
    if (isPlaying !== this.isPlaying) this.shown = null;
    this.seconds = seconds;
    this.isPlaying = isPlaying;
    const next = this.frames.findIndex(frame => frame.seconds >= seconds);
    const at = next < 0 ? this.frames.length - 1 : next;
    const frame = this.frames[at];
    if (!frame || frame === this.shown) return;
    if (frame.scene && frame.scene !== this.scene) this.drawScene(frame.scene);
    this.shown = frame;
    this.network.show(frame);
    this.showVerdict(frame);
    this.lists.show(this.scene, this.frames, at);
    refreshDetails(this);
  }

  showVerdict(frame) {
    const verdict = this.root.querySelector('.verdict');
    // A live verdict is on the last few seconds only, so it says nothing about a lab that has ended.
    const isOver = frame.has_ended && this.isLive;
    const text = frame.has_ended ? `ended, ${frame.fidelity}` : frame.fidelity;
    verdict.textContent = isOver ? 'ended' : text;
    verdict.title = verdict.textContent;
    verdict.classList.toggle('doubtful', !frame.is_trusted && !isOver);
  }

  // The last verdict must not stay, as if it still held.
  showNoContact() {
    this.showVerdict({ fidelity: 'no contact', is_trusted: false });
    this.shown = null;
  }

  pointAt(point) {
    if (!this.network) return;
    const target = point && this.network.targetAt(point);
    this.network.highlight('pointed', target ? [target] : []);
    this.svg.classList.toggle('pointing', Boolean(target));
    this.hint.textContent = target ? this.nameOf(target) : '';
  }

  clickAt(point) {
    const target = this.network?.targetAt(point);
    if (target) openDetails(this, target);
  }

  nameOf(target) {
    return 'node' in target ? this.scene.nodes[target.node].name : endNames(this.scene, target.link).join(' – ');
  }

  // One name finds a node, and two find the link between them.
  search(text) {
    const find = word => this.scene.nodes.findIndex(node => node.name.toLowerCase() === word);
    const words = text.toLowerCase().split(/[\s,–]+/).filter(word => word && word !== '-').flatMap(word => splitAtHyphen(word, find));
    const nodes = words.map(find);
    if (!nodes.length) return;
    if (nodes.includes(-1)) {
      this.hint.textContent = `No node is named ${words[nodes.indexOf(-1)]}.`;
      return;
    }
    const names = nodes.map(node => this.scene.nodes[node].name);
    const target = nodes.length === 1 ? { node: nodes[0] } : { link: linksBetween(this.scene, ...names)[0] };
    if ('link' in target && target.link === undefined) {
      this.hint.textContent = `No link joins ${names[0]} and ${names[1]}.`;
      return;
    }
    this.hint.textContent = '';
    openDetails(this, target);
    this.redraw();
    this.view.zoomBy(Math.max(1, FOUND_ZOOM / Math.min(1, this.network.boxScale) / this.view.zoom));
    this.view.show(this.network.placeOf(target));
  }

  markPicked(target) {
    this.picked = target;
    this.network.highlight('picked', target ? [target] : []);
  }

  focus() {
    this.svg.focus();
  }
}
