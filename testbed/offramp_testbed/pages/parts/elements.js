// Every part of the page is made here. Strings become text nodes, so a name from a user's file is never markup.

const byId = (id) => document.getElementById(id);

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

const html = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);

const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const tableRow = (tag, cells, attributes = {}) => html("tr", attributes, ...cells.map((cell) => html(tag, {}, ...[cell].flat())));

const shownKeys = new Map();

/** Whether the part must be drawn again, because what it shows is no longer `key`. */
function isStale(part, ...key) {
  const text = JSON.stringify(key), before = shownKeys.get(part);
  shownKeys.set(part, text);
  return text !== before;
}
