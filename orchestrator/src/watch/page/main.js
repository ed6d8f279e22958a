// The page starts here. It follows a running lab (live.js), or plays saved runs (replay.js). Both
// give frames to panes (pane.js), and a clock (clock.js) says which frame to show.

import { closeDetails } from './details.js';
import { tell } from './dom.js';
import { followLab } from './live.js';
import { replay } from './replay.js';
import { ask } from './server.js';

document.addEventListener('keydown', event => {
  if (event.key === 'Escape') closeDetails();
});

try {
  const runs = await ask('runs');
  await (runs ? replay(runs) : followLab());
} catch (error) {
  tell(`testbed watch has stopped (${error.message}).`);
}
