// Plays saved runs, two side by side.

import { Clock } from './clock.js';
import { element, tell } from './dom.js';
import { Pane } from './pane.js';
import { ask, frameAfter } from './server.js';

const TICK_SECONDS = 0.05;
// A longer run is played faster, so that it takes this long.
const LONGEST_PLAY_SECONDS = 60;

// Of several folders, the first two runs that are alike stand side by side. In one folder, the first
// run stands beside its last rival: one of the same seed under another routing, or at another point.
function firstChoices(runs) {
  if (runs.length === 1) return [0];
  const agree = (a, b, keys) => keys.every(key => a[key] === b[key]);
  if (runs.at(-1).folder > 0) {
    for (const keys of [['point', 'routing', 'seed'], ['routing'], []]) {
      for (const [number, first] of runs.entries()) {
        const twin = runs.findIndex(run => run.folder > first.folder && agree(run, first, keys));
        if (twin >= 0) return [number, twin];
      }
    }
  }
  const rivalBy = keys => runs.findLastIndex(run => agree(run, runs[0], keys));
  return [0, rivalBy(['seed', 'point']) || rivalBy(['seed']) || 1];
}

async function load(pane, number, clock) {
  try {
    const { scene, frames } = await ask(`runs/${number}`);
    if (frames.length) frames.push(frameAfter(frames.at(-1)));
    pane.setScene(scene, frames);
    clock.set(clock.seconds);
  } catch (error) {
    tell(error.message);
  }
}

export async function replay(runs) {
  const choices = firstChoices(runs);
  document.querySelector('main').classList.toggle('side-by-side', choices.length > 1);
  tell('');
  const panes = choices.map(() => new Pane({ isLive: false }));
  const clock = new Clock(panes, 'Play');
  for (const [index, pane] of panes.entries()) {
    const choice = pane.root.querySelector('select');
    choice.append(...runs.map(run => element('option', {}, run.name)));
    choice.hidden = runs.length === 1;
    choice.selectedIndex = choices[index];
    choice.addEventListener('change', () => load(pane, choice.selectedIndex, clock));
    await load(pane, choice.selectedIndex, clock);
  }

  setInterval(() => {
    if (!clock.isPlaying) return;
    clock.isPlaying = clock.seconds < clock.end;
    const pace = Math.max(1, clock.end / LONGEST_PLAY_SECONDS);
    clock.set(clock.seconds + TICK_SECONDS * pace);
  }, 1000 * TICK_SECONDS);
}
