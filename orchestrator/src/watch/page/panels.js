// The lists under a network, and the details of a switch or link. Names only ever become text nodes.

import { element } from './network.js';

function amount(value, unit) {
  const power = Math.max(0, Math.min(3, Math.floor(Math.log10(value || 1) / 3)));
  return `${Number((value / 1000 ** power).toPrecision(3))} ${['', 'k', 'M', 'G'][power]}${unit}`;
}

const faint = text => element('span', { class: 'faint' }, text);

function passage({ from, to, switches, remark }, prefix = '') {
  const path = [from, ...switches, to];
  return element('li', { 'data-path': JSON.stringify(path), title: remark },
    faint(prefix), path.join(switches.length ? ' › ' : ' › … › '), faint(` ${remark}`));
}

function bar(name, share, text, title = text) {
  const made = element(name, { title }, text);
  made.style.setProperty('--share', `${share}%`);
  return made;
}

export function fillPanels(root, scene, frames, at) {
  const frame = frames[at], part = name => root.querySelector(name);
  const fill = (name, rows) => part(name).replaceChildren(...(rows.length ? rows : [faint('None')]));
  part('.verdict').textContent = frame.fidelity;
  part('.verdict').classList.toggle('doubtful', !frame.is_trusted);
  part('.transfer-count').textContent = `Transfers (${frame.transfer_count})`;
  fill('.transfers', frame.transfers.map(transfer => passage(transfer)));
  const decisions = [];
  for (let earlier = at; earlier >= 0 && decisions.length < 40; earlier--) {
    const { seconds, decisions: made } = frames[earlier];
    decisions.push(...made.toReversed().map(decision => passage(decision, `${seconds.toFixed(1)} s `)));
  }
  fill('.decisions', decisions);
  const most = Math.max(...frame.phases.map(([, count]) => count));
  fill('.tasks', frame.phases.map(([phase, count]) => bar('li', 100 * count / most, `${phase} × ${count}`)));
  fill('.disks', frame.disks.map(([share, [read, written]], disk) => bar('div', share ?? 0, scene.disks[disk],
    `${scene.disks[disk]} reads ${amount(read, 'B/s')} and writes ${amount(written, 'B/s')}`)));
}

// A row for each priority queue of a wire that is not idle, with a bar for its share of what was sent.
function priorityQueues(frame, wire) {
  const queues = frame.queues.filter(queue => queue.wire === wire);
  const total = Math.max(1, frame.wires[wire]?.[1] ?? 0);
  const rows = queues.map(({ queue, bits_per_second: bits, queued, drops }) => bar('li', 100 * bits / total,
    `queue ${queue}: ${amount(bits, 'bit/s')}, ${amount(queued, 'B')} queued, ${drops} drops`));
  return element('ol', { class: 'priorities' }, ...rows);
}

// For each direction, its rate and its queue over all frames.
export function linkHistory(scene, frames, at, link) {
  const { ends, summary, queues } = scene.links[link], names = ends.map(end => scene.nodes[end].name);
  const directions = [0, 1].flatMap(end => {
    const wires = frames.map(frame => frame.wires[2 * link + end] ?? [0, 0, 0, 0]);
    const peak = Math.max(1, ...wires.map(wire => wire[1]));
    const line = (stroke, points) => element('polyline', { stroke, points: points.join(' ') });
    const curve = (stroke, share) => line(stroke, wires.map((wire, x) => [x, 97 - 94 * Math.min(1, share(wire))]));
    const [, bits, queued] = wires[at], drops = wires.slice(0, at + 1).reduce((sum, wire) => sum + wire[3], 0);
    return [
      element('p', {}, element('b', {}, `${names[end]} › ${names[1 - end]}`),
        ` ${amount(bits, 'bit/s')}, ${amount(queued, 'B')} queued, ${drops} drops so far`),
      element('svg', { viewBox: `0 0 ${Math.max(1, wires.length - 1)} 100`, preserveAspectRatio: 'none' },
        curve('#1c1e21', wire => wire[2] / (queues[end] ?? Infinity)),
        curve('#0072b2', wire => queues[end] === null ? wire[1] / peak : wire[0] / 100),
        line('#aaa', [[at, 0], [at, 100]])),
      priorityQueues(frames[at], 2 * link + end),
    ];
  });
  const span = `${frames[0].seconds.toFixed(0)} to ${frames.at(-1).seconds.toFixed(0)} s`;
  return [element('h2', {}, `${names.join(' – ')}: ${summary}`), ...directions,
    element('p', { class: 'faint' }, `Blue is the rate and black the queue, each up to its limit, from ${span}.`)];
}

export function ruleTable(name, { count, rules }) {
  const row = (cell, texts) => element('tr', {}, ...texts.map(text => element(cell, {}, text)));
  const shown = rules.length < count ? `, of which ${rules.length} are shown` : '';
  return [element('h2', {}, `${name}: ${count} rules${shown}`), element('table', {},
    row('th', ['table', 'priority', 'packets', 'match', 'actions']),
    ...rules.map(rule => row('td', [rule.table, rule.priority, rule.packets, rule.match, rule.actions.join(', ') || 'drop'])))];
}

export function transfersThrough(name, frame) {
  const crossing = frame.transfers.filter(transfer => transfer.switches.includes(name));
  return [element('h2', {}, name), element('p', { class: 'faint' }, 'A saved run has no rules. These listed transfers cross the switch now:'),
    element('ol', {}, ...crossing.map(transfer => passage(transfer)))];
}
