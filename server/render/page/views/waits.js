// Who waits for whom, as a graph and as sentences.
import { el, svg } from "./dom.js";
import { briefRanksText, capitalized, placeText, ranksText, secondsText } from "./format.js";
import {
  bullets,
  card,
  firstFew,
  notShown,
  quiet,
  scroller,
  stateClass,
  stateSign,
} from "./parts.js";

const BOX = { width: 240, height: 72, gapX: 96, gapY: 18 };
// How far an arrow that goes round the boxes swings out.
const SWING = 46;
const MAX_BOXES = 16;

// The edges of cycles and those that lead to a culprit come first.
function edgesToDraw({ sets, waits }) {
  const order = (edge) => (edge.in_cycle ? 0 : 2) + (sets[edge.awaited].culprit ? 0 : 1);
  const boxes = new Set();
  const pairs = new Map();
  for (const edge of [...waits].sort((a, b) => order(a) - order(b))) {
    if (new Set([...boxes, edge.waiter, edge.awaited]).size > MAX_BOXES) continue;
    boxes.add(edge.waiter).add(edge.awaited);
    const pair = `${edge.waiter} ${edge.awaited}`;
    if (!pairs.has(pair)) pairs.set(pair, edge);
  }
  return [...pairs.values()];
}

// Each box stands to the right of those that wait for it, unless the edge closes a cycle.
function layOut(edges) {
  const order = [];
  const seen = new Set();
  const visit = (box) => {
    if (seen.has(box)) return;
    seen.add(box);
    for (const edge of edges) if (edge.waiter === box) visit(edge.awaited);
    order.unshift(box);
  };
  for (const edge of edges) visit(edge.waiter);
  const places = new Map();
  const heights = [];
  for (const box of order) {
    const waiters = edges.filter((edge) => edge.awaited === box && places.has(edge.waiter));
    const column = Math.max(-1, ...waiters.map((edge) => places.get(edge.waiter).column)) + 1;
    places.set(box, { column, row: heights[column] ?? 0 });
    heights[column] = places.get(box).row + 1;
  }
  const rows = Math.max(...heights);
  for (const place of places.values()) {
    place.x = place.column * (BOX.width + BOX.gapX);
    place.y = (place.row + (rows - heights[place.column]) / 2) * (BOX.height + BOX.gapY);
  }
  const width = heights.length * (BOX.width + BOX.gapX) - BOX.gapX;
  return { places, width, height: rows * (BOX.height + BOX.gapY) - BOX.gapY };
}

// The four points of a Bézier curve.
function curveBetween(from, to) {
  const middle = BOX.width / 2;
  if (to.column === from.column + 1) {
    const [left, right, bend] = [from.x + BOX.width, to.x, BOX.gapX / 2];
    const [start, end] = [from.y + BOX.height / 2, to.y + BOX.height / 2];
    return [left, start, left + bend, start, right - bend, end, right, end];
  }
  if (from === to) {
    const [x, y] = [from.x + BOX.width, from.y + BOX.height / 2];
    return [x, y - 22, x + SWING, y - 30, x + SWING, y + 30, x, y + 22];
  }
  const forward = to.column > from.column;
  const [side, swing] = forward ? [0, -SWING] : [BOX.height, SWING];
  const [x1, y1, x2, y2] = [from.x + middle, from.y + side, to.x + middle, to.y + side];
  return [x1, y1, x1, y1 + swing, x2, y2 + swing, x2, y2];
}

function arrow(id, edge, places) {
  const [x1, y1, x2, y2, x3, y3, x4, y4] = curveBetween(
    places.get(edge.waiter),
    places.get(edge.awaited),
  );
  const kind = edge.in_cycle ? "cycle" : "chain";
  const own = edge.waiter === edge.awaited;
  const x = (x1 + 3 * x2 + 3 * x3 + x4) / 8 + (own ? 36 : 0);
  const y = (y1 + 3 * y2 + 3 * y3 + y4) / 8 + (own ? 4 : -7);
  return svg(
    "g",
    { class: `arrow ${kind}` },
    svg("path", {
      d: `M ${x1} ${y1} C ${x2} ${y2} ${x3} ${y3} ${x4} ${y4}`,
      "marker-end": `url(#${id}-${kind})`,
    }),
    svg("text", { x, y }, own ? "each other" : "waits for"),
  );
}

