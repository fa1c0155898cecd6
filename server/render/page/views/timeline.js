// The latest collectives of each group: a row for each set of like ranks, a column for each call.
import { el } from "./dom.js";
import { briefRanksText, capitalized, placeText, ranksText } from "./format.js";
import { blameBadge, card, firstFew, notShown, quiet, scroller, sign } from "./parts.js";

const CALL_STATES = new Map([
  ["done", { sign: "✓", word: "done" }],
  ["pending", { sign: "‖", word: "unfinished" }],
  ["failed", { sign: "✕", word: "failed" }],
  ["issued", { sign: "►", word: "started" }],
  ["absent", { sign: "–", word: "not called" }],
  ["unknown", { sign: "?", word: "not known" }],
]);

function callCell(cell, divergent) {
  const state = CALL_STATES.has(cell.state) ? cell.state : "unknown";
  const { sign: mark, word } = CALL_STATES.get(state);
  const [operation, ...details] = cell.call.split(" ");
  return el(
    "td",
    { class: divergent && "divergent" },
    el(
      "div",
      { class: `call call-${state}`, title: `${cell.call} ${placeText(cell.place)}` },
      el("strong", {}, operation),
      el("span", {}, details.join(" ")),
      el("span", {}, sign(mark), " ", word),
      divergent && el("span", {}, placeText(cell.place)),
    ),
  );
}

function divergenceText({ divergence, divergence_kind: kind }) {
  if (Number(divergence) === 0) return "The ranks agree on every call shown.";
  return kind === "conflict"
    ? `They first differ at #${divergence}, where they made different calls.`
    : `They first differ at #${divergence}: some wait in it, and others have not called it yet.`;
}

function timelineTable(timeline, sets) {
  const blamed = (ranks) => sets.some((set) => set.culprit && set.ranks === ranks);
  const divergent = timeline.numbers.map((number) => number === timeline.divergence);
  const heading = (number, column) =>
    el(
      "th",
      { scope: "col", class: divergent[column] && "divergent" },
      `#${number}`,
      divergent[column] && " ▼ first difference",
    );
  const row = ({ ranks, count, cells }) =>
    el(
      "tr",
      {},
      el(
        "th",
        { scope: "row", title: ranksText(ranks, 20) },
        el("div", {}, briefRanksText({ ranks, count })),
        blamed(ranks) && blameBadge(),
      ),
      cells.map((cell, column) => callCell(cell, divergent[column])),
    );
  const head = el("tr", {}, el("th", { scope: "row" }, "Call"), timeline.numbers.map(heading));
  const calls = el("table", {}, el("thead", {}, head), el("tbody", {}, timeline.lanes.map(row)));
  return el(
    "div",
    { class: "timeline" },
    el("p", {}, el("strong", {}, capitalized(timeline.group)), ". ", divergenceText(timeline)),
    scroller(`Collectives of ${timeline.group}`, calls),
    notShown(timeline.ranks_left_out, "more rank"),
  );
}

export function timelineCard(id, { sets, timelines, timelines_left_out: leftOut }) {
  return card(
    id,
    "Recent collectives",
    "A collective is a step that ranks take together. All must make the same ones, in the same " +
      "order. The newest is on the right.",
    timelines.length === 0 && quiet("None has been made yet."),
    firstFew(id, timelines, 2, (some) => some.map((each) => timelineTable(each, sets))),
    notShown(leftOut, "more group"),
  );
}
