// Talks to `testbed watch`, and reads what it sends. scene.rs defines scenes and frames.

// The name of the lab that this tab has chosen. Without one, the server chooses.
let choice = null;

export function chooseLab(name) {
  choice = name;
}

// With an `order` this is a POST.
export async function ask(path, order) {
  const url = new URL(`data/${path}`, location.href);
  if (choice !== null) url.searchParams.set('choice', choice);
  const post = { method: 'POST', headers: { 'Content-Type': 'application/json' }, body: JSON.stringify(order) };
  const response = await fetch(url, order && post);
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

// What one end of a link sent during a frame.
export function wireOf(frame, link, end) {
  const [percent, bitsPerSecond, queued, newDrops, allDrops] = frame.wires[2 * link + end] ?? [0, 0, 0, 0, 0];
  return { percent: percent ?? 0, bitsPerSecond, queued, newDrops, allDrops };
}

// What a link was set to at the time of a frame.
export function settingsOf(scene, frame, link) {
  return frame.changed_links[link] ?? scene.links[link].settings;
}

export function endNames(scene, link) {
  return scene.links[link].ends.map(end => scene.nodes[end].name);
}

// The positions of the links that join two nodes, given by their names.
export function linksBetween(scene, first, second) {
  const found = [];
  for (const link of scene.links.keys()) {
    const names = endNames(scene, link);
    if (names.includes(first) && names.includes(second) && first !== second) found.push(link);
  }
  return found;
}

// A frame to follow the last one, in which all is at rest.
export function frameAfter(last) {
  const atRest = ([, , , , allDrops]) => [0, 0, 0, 0, allDrops];
  return {
    ...last,
    has_ended: true,
    seconds: last.seconds + 0.01,
    wires: last.wires.map(atRest),
    disks: last.disks.map(() => [0, [0, 0]]),
    queues: [],
    phases: [],
    transfers: [],
    transfer_count: 0,
    decisions: [],
    disturbances: [],
    events: [],
  };
}
