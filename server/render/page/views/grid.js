// The ranks as a grid. In a large training a cell stands for a block of ranks and shows the most
// relevant of them, so that no cell gets too small to read.
import { el, redraw } from "./dom.js";
import { counted, ranksOf } from "./format.js";
import { RANK_STATES, sign, stateClass, stateSign } from "./parts.js";

const MAX_CELLS = 1024;
const MAX_RANKS = 1 << 20;
const NO_SET = { state: "missing", culprit: false };

const chosenRanks = new Map();

export function chooseRank(id, rank) {
  chosenRanks.set(id, rank);
  redraw();
}

function priority(set) {
  return (set.culprit ? 0 : 100) + [...RANK_STATES.keys()].indexOf(set.state);
}

export function byPriority(sets) {
  return [...sets].sort((a, b) => priority(a) - priority(b));
}

// The set that each rank is in.
export function setsByRank(overview) {
  const size = Math.min(Math.max(overview.world_size, 1), MAX_RANKS);
  const sets = new Array(size).fill(NO_SET);
  for (const set of byPriority(overview.sets).reverse()) {
    for (const rank of ranksOf(set.ranks, size)) sets[rank] = set;
  }
  return sets;
}

// Until the reader chooses, it is the first culprit.
export function chosenRank(id, sets) {
  const rank = chosenRanks.get(id) ?? sets.findIndex((set) => set.culprit);
  return Math.min(Math.max(rank, 0), sets.length - 1);
}

function blocksOf(sets, first, end, size) {
  const blocks = [];
  for (let start = first; start < end; start += size) {
    const members = sets.slice(start, Math.min(start + size, end));
    const [set] = byPriority(new Set(members));
    const last = start + members.length - 1;
    blocks.push({ first: start, last, set, rank: start + members.indexOf(set) });
  }
  return blocks;
}

function blockLabel({ first, last, set, rank }) {
  const state = `${set.state}${set.culprit ? ", to blame" : ""}`;
  return first === last
    ? `rank ${rank}: ${state}`
    : `ranks ${first}-${last}: rank ${rank} ${state}`;
}

function cellContent({ set, rank }, form) {
  const mark = sign(set.culprit && form === "dots" ? "!" : stateSign(set.state));
  if (form === "dots") return mark;
  const flag = set.culprit && el("span", { class: "flag" }, form === "tiles" ? "! to blame" : "!");
  if (form === "numbers") return [mark, rank, flag];
  return [el("strong", {}, `rank ${rank}`), el("span", {}, mark, " ", set.state), flag];
}

function keyTarget(event, at, columns, count) {
  const row = at - (at % columns);
  return {
    ArrowLeft: at - 1,
    ArrowRight: at + 1,
    ArrowUp: at - columns,
    ArrowDown: at + columns,
    Home: event.ctrlKey ? 0 : row,
    End: event.ctrlKey ? count - 1 : Math.min(row + columns, count) - 1,
  }[event.key];
}

// One stop for Tab, within which the arrow keys move.
function cellGrid({ id, label, blocks, columns, form, chosen, choose }) {
  const at = blocks.findIndex(({ first, last }) => chosen >= first && chosen <= last);
  const go = (index) => {
    choose(blocks[index].rank);
    document.getElementById(id).querySelector('[tabindex="0"]').focus();
  };
  const onkeydown = (event) => {
    const target = keyTarget(event, at, columns, blocks.length);
    if (target === undefined || event.altKey || event.metaKey) return;
    event.preventDefault();
    if (blocks[target]) go(target);
  };
  const cell = (block, index) =>
    el(
      "div",
      {
        role: "gridcell",
        class: `cell ${stateClass(block.set.state)}${block.set.culprit ? " is-culprit" : ""}`,
        title: blockLabel(block),
        "aria-label": blockLabel(block),
        "aria-selected": `${index === at}`,
        tabindex: index === at ? 0 : -1,
        onclick: () => go(index),
      },
      cellContent(block, form),
    );
  const rows = [];
  for (let start = 0; start < blocks.length; start += columns) {
    const cells = blocks.slice(start, start + columns).map((block, i) => cell(block, start + i));
    const heading = form === "dots" && el("div", { role: "rowheader" }, blocks[start].first);
    rows.push(el("div", { role: "row" }, heading, cells));
  }
  const attributes = { id, role: "grid", "aria-label": label, style: `--columns: ${columns}` };
  return el("div", { ...attributes, class: `grid ${form}`, onkeydown }, rows);
}

function gridShape(count) {
  if (count <= 16) return { form: "tiles", columns: 8 };
  if (count <= 128) return { form: "numbers", columns: 16 };
  return { form: "dots", columns: count <= 256 ? 32 : 64 };
}

export function rankGrid(id, sets) {
  const chosen = chosenRank(id, sets);
  const common = { chosen, choose: (rank) => chooseRank(id, rank) };
  const size = 2 ** Math.max(0, Math.ceil(Math.log2(sets.length / MAX_CELLS)));
  const blocks = blocksOf(sets, 0, sets.length, size);
  const shape = gridShape(blocks.length);
  const whole = cellGrid({ id: `${id}-grid`, label: "Ranks", blocks, ...shape, ...common });
  if (size === 1) {
    const hint = "Each square is one rank. The number beside a row is its first rank.";
    return [whole, shape.form === "dots" && el("p", { class: "hint" }, hint)];
  }
  const { first, last } = blocks[Math.floor(chosen / size)];
  const label = `Ranks ${first}-${last}`;
  const inside = { blocks: blocksOf(sets, first, last + 1, 1), form: "numbers", columns: 16 };
  return [
    whole,
    el(
      "p",
      { class: "hint" },
      `Each square stands for ${counted(size, "rank")}, and shows the one most worth a look. `,
      `The chosen square holds ranks ${first}-${last}:`,
    ),
    cellGrid({ id: `${id}-block`, label, ...inside, ...common }),
  ];
}
