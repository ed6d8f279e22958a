// The line at the foot of the page that explains the colours.

import { element, faint } from './dom.js';
import { UNSHAPED, loadColour } from './network.js';

function key(colour, text, shape = '') {
  const swatch = element('i', { class: shape });
  swatch.style.background = colour;
  return element('span', {}, swatch, text);
}

export function showLegend(colours) {
  const loads = colours.map(([range], level) => key(loadColour(colours, level), range)).slice(1);
  document.getElementById('legend').replaceChildren(
    element('span', {}, 'Share of a link’s rate, headers included:'),
    ...loads,
    key(UNSHAPED, 'busy, without a limit'),
    key('var(--ink)', 'queue', 'dot'),
    key('#e3120b', 'drops', 'dot'),
    key('var(--router)', 'router', 'box'),
    faint('Click a node or link. Scroll to zoom, and drag to move.'));
  document.querySelector('footer').hidden = false;
}
