// The lists under a network: transfers, decisions, tasks and disks.

import { bar, element, faint } from './dom.js';
import { linksBetween } from './server.js';
import { amount } from './units.js';

const MOST_DECISIONS = 40;
// The lists hold still for this long after the pointer has moved, so that a row can be pointed at.
const HOLD_MILLISECONDS = 1500;

// The transfer or decision behind each row.
const flowsOfRows = new WeakMap();

export function flowRow(flow, prefix = '') {
  const via = ` › ${flow.via.join(' › ') || '…'}`;
  const title = `${flow.from}${via} › ${flow.to}: ${flow.remark}`;
  // Where room is short, the middle of the path gives way first.
  const parts = [faint(prefix), element('span', {}, flow.from), element('span', { class: 'via' }, via), element('span', {}, ` › ${flow.to}`)];
  const row = element('li', { class: 'flow', title }, ...parts, element('span', { class: 'faint remark' }, ` ${flow.remark}`));
  flowsOfRows.set(row, flow);
  return row;
}

// Older results name only the switches. Where that leaves a choice of links, all of them are meant.
function linksOf(scene, flow) {
  if (flow.links.length) return flow.links;
  const names = [flow.from, ...flow.via, flow.to];
  return names.slice(1).flatMap((name, before) => linksBetween(scene, names[before], name));
}

// The latest first.
function decisionRows(frames, at) {
  const rows = [];
  for (let earlier = at; earlier >= 0; earlier--) {
    const { seconds, decisions, disturbances, events } = frames[earlier];
    const time = `${seconds.toFixed(1)} s `;
    for (const text of disturbances) {
      rows.push(element('li', { class: 'failure', title: text }, faint(time), text));
    }
    for (const text of events.toReversed()) {
      rows.push(element('li', { class: 'event', title: text }, faint(time), text));
    }
    if (rows.length < MOST_DECISIONS) {
      // An edit renumbers the links, which are then found by the names on the path.
      const links = frames[earlier].scene === frames[at].scene ? {} : { links: [] };
      rows.push(...decisions.toReversed().map(decision => flowRow({ ...decision, ...links }, time)));
    }
  }
  return rows;
}

function taskRows({ phases }) {
  const most = Math.max(...phases.map(([, count]) => count));
  return phases.map(([phase, count]) => bar('li', 100 * count / most, `${phase} × ${count}`));
}

function diskBars(scene, frame) {
  return frame.disks.map(([percent, [read, written]], disk) => {
    const name = scene.disks[disk];
    return bar('div', percent ?? 0, name, `${name} reads ${amount(read, 'B/s')} and writes ${amount(written, 'B/s')}`);
  });
}

export class Lists {
  // `onTrace` gets the links of the row under the pointer.
  constructor(root, onTrace) {
    this.root = root;
    this.onTrace = onTrace;
    this.pointer = null;
    this.hold = null;
    root.addEventListener('pointermove', event => {
      this.pointer = { x: event.clientX, y: event.clientY };
      clearTimeout(this.hold);
      this.hold = setTimeout(() => this.release(), HOLD_MILLISECONDS);
      this.trace();
    });
    root.addEventListener('pointerleave', () => {
      this.pointer = null;
      this.release();
    });
  }

  show(scene, frames, at) {
    const isNewScene = scene !== this.latest?.scene;
    this.latest = { scene, frames, at };
    if (this.hold === null || isNewScene) this.release();
  }

  release() {
    clearTimeout(this.hold);
    this.hold = null;
    if (!this.latest) return;
    const { scene, frames, at } = this.latest;
    const frame = frames[at];
    this.root.querySelector('.transfer-count').textContent = `Transfers (${frame.transfer_count})`;
    this.fill('.transfers', frame.transfers.map(transfer => flowRow(transfer)));
    this.fill('.decisions', decisionRows(frames, at));
    this.fill('.tasks', taskRows(frame));
    this.fill('.disks', diskBars(scene, frame));
    this.trace();
  }

  fill(selector, rows) {
    this.root.querySelector(selector).replaceChildren(...(rows.length ? rows : [faint('None')]));
  }

  trace() {
    const under = this.pointer && document.elementFromPoint(this.pointer.x, this.pointer.y);
    const flow = flowsOfRows.get(under?.closest('.flow'));
    this.onTrace(flow ? linksOf(this.latest.scene, flow) : []);
  }
}
