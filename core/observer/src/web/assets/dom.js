// Building elements. A string only ever becomes a text node or an attribute's value, never markup.

/** @typedef {Node | string | false | null} Child */
/** @typedef {Record<string, string | number | boolean>} Attributes */

/**
 * @param {Child[]} children
 * @returns {Node[]}
 */
function nodes(children) {
  return children.flatMap((child) => (!child ? [] : typeof child === "string" ? new Text(child) : child));
}

/**
 * @param {Element} element
 * @param {string | Attributes} attributes A string is the class.
 * @param {Child[]} children
 */
function fill(element, attributes, children) {
  const all = typeof attributes === "string" ? { class: attributes } : attributes;
  for (const [name, value] of Object.entries(all)) {
    if (value !== false && value !== "") element.setAttribute(name, String(value));
  }
  element.append(...nodes(children));
  return element;
}

/** @type {(tag: string, attributes: string | Attributes, ...children: Child[]) => Element} */
export const h = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);

/** @type {typeof h} */
export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** @param {string} selector */
export function find(selector) {
  const found = document.querySelector(selector);
  if (!(found instanceof HTMLElement)) throw new Error(`the page has no ${selector}`);
  return found;
}

/**
 * Changes only what differs, so that focus, selections and scrolling outlast a refresh.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function show(parent, ...children) {
  const wanted = nodes(children);
  wanted.forEach((next, at) => {
    const old = parent.childNodes[at];
    if (!old) {
      parent.append(next);
    } else if (old instanceof Element && next instanceof Element && old.tagName === next.tagName) {
      for (const name of old.getAttributeNames()) {
        if (!next.hasAttribute(name)) old.removeAttribute(name);
      }
      for (const { name, value } of next.attributes) {
        if (old.getAttribute(name) !== value) old.setAttribute(name, value);
      }
      show(old, ...next.childNodes);
    } else if (!old.isEqualNode(next)) {
      old.replaceWith(next);
    }
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild?.remove();
}
