// Builds and updates elements. Strings only ever become text nodes or attribute values.

export const byId = (id) => document.getElementById(id);

export function h(tag, attributes, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

export const quiet = (...text) => h("p", { class: "quiet" }, text);

/** Makes these the children of `parent`, keeping focus and selection in what has not changed. */
export function show(parent, ...children) {
  patch(parent, [...filled(document.createDocumentFragment(), {}, children).childNodes]);
}

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter(Boolean));
  return element;
}

function patch(parent, wanted) {
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
  wanted.forEach((node, index) => {
    const old = parent.childNodes[index];
    if (!old) parent.append(node);
    else if (old.isEqualNode(node)) return;
    else if (isSameElement(old, node)) update(old, node);
    else old.replaceWith(node);
  });
}

// The id counts, so that a button under a finger never comes to stand for another fall.
function isSameElement(old, node) {
  return old instanceof Element && old.nodeName === node.nodeName && old.id === node.id;
}

function update(old, node) {
  for (const name of old.getAttributeNames()) {
    // Whether a list is unfolded is the reader's choice.
    if (!node.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  }
  for (const { name, value } of node.attributes) old.setAttribute(name, value);
  patch(old, [...node.childNodes]);
}
