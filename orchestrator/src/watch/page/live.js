// Follows a running lab.

import { Clock } from './clock.js';
import { element, tell } from './dom.js';
import { Pane } from './pane.js';
import { ask, frameAfter } from './server.js';

const PERIOD_MILLISECONDS = 200;

const labs = document.getElementById('labs');
const choice = labs.querySelector('select');

// Offers the labs that are up, if there is any but the one that is shown.
function offerLabs({ labs: names, shown }) {
  labs.hidden = names.every(name => name === shown);
  const state = JSON.stringify([names, shown]);
  // Replacing the options would close the list under the user's hand.
  if (choice.dataset.state === state) return;
  choice.dataset.state = state;
  choice.replaceChildren(...names.map(name => element('option', {}, name)));
  choice.value = shown;
}

export async function followLab() {
  const panes = [];
  const clock = new Clock(panes, 'Go live');
  choice.addEventListener('change', () => ask('lab', { name: choice.value }));
  let known = { lab: 0, seen: 0 };
  while (true) {
    const news = await ask(`news?${new URLSearchParams(known)}`);
    known = { lab: news.lab, seen: news.seen };
    offerLabs(news);
    if (news.scene) {
      panes[0] ??= new Pane({ isLive: true });
      panes[0].setScene(news.scene, []);
    }
    if (panes[0]) {
      addFrames(panes[0], news);
      tell(news.shown ? '' : 'This lab has gone down. Waiting for the next.');
      clock.set(clock.isPlaying ? Infinity : clock.seconds);
    }
    await new Promise(done => setTimeout(done, PERIOD_MILLISECONDS));
  }
}

function addFrames(pane, news) {
  if (news.frames.length) {
    pane.frames = [...pane.frames, ...news.frames].slice(-news.kept);
  }
  const last = pane.frames.at(-1);
  if (!news.shown && last && !last.has_ended) {
    pane.frames.push(frameAfter(last));
  }
}
