// Builds and updates elements. Strings only ever become text nodes, never markup.

/** Characters that would hide or reorder text, which matters most where a person approves a command. */
const DECEPTIVE = /[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u200b\u202a-\u202e\u2066-\u2069\u{e0000}-\u{e007f}]|\r(?!\n)/gu;

function visible(text) {
  const code = (character) => character.codePointAt(0).toString(16).toUpperCase().padStart(4, "0");
  return String(text).replace(DECEPTIVE, (character) => `<U+${code(character)}>`);
}

/** Nested lists are flattened, and null, undefined, false and "" are left out. */
function nodes(children) {
  const present = children.flat(Infinity).filter((child) => child || child === 0);
  return present.map((child) => (child instanceof Node ? child : new Text(visible(child))));
}

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  for (const child of nodes(children)) element.append(child);
  return element;
}

export const h = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/**
 * Makes `parent` hold `children`, keeping the nodes that it has where it can. Focus, selections, busy
 * buttons and open `<details>` so survive a refresh, and an element with a `data-key` never turns into another.
 */
export function show(parent, ...children) {
  const kind = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;
  const unused = Map.groupBy([...parent.childNodes], kind);
  const wanted = nodes(children).map((fresh) => {
    const kept = unused.get(kind(fresh))?.shift();
    if (kept) update(kept, fresh);
    return kept ?? fresh;
  });
  for (const node of [...unused.values()].flat()) node.remove();
  let next = parent.firstChild;
  for (const node of wanted) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function update(kept, fresh) {
  if (kept instanceof Text) {
    if (kept.data !== fresh.data) kept.data = fresh.data;
    return;
  }
  for (const name of kept.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && name !== "open" && name !== "data-busy") kept.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (kept.getAttribute(name) !== value) kept.setAttribute(name, value);
  }
  kept.onclick = fresh.onclick;
  show(kept, [...fresh.childNodes]);
}
