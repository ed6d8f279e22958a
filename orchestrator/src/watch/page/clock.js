// The time that all panes show, with its slider and its button.

const slider = document.getElementById('time');
const playButton = document.getElementById('play');
const display = document.getElementById('clock');

export class Clock {
  // `playText` is what the button says while the clock stands.
  constructor(panes, playText) {
    this.panes = panes;
    this.playText = playText;
    this.seconds = 0;
    this.end = 0;
    this.isPlaying = true;
    slider.addEventListener('input', () => {
      this.isPlaying = false;
      this.set(Number(slider.value));
    });
    playButton.addEventListener('click', () => this.toggle());
    document.addEventListener('keydown', event => {
      // In a control, the space bar has its usual meaning.
      if (event.key !== ' ' || event.target.matches('input, button, select')) return;
      event.preventDefault();
      this.toggle();
    });
  }

  toggle() {
    this.isPlaying = !this.isPlaying;
    const startsOver = this.isPlaying && !this.panes[0]?.isLive && this.seconds >= this.end;
    this.set(startsOver ? 0 : this.seconds);
  }

  // The time stays within what the panes have frames for.
  set(wanted) {
    const withFrames = this.panes.filter(pane => pane.frames.length);
    if (!withFrames.length) return;
    const start = Math.min(...withFrames.map(pane => pane.frames[0].seconds));
    this.end = Math.max(...withFrames.map(pane => pane.frames.at(-1).seconds));
    this.seconds = Math.max(start, Math.min(this.end, wanted));
    slider.min = start;
    slider.max = this.end;
    slider.value = this.seconds;
    display.value = `${this.seconds.toFixed(1)} s`;
    playButton.textContent = this.isPlaying ? 'Pause' : this.playText;
    for (const pane of withFrames) {
      pane.show(this.seconds, this.isPlaying);
    }
  }
}
