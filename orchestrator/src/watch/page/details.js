// The side panel, which shows the link, switch or host that was picked.

import { timeChart } from './chart.js';
import { bar, button, element, faint } from './dom.js';
import { flowRow } from './lists.js';
import { ask, endNames, linksBetween, settingsOf, wireOf } from './server.js';
import { amount } from './units.js';

const DIRECTIONS = ['there', 'back'];
// Listing rules costs the lab time, so it is not done for every frame.
const RULES_PERIOD_MILLISECONDS = 1000;

const panel = document.getElementById('detail');
let picked = null;

export function openDetails(pane, target) {
  picked?.pane.markPicked(null);
  picked = { pane, target, body: element('div'), rulesAsked: -Infinity };
  pane.markPicked(target);
  panel.replaceChildren(button('Close', closeDetails, { class: 'close' }), picked.body);
  if ('link' in target && pane.isLive) panel.append(linkControls(target.link));
  if ('node' in target) panel.append(linkButtons(pane, target.node));
  panel.hidden = false;
  panel.focus({ preventScroll: true });
  panel.scrollIntoView({ block: 'nearest' });
  refreshDetails(pane);
}

export function closeDetails() {
  if (panel.contains(document.activeElement)) picked?.pane.focus();
  picked?.pane.markPicked(null);
  picked = null;
  panel.hidden = true;
}

// Does nothing unless the panel shows something of this pane.
export function refreshDetails(pane) {
  if (picked?.pane !== pane || !pane.shown) return;
  const { target, body } = picked;
  if ('link' in target) {
    body.replaceChildren(...linkHistory(pane, target.link));
    // A change would go to the lab as it is now, which a paused page does not show.
    for (const controls of panel.querySelectorAll('fieldset')) controls.disabled = !pane.isPlaying;
    return;
  }
  const node = pane.scene.nodes[target.node];
  if (node.is_host || !pane.isLive || !pane.isPlaying) {
    const withoutRules = pane.isLive ? 'Go live to see the rules. ' : 'A saved run has no rules. ';
    picked.rulesAsked = -Infinity;
    body.replaceChildren(...transfersAt(node, pane.shown, node.is_host ? '' : withoutRules));
  } else if (performance.now() > picked.rulesAsked + RULES_PERIOD_MILLISECONDS) {
    picked.rulesAsked = performance.now();
    showRules(pane, body, node.name);
  }
}

// A value for each frame. Before an edit the link may have had another position, or not been there.
function history(scene, frames, link, valueOf) {
  const names = endNames(scene, link);
  const rank = linksBetween(scene, ...names).indexOf(link);
  const positions = new Map([[undefined, link]]);
  return frames.map(frame => {
    if (!positions.has(frame.scene)) positions.set(frame.scene, linksBetween(frame.scene, ...names)[rank]);
    const then = positions.get(frame.scene);
    return then === undefined ? null : valueOf(frame, then);
  });
}

function linkHistory({ scene, frames, shown }, link) {
  const names = endNames(scene, link);
  const settings = settingsOf(scene, shown, link);
  const state = settings.is_up ? settings.summary : 'down';
  const parts = [element('h2', {}, `${names.join(' – ')} (link ${link + 1}): ${state}`)];
  for (const end of [0, 1]) {
    const { bitsPerSecond, queued, allDrops } = wireOf(shown, link, end);
    const direction = element('b', { class: DIRECTIONS[end] }, `${names[end]} › ${names[1 - end]}`);
    parts.push(element('p', {}, direction, ` ${amount(bitsPerSecond, 'bit/s')}, ${amount(queued, 'B')} queued, ${allDrops} drops`));
    parts.push(priorityQueues(shown, link, end));
  }

  // `measured` is a field of a wire, and `limit` is the field of the link's settings that bounds it.
  const chart = (title, unit, measured, limit) => {
    const series = [];
    for (const end of [1, 0]) {
      const limits = history(scene, frames, link, (frame, then) => settingsOf(frame.scene ?? scene, frame, then)[limit][end]);
      const values = history(scene, frames, link, (frame, then) => wireOf(frame, then, end)[measured]);
      series.push({ className: `${DIRECTIONS[end]} limit`, values: limits }, { className: DIRECTIONS[end], values });
    }
    return timeChart({ title, unit, series, times: frames.map(frame => frame.seconds), now: shown.seconds });
  };
  parts.push(chart('Rate', 'bit/s', 'bitsPerSecond', 'bits_per_second'), chart('Queue', 'B', 'queued', 'queues'));
  parts.push(element('p', {}, faint('Dashes are the limits. Rates include all headers, so a program sees about 4% less.')));
  return parts;
}

