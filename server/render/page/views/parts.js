// The pieces that several views are made of.
import { el, redraw } from "./dom.js";
import { counted, placeText } from "./format.js";

// Each state has a sign as well as a colour. The most relevant come first.
export const RANK_STATES = new Map([
  ["failed", { sign: "✕", means: "crashed, or was ended" }],
  ["lost", { sign: "⊘", means: "its machine has gone silent" }],
  ["frozen", { sign: "✱", means: "its process does not run at all" }],
  ["missing", { sign: "?", means: "no process is known for it" }],
  ["idle", { sign: "◇", means: "shows no sign of work" }],
  ["starting", { sign: "○", means: "has not joined the others yet" }],
  ["finished", { sign: "✓", means: "has ended without an error" }],
  ["working", { sign: "►", means: "computes, reads or writes" }],
  ["waiting", { sign: "‖", means: "cannot go on without other ranks" }],
]);

// A file from another release may hold a state that is not listed.
export function stateClass(state) {
  return RANK_STATES.has(state) ? `is-${state}` : "is-missing";
}

export function stateSign(state) {
  return RANK_STATES.get(state)?.sign ?? "?";
}

export function sign(text) {
  return el("span", { class: "sign", "aria-hidden": "true" }, text);
}

function badge(kind, mark, text) {
  return el("span", { class: `badge ${kind}` }, sign(mark), text);
}

export function stateBadge(state) {
  return badge(stateClass(state), stateSign(state), state);
}

export function blameBadge(text = "to blame") {
  return badge("is-culprit", "!", text);
}

export function toneBadge(tone, text) {
  return badge(`tone-${tone}`, { fatal: "✕", warning: "!", good: "✓", calm: "○" }[tone], text);
}

export function button(id, onclick, text, attributes = {}) {
  return el("button", { id, type: "button", onclick, ...attributes }, text);
}

export function placeCode(place) {
  return place?.file && el("code", { title: place.file }, placeText(place));
}

export function quiet(...text) {
  return el("p", { class: "quiet" }, text);
}

export function notShown(count, noun) {
  return count > 0 && quiet(`Not shown: ${counted(count, noun)}.`);
}

export function bullets(sentences) {
  const items = sentences.map((sentence) => el("li", {}, sentence));
  return el("ul", {}, items);
}

// `hint` tells a newcomer what the card shows.
export function card(id, title, hint, ...content) {
  return el(
    "section",
    { id, class: "card", "aria-labelledby": `${id}-title` },
    el("h2", { id: `${id}-title` }, title),
    hint && el("p", { class: "hint" }, hint),
    content,
  );
}

// The keyboard can reach it, to scroll.
export function scroller(label, content, extraClass = "") {
  const attributes = { tabindex: 0, role: "group", "aria-label": label };
  return el("div", { class: `scroller ${extraClass}`, ...attributes }, content);
}

// Each row is a list of cells' contents. A column that is empty throughout is left out.
export function table(label, headings, rows) {
  const used = (_, column) => rows.some((row) => row[column] || row[column] === 0);
  const cells = (tag, row) => row.filter(used).map((cell) => el(tag, {}, cell));
  const body = rows.map((row) => el("tr", {}, cells("td", row)));
  const head = el("thead", {}, el("tr", {}, cells("th", headings)));
  return scroller(label, el("table", { class: "facts" }, head, el("tbody", {}, body)));
}

export function folded(id, title, ...content) {
  return el("details", { id, class: "folded" }, el("summary", {}, title), content);
}

const unfoldedLists = new Set();

// Draws the first `max` of `items`, and a button for the rest.
export function firstFew(id, items, max, draw) {
  if (items.length <= max + 1) return draw(items);
  const all = unfoldedLists.has(id);
  const onclick = () => {
    if (!unfoldedLists.delete(id)) unfoldedLists.add(id);
    redraw();
  };
  const label = all ? "Show fewer" : `Show all ${items.length}`;
  return [
    el("div", { id: `${id}-list` }, draw(all ? items : items.slice(0, max))),
    button(`${id}-more`, onclick, label, { class: "more", "aria-expanded": `${all}` }),
  ];
}
