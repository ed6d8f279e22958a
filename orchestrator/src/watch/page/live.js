// Follows a running lab.

import { Clock } from './clock.js';
import { element, tell } from './dom.js';
import { Pane } from './pane.js';
import { ask, chooseLab, frameAfter } from './server.js';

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

class Follower {
  constructor() {
    this.panes = [];
    this.clock = new Clock(this.panes, 'Go live');
    this.chosen = null;
    this.labsUp = [];
    this.known = { lab: 0, seen: 0 };
  }

  choose(name) {
    chooseLab(name);
    this.chosen = name;
    this.known = { lab: 0, seen: 0 };
  }

  async update() {
    const asked = this.known;
    const news = await ask(`news?${new URLSearchParams(asked)}`);
    // Another lab was chosen meanwhile, or the server has yet to look at the one that was.
    if (asked !== this.known || (this.chosen !== null && news.lab === 0 && !this.isGone(news))) return;
    this.known = { lab: news.lab, seen: news.seen };
    offerLabs(news);
    if (news.scene) {
      this.panes[0] ??= new Pane({ isLive: true });
      this.panes[0].setScene(news.scene, news.is_edited ? this.panes[0].frames : []);
    }
    if (this.panes[0]) {
      addFrames(this.panes[0], news);
      tell(news.shown ? '' : 'This lab has gone down. Waiting for the next.');
      this.clock.set(this.clock.isPlaying ? Infinity : this.clock.seconds);
    }
    const next = news.labs.find(name => !this.labsUp.includes(name));
    this.labsUp = news.labs;
    if (this.chosen !== null && !news.shown && next !== undefined) this.choose(next);
  }

  isGone(news) {
    return news.labs.length > 0 && !news.labs.includes(this.chosen);
  }
}

export async function followLab() {
  const follower = new Follower();
  choice.addEventListener('change', () => follower.choose(choice.value));
  while (true) {
    try {
      await follower.update();
    } catch (error) {
      tell(`testbed watch does not answer (${error.message}). Trying again.`);
      follower.panes[0]?.showNoContact();
    }
    await new Promise(done => setTimeout(done, PERIOD_MILLISECONDS));
  }
}

function addFrames(pane, news) {
  if (news.frames.length) {
    // An edit changes the scene, and the frames from before it keep theirs.
    const frames = news.frames.map(frame => ({ ...frame, scene: pane.latestScene }));
    pane.frames = [...pane.frames, ...frames].slice(-news.kept);
  }
  const last = pane.frames.at(-1);
  if (!news.shown && last && !last.has_ended) {
    pane.frames.push(frameAfter(last));
  }
}