function arrowHead(id, kind) {
  const size = { markerWidth: 12, markerHeight: 12, markerUnits: "userSpaceOnUse" };
  return svg(
    "marker",
    { id: `${id}-${kind}`, class: `head ${kind}`, refX: 12, refY: 6, orient: "auto", ...size },
    svg("path", { d: "M 0 0 L 12 6 L 0 12 z" }),
  );
}

function waitBox(set, { x, y }, call) {
  const line = (text, down, kind) =>
    svg("text", { x: 12, y: down, class: kind }, text.length > 34 ? `${text.slice(0, 33)}…` : text);
  const state = `${stateSign(set.state)} ${set.state}${call ? ` in ${call}` : ""}`;
  return svg(
    "g",
    {
      class: `box ${stateClass(set.state)}${set.culprit ? " is-culprit" : ""}`,
      transform: `translate(${x} ${y})`,
    },
    svg("rect", { width: BOX.width, height: BOX.height, rx: 8 }),
    line(`${briefRanksText(set)}${set.culprit ? " (to blame)" : ""}`, 22, "who"),
    line(state, 42),
    line(placeText(set.place), 60),
  );
}

function waitGraph(id, overview) {
  const edges = edgesToDraw(overview);
  const { places, width, height } = layOut(edges);
  const span = (edge) => places.get(edge.awaited).column - places.get(edge.waiter).column;
  const room = (test) => (edges.some((edge) => test(span(edge))) ? SWING + 10 : 6);
  const [above, below, beside] = [room((n) => n > 1), room((n) => n < 0), room((n) => n === 0) * 2];
  const size = { width: width + 6 + beside, height: height + above + below };
  const callOf = (box) => edges.find((edge) => edge.waiter === box)?.call;
  return svg(
    "svg",
    {
      viewBox: `-6 ${-above} ${size.width} ${size.height}`,
      style: `max-width: ${size.width}px; min-width: ${size.width * 0.8}px`,
      role: "img",
      "aria-label": "The waits that are listed below, as a graph",
    },
    svg("defs", {}, arrowHead(id, "chain"), arrowHead(id, "cycle")),
    [...places].map(([box, place]) => waitBox(overview.sets[box], place, callOf(box))),
    edges.map((edge) => arrow(id, edge, places)),
  );
}

function waitSentence(sets, edge) {
  const [waiter, awaited] = [sets[edge.waiter], sets[edge.awaited]];
  return [
    `${capitalized(ranksText(waiter.ranks))} ${waiter.count === 1 ? "has" : "have"} waited `,
    `${secondsText(edge.seconds)} for ${waiter === awaited ? "each other" : ranksText(awaited.ranks)}`,
    edge.call && [" in ", el("code", {}, edge.call)],
    edge.in_cycle ? ". This wait is part of a circle." : ".",
  ];
}

function noEdgesText({ sets, timelines }) {
  if (!sets.some(({ state }) => state === "waiting")) return "Nobody is held up.";
  return timelines.some((timeline) => timeline.divergence_kind === "conflict")
    ? "No rank is missing: they wait because they have entered different calls."
    : "Ranks are waiting, but not for any one rank that hangdog can name.";
}

export function waitsCard(id, overview) {
  const { sets, waits: all, waits_left_out: leftOut } = overview;
  const waits = all.filter((edge) => sets[edge.waiter] && sets[edge.awaited]);
  const hint = waits.some((edge) => edge.in_cycle)
    ? "The dashed arrows form a circle: each waits for the next, so none can go on."
    : "Follow the arrows to the rank that holds the others up. Short waits are normal.";
  if (waits.length === 0) return card(id, "Who waits for whom", "", quiet(noEdgesText(overview)));
  return card(
    id,
    "Who waits for whom",
    hint,
    scroller("Graph of waits", waitGraph(id, { sets, waits }), "graph"),
    firstFew(id, waits, 4, (some) => bullets(some.map((edge) => waitSentence(sets, edge)))),
    notShown(leftOut, "more wait"),
  );
}
