// A small chart of values over time, with both axes.

import { element } from './dom.js';
import { scaleFor } from './units.js';

const WIDTH = 420;
const HEIGHT = 150;
const PLOT = { left: 40, right: 410, top: 22, bottom: 118 };
const MOST_STEPS = 5;

// Round values from `least` to `most`.
function ticks(least, most) {
  const rough = (most - least) / MOST_STEPS;
  const decade = 10 ** Math.floor(Math.log10(rough));
  const step = decade * [1, 2, 5, 10].find(factor => factor * decade >= rough);
  const values = [];
  for (let count = Math.ceil(least / step); count * step <= most; count++) {
    values.push(Number((count * step).toPrecision(6)));
  }
  return values;
}

function label(x, y, anchor, text) {
  return element('text', { x, y, 'text-anchor': anchor }, String(text));
}

// A series has a `className`, and one of its `values` for each of `times`. A null leaves a gap.
export function timeChart({ title, unit, times, now, series }) {
  const first = times[0];
  const last = Math.max(times.at(-1), first + 0.1);
  const largest = Math.max(1, ...series.map(({ values }) => Math.max(...values)));
  const top = 1.08 * largest;
  const { factor, prefix } = scaleFor(largest);
  const xOf = seconds => PLOT.left + (PLOT.right - PLOT.left) * (seconds - first) / (last - first);
  const yOf = value => PLOT.bottom - (PLOT.bottom - PLOT.top) * value / top;

  const heading = `${title} (${prefix}${unit})`;
  const parts = [label(0, 12, 'start', heading), label((PLOT.left + PLOT.right) / 2, HEIGHT - 3, 'middle', 'Time (s)')];
  for (const tick of ticks(0, top / factor)) {
    const y = yOf(tick * factor);
    parts.push(element('path', { d: `M${PLOT.left} ${y}H${PLOT.right}`, class: 'grid' }));
    parts.push(label(PLOT.left - 5, y + 4, 'end', tick));
  }
  for (const tick of ticks(first, last)) {
    parts.push(element('path', { d: `M${xOf(tick)} ${PLOT.bottom}v4`, class: 'axis' }));
    parts.push(label(xOf(tick), PLOT.bottom + 15, 'middle', tick));
  }
  parts.push(element('path', { d: `M${PLOT.left} ${PLOT.top}V${PLOT.bottom}H${PLOT.right}`, class: 'axis' }));
  parts.push(element('path', { d: `M${xOf(now)} ${PLOT.top}V${PLOT.bottom}`, class: 'now' }));

  for (const { className, values } of series) {
    let path = '';
    for (const [index, value] of values.entries()) {
      if (value === null) continue;
      const startsAnew = index === 0 || values[index - 1] === null;
      path += `${startsAnew ? 'M' : 'L'}${xOf(times[index]).toFixed(1)} ${yOf(value).toFixed(1)}`;
    }
    parts.push(element('path', { d: path, class: `series ${className}` }));
  }
  return element('svg', { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, class: 'chart', role: 'img', 'aria-label': heading }, ...parts);
}
