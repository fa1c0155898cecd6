// The pieces that several views are made of.
import { el, redraw } from "./dom.js";
import { counted, placeText } from "./words.js";

// Each state has a sign as well as a colour. The most telling come first.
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

export function stateBadge(state) {
  return el("span", { class: `badge ${stateClass(state)}` }, sign(stateSign(state)), state);
}

export function blameBadge(text = "to blame") {
  return el("span", { class: "badge is-culprit" }, sign("!"), text);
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
  return el(
    "ul",
    {},
    sentences.map((sentence) => el("li", {}, sentence)),
  );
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
  const line = (tag, cells) =>
    el(
      "tr",
      {},
      cells.filter(used).map((cell) => el(tag, {}, cell)),
    );
  const body = rows.map((row) => line("td", row));
  const head = el("thead", {}, line("th", headings));
  return scroller(label, el("table", { class: "facts" }, head, el("tbody", {}, body)));
}

export function folded(id, title, ...content) {
  return el("details", { id, class: "folded" }, el("summary", {}, title), content);
}

const unfoldedLists = new Set();

// Draws the first `most` of `items`, and a button for the rest.
export function firstFew(id, items, most, draw) {
  if (items.length <= most + 1) return draw(items);
  const all = unfoldedLists.has(id);
  const onclick = () => {
    if (!unfoldedLists.delete(id)) unfoldedLists.add(id);
    redraw();
  };
  return [
    el("div", { id: `${id}-list` }, draw(all ? items : items.slice(0, most))),
    el(
      "button",
      { id: `${id}-more`, type: "button", class: "more", "aria-expanded": `${all}`, onclick },
      all ? "Show fewer" : `Show all ${items.length}`,
    ),
  ];
}
