// Fetches scenes and frames, keeps the clock, and has each pane show the frame of that time.

import { Network, UNSHAPED, element } from './network.js';
import { fillPanels, linkHistory, ruleTable, transfersThrough } from './panels.js';

const [notice, detail, slider, playButton] = ['notice', 'detail', 'time', 'play'].map(id => document.getElementById(id));
const main = document.querySelector('main'), panes = [];
let seconds = 0, isPlaying = true, picked = null;

async function ask(path, order) {
  const post = { method: 'POST', headers: { 'Content-Type': 'application/json' }, body: JSON.stringify(order) };
  const response = await fetch(`data/${path}`, order && post);
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

function tell(text) {
  notice.hidden = !text;
  notice.textContent = text;
}

class Pane {
  constructor() {
    this.root = document.getElementById('pane').content.firstElementChild.cloneNode(true);
    this.frames = [];
    const lists = this.root.querySelector('.panels');
    // Lists hold still under the pointer, so that a row can be pointed at while time goes on.
    lists.onpointerover = event => {
      this.isHeld = true;
      this.network?.trace(JSON.parse(event.target.closest('[data-path]')?.dataset.path ?? '[]'));
    };
    lists.onpointerleave = () => {
      this.isHeld = false;
      this.network?.trace([]);
    };
    main.append(this.root);
    panes.push(this);
    new ResizeObserver(() => this.redraw()).observe(this.root.querySelector('.network'));
  }

  setScene(scene) {
    this.scene = scene;
    this.root.querySelector('h1').textContent = scene.title;
    this.network = new Network(this.root.querySelector('.network'), scene, what => pick(this, what));
    this.shown = null;
    showLegend(scene.colours);
  }

  redraw() {
    this.network?.draw();
    this.shown = null;
    this.show();
  }

  show() {
    const next = this.frames.findIndex(frame => frame.seconds >= seconds);
    this.at = next < 0 ? this.frames.length - 1 : next;
    if (this.at < 0 || this.shown === this.frames[this.at]) return;
    this.shown = this.frames[this.at];
    this.network.show(this.shown);
    if (!this.isHeld) fillPanels(this.root, this.scene, this.frames, this.at);
    if (picked?.pane === this) showDetail();
  }
}

function showLegend(colours) {
  const key = (colour, text, shape = '') => {
    const swatch = element('i', { class: shape });
    swatch.style.background = colour;
    return element('span', {}, swatch, text);
  };
  document.getElementById('legend').replaceChildren(
    ...colours.slice(1).map(([range, colour]) => key(colour, range)), key(UNSHAPED, 'busy, without a limit'),
    key('#1c1e21', 'queue', 'dot'), key('#e3120b', 'drops', 'dot'),
    element('span', { class: 'faint' }, 'Click a switch or link; point at a transfer.'));
  document.querySelector('footer').hidden = false;
}

function linkControls(link) {
  const rate = element('input', { name: 'rate', placeholder: '10Mbit', size: 9, 'aria-label': 'Rate' });
  const failure = element('span', { class: 'failure', role: 'alert' });
  const order = change => ask(`links/${link}`, change).then(() => '', error => error.message).then(text => failure.textContent = text);
  const button = (name, text, up) => Object.assign(element('button', { type: 'button', name }, text), { onclick: () => order({ up }) });
  const form = element('form', {}, button('fail', 'Fail', false), button('repair', 'Repair', true), rate, element('button', {}, 'Set rate'), failure);
  form.onsubmit = event => {
    event.preventDefault();
    order({ rate: rate.value });
  };
  return form;
}

function pick(pane, what) {
  picked = what && { pane, ...what, body: element('div') };
  detail.hidden = !picked;
  if (!picked) return;
  const close = Object.assign(element('button', { class: 'close' }, 'Close'), { onclick: () => pick() });
  detail.replaceChildren(close, picked.body, pane.isLive && 'link' in what ? linkControls(what.link) : '');
  showDetail();
}

async function showDetail() {
  const mine = picked, { pane, body, link } = mine;
  if (link !== undefined) return body.replaceChildren(...linkHistory(pane.scene, pane.frames, pane.at, link));
  if (!pane.isLive) return body.replaceChildren(...transfersThrough(mine.switch, pane.shown));
  // Listing rules costs the lab time, so it is done once a second at most.
  if (performance.now() < mine.asked + 1000) return;
  mine.asked = performance.now();
  body.replaceChildren(...await ask(`rules/${mine.switch}`).then(rules => ruleTable(mine.switch, rules), error => [error.message]));
}

function setTime(wanted) {
  const ends = panes.flatMap(({ frames }) => frames.length ? [frames[0].seconds, frames.at(-1).seconds] : []);
  if (!ends.length) return;
  [slider.min, slider.max] = [Math.min(...ends), Math.max(...ends)];
  slider.value = seconds = Math.max(slider.min, Math.min(slider.max, wanted));
  document.getElementById('clock').value = `${seconds.toFixed(1)} s`;
  playButton.textContent = isPlaying ? 'Pause' : panes[0].isLive ? 'Go live' : 'Play';
  panes.forEach(pane => pane.show());
}

async function followLab() {
  let known = { lab: 0, revision: 0, seen: 0 }, pane;
  for (;; await new Promise(done => setTimeout(done, 200))) {
    const news = await ask(`news?${new URLSearchParams(known)}`);
    if (news.lab === 0) continue;
    pane ??= Object.assign(new Pane(), { isLive: true });
    if (news.lab !== known.lab) pick();
    pane.frames = [...(news.lab === known.lab ? pane.frames : []), ...news.frames].slice(-news.kept);
    tell(news.is_up ? '' : 'This lab has gone down. Waiting for the next.');
    if (news.scene) pane.setScene(news.scene);
    known = { lab: news.lab, revision: news.revision, seen: news.seen };
    setTime(isPlaying ? Infinity : seconds);
  }
}

// The first run stands beside its last rival: one of the same point and seed under another routing.
async function replay(runs) {
  const rival = runs.findLastIndex(run => run.seed === runs[0].seed && run.point === runs[0].point);
  const first = runs.length > 1 ? [0, rival || 1] : [0];
  main.classList.toggle('side-by-side', first.length > 1);
  tell('');
  await Promise.all(first.map(number => {
    const pane = new Pane(), choice = pane.root.querySelector('select');
    choice.append(...runs.map(run => element('option', {}, run.name)));
    [choice.hidden, choice.selectedIndex] = [runs.length === 1, number];
    choice.onchange = () => ask(`runs/${choice.selectedIndex}`).then(({ scene, frames }) => {
      pick();
      pane.frames = frames;
      pane.setScene(scene);
      setTime(seconds);
    }, error => tell(error.message));
    return choice.onchange();
  }));
  // A long run plays in a minute.
  const tick = 0.05;
  setInterval(() => {
    if (!isPlaying) return;
    isPlaying = seconds < slider.max;
    setTime(seconds + tick * Math.max(1, slider.max / 60));
  }, 1000 * tick);
}

slider.oninput = () => {
  isPlaying = false;
  setTime(Number(slider.value));
};
playButton.onclick = () => {
  isPlaying = !isPlaying;
  setTime(isPlaying && !panes[0].isLive && seconds >= slider.max ? 0 : seconds);
};
document.onkeydown = event => event.key === 'Escape' && pick();
ask('runs').then(runs => runs ? replay(runs) : followLab()).catch(error => tell(`testbed watch has stopped (${error.message}).`));
