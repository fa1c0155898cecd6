// Builds and updates elements. A string given to these only ever becomes text.

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";
const HANDLERS = ["onclick", "onkeydown", "onsubmit", "onchange"];

// Drops a terminal's colour codes, and disarms the characters that hide or reorder text.
export function sanitized(text) {
  return String(text)
    .replace(/\p{Cc}\[[0-9;]*m/gu, "")
    .replace(/(?![\t\n])[\p{Cc}\p{Bidi_Control}]/gu, "\ufffd");
}

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value === false || value === undefined) continue;
    if (HANDLERS.includes(name)) element[name] = value;
    // The page's security policy forbids the attribute.
    else if (name === "style") element.style.cssText = value;
    else element.setAttribute(name, value === true ? "" : sanitized(value));
  }
  for (const child of children.flat(Number.POSITIVE_INFINITY)) {
    if (child instanceof Node) element.append(child);
    else if (child || child === 0) element.append(sanitized(child));
  }
  return element;
}

// Children may be nested in lists. Those that are false, empty or absent are left out.
export function el(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS(SVG_NAMESPACE, tag), attributes, children);
}

function patchAttributes(shown, wanted) {
  // Whether a <details> is open is the reader's choice.
  const isOurs = (name) => name !== "style" && name !== "open";
  for (const name of shown.getAttributeNames().filter(isOurs)) {
    if (!wanted.hasAttribute(name)) shown.removeAttribute(name);
  }
  for (const name of wanted.getAttributeNames().filter(isOurs)) {
    const value = wanted.getAttribute(name);
    if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  }
  if (shown.style.cssText !== wanted.style.cssText) shown.style.cssText = wanted.style.cssText;
  for (const name of HANDLERS) shown[name] = wanted[name];
}

// Makes the children of `shown` like those of `wanted`. It touches only what differs, so that the
// focus, selected text and scrolling outlast an update. An element with an id is followed by it.
export function patch(shown, wanted) {
  const children = [...wanted.childNodes];
  for (const old of [...shown.children]) {
    if (old.id && !children.some((child) => child.id === old.id)) old.remove();
  }
  children.forEach((child, index) => {
    const old = shown.childNodes[index];
    if (old?.nodeName !== child.nodeName || old.id !== child.id) {
      if (old && !old.id) old.replaceWith(child);
      else shown.insertBefore(child, old ?? null);
    } else if (child instanceof Element) {
      patchAttributes(old, child);
      patch(old, child);
    } else if (old.nodeValue !== child.nodeValue) {
      old.nodeValue = child.nodeValue;
    }
  });
  while (shown.childNodes.length > children.length) shown.lastChild.remove();
}

let drawPage = () => [];

export function redraw() {
  patch(document.getElementById("page"), el("div", {}, drawPage()));
}

// `draw` returns the page's elements, and is called again by each `redraw`.
export function show(draw) {
  drawPage = draw;
  redraw();
}
