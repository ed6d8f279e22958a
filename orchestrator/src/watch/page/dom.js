// Makes elements. Text only ever becomes a text node, so a name cannot inject markup.

const SVG_NAMESPACE = 'http://www.w3.org/2000/svg';
const SVG_ELEMENTS = ['svg', 'g', 'path', 'rect', 'circle', 'text', 'title', 'polyline'];

export function element(name, attributes = {}, ...children) {
  const made = SVG_ELEMENTS.includes(name) ? document.createElementNS(SVG_NAMESPACE, name) : document.createElement(name);
  for (const [key, value] of Object.entries(attributes)) {
    made.setAttribute(key, value);
  }
  made.append(...children);
  return made;
}

export function faint(text) {
  return element('span', { class: 'faint' }, text);
}

export function button(text, onClick, attributes = {}) {
  const made = element('button', { type: 'button', ...attributes }, text);
  made.addEventListener('click', onClick);
  return made;
}

// An element whose background is filled to `percent`.
export function bar(name, percent, text, title = text) {
  const made = element(name, { title }, text);
  made.style.setProperty('--share', `${percent}%`);
  return made;
}

// Shows a line at the top of the page. An empty text removes it.
export function tell(text) {
  const notice = document.getElementById('notice');
  notice.hidden = !text;
  notice.textContent = text;
}
