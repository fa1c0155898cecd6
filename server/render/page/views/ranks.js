// What each rank is doing: the grid, the chosen rank, and like ranks folded into a table.
import { el } from "./dom.js";
import {
  bytesText,
  counted,
  holdsRank,
  percentText,
  ranksText,
  secondsText,
  spreadText,
} from "./format.js";
import { byPriority, chooseRank, chosenRank, rankGrid, setsByRank } from "./grid.js";
import { blameBadge, card, firstFew, placeCode, RANK_STATES, stateBadge, table } from "./parts.js";

function stateLegend(sets) {
  const counts = new Map();
  for (const { state } of sets) counts.set(state, (counts.get(state) ?? 0) + 1);
  const blamed = sets.filter((set) => set.culprit).length;
  const entry = (label, count, means) =>
    el("li", {}, el("strong", {}, count.toLocaleString("en")), label, el("span", {}, means));
  const present = [...RANK_STATES].filter(([state]) => counts.has(state));
  return el(
    "ul",
    { class: "legend" },
    blamed > 0 && entry(blameBadge(), blamed, "look here first"),
    present.map(([state, { means }]) => entry(stateBadge(state), counts.get(state), means)),
  );
}

function callText(set) {
  if (!set.call) return "";
  const number = measuredText(set.call_number, (n) => `#${n}`);
  const where = [number, set.group].filter(Boolean).join(", ");
  return [el("code", {}, set.call), el("span", { class: "aside" }, where)];
}

// A figure of 0 is one that was not measured.
function measuredText(spread, write) {
  return spread?.most > 0 ? spreadText(spread, write) : "";
}

function rankFinder(id, size) {
  const onsubmit = (event) => {
    event.preventDefault();
    chooseRank(id, event.target.elements.rank.valueAsNumber);
  };
  const input = el("input", {
    name: "rank",
    type: "number",
    min: 0,
    max: size - 1,
    required: true,
  });
  return el(
    "form",
    { class: "finder", onsubmit },
    el("label", {}, "Go to rank ", input),
    el("button", {}, "Go"),
  );
}

function chosenPanel(id, overview, sets) {
  const rank = chosenRank(id, sets);
  const set = sets[rank];
  const own = overview.details.find((detail) => detail.rank === rank);
  // A large training has figures only for the ranks that stand out. The rest get their set's.
  const figure = (name) => (own ? { least: own[name], most: own[name] } : set[name]);
  const placed = (placements) => placements.find(({ ranks }) => holdsRank(ranks, rank))?.name;
  const facts = [
    ["Machine", placed(overview.hosts)],
    ["GPU", placed(overview.gpus)],
    ["Process", own?.pid || ""],
    ["Line", placeCode(set.place)],
    ["How long", measuredText(figure("seconds"), secondsText)],
    ["CPU", spreadText(figure("cpu_cores"), percentText)],
    ["Memory", measuredText(figure("memory_bytes"), bytesText)],
  ];
  if (!own && set.count > 1)
    facts.push(["Figures are of", `${counted(set.count, "rank")} like it`]);
  const known = facts.filter(([, value]) => value);
  return el(
    "div",
    { id: `${id}-chosen`, class: "chosen" },
    el(
      "p",
      {},
      el("strong", {}, `Rank ${rank}`),
      stateBadge(set.state),
      set.detail,
      set.culprit && blameBadge(),
    ),
    sets.length > 16 && rankFinder(id, sets.length),
    el(
      "dl",
      {},
      known.map(([name, value]) => el("div", {}, el("dt", {}, name), el("dd", {}, value))),
    ),
  );
}

function setsTable(sets) {
  const unbroken = (text) => text && el("span", { class: "figure" }, text);
  const row = (set) => [
    [
      el("strong", {}, ranksText(set.ranks)),
      set.count > 16 && el("span", { class: "aside" }, counted(set.count, "rank")),
    ],
    [
      stateBadge(set.state),
      set.culprit && [" ", blameBadge()],
      el("span", { class: "aside" }, set.detail),
    ],
    unbroken(measuredText(set.seconds, secondsText)),
    callText(set),
    placeCode(set.place),
    unbroken(spreadText(set.cpu_cores, percentText)),
    unbroken(measuredText(set.memory_bytes, bytesText)),
  ];
  const headings = ["Who", "State", "How long", "Latest call", "Line", "CPU", "Memory"];
  return table("Ranks that are alike", headings, sets.map(row));
}

export function ranksCard(id, overview) {
  const sets = setsByRank(overview);
  const machines =
    overview.hosts.length > 0 ? ` on ${counted(overview.hosts.length, "machine")}` : "";
  return card(
    id,
    `${counted(sets.length, "rank")}${machines}`,
    "A rank is one of the processes that train together. Click one, or use the arrow keys.",
    stateLegend(sets),
    el("div", { id: `${id}-grids`, class: "grids" }, rankGrid(id, sets)),
    chosenPanel(id, overview, sets),
    firstFew(`${id}-sets`, byPriority(overview.sets), 6, setsTable),
  );
}