// A row for each priority queue that is not idle, with a bar for its share of what was sent.
function priorityQueues(frame, link, end) {
  const total = Math.max(1, wireOf(frame, link, end).bitsPerSecond);
  const rows = [];
  for (const { wire, queue, bits_per_second: bits, queued, drops } of frame.queues) {
    if (wire !== 2 * link + end) continue;
    const text = `queue ${queue}: ${amount(bits, 'bit/s')}, ${amount(queued, 'B')} queued, ${drops} new drops`;
    rows.push(bar('li', 100 * bits / total, text));
  }
  return element('ol', { class: 'priorities' }, ...rows);
}

function linkControls(link) {
  const rate = element('input', { name: 'rate', placeholder: '10Mbit', size: 9, 'aria-label': 'Rate' });
  const failure = element('span', { class: 'failure', role: 'alert' });
  const order = async change => {
    try {
      await ask(`links/${link}`, change);
      failure.textContent = '';
    } catch (error) {
      failure.textContent = error.message;
    }
  };
  const fail = button('Fail', () => order({ up: false }), { name: 'fail' });
  const repair = button('Repair', () => order({ up: true }), { name: 'repair' });
  const paused = element('span', { class: 'faint paused' }, 'Go live to change the link.');
  const form = element('form', {}, element('fieldset', {}, rate, element('button', {}, 'Set rate'), fail, repair, failure, paused));
  form.addEventListener('submit', event => {
    event.preventDefault();
    order({ rate: rate.value });
  });
  return form;
}

function linkButtons(pane, node) {
  const { scene } = pane;
  const row = element('p', { class: 'links' }, 'Links to:');
  for (const [link, { ends }] of scene.links.entries()) {
    if (!ends.includes(node)) continue;
    const far = scene.nodes[ends[0] === node ? ends[1] : ends[0]];
    row.append(button(far.name, () => openDetails(pane, { link })));
  }
  return row;
}

function tableRow(cell, texts) {
  return element('tr', {}, ...texts.map(text => element(cell, {}, String(text))));
}

async function showRules(pane, body, name) {
  try {
    const { count, rules } = await ask(`rules/${name}`);
    if (!pane.isPlaying) return;
    const cut = rules.length < count ? `, of which ${rules.length} are shown` : '';
    const rows = rules.map(({ table, priority, packets, matching, actions }) => {
      // With spaces, a long match can be wrapped.
      return tableRow('td', [table, priority, packets, matching.replaceAll(',', ', '), actions]);
    });
    const headings = tableRow('th', ['table', 'priority', 'packets', 'match', 'actions']);
    body.replaceChildren(element('h2', {}, `${name}: ${count} rules${cut}`), element('table', {}, headings, ...rows));
  } catch (error) {
    body.replaceChildren(element('h2', {}, name), error.message);
  }
}

function transfersAt({ name }, frame, firstWords) {
  const here = frame.transfers.filter(({ from, via, to }) => [from, ...via, to].includes(name));
  const remark = `${firstWords}${here.length} of the listed transfers are here now.`;
  return [element('h2', {}, name), element('p', {}, faint(remark)), element('ol', {}, ...here.map(transfer => flowRow(transfer)))];
}
