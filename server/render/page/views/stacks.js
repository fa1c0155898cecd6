// The stacks of all ranks, merged into one tree.
import { el } from "./dom.js";
import { blameBadge, bullets, card, quiet } from "./parts.js";
import { sourceLine } from "./source.js";

function stackLine({ text, place }, sources) {
  if (!place) return el("li", {}, text);
  const code = sourceLine(sources, place.file, place.line)?.trim();
  return el("li", { class: "own" }, text, code && el("span", { class: "quoted" }, code));
}

function stackBranch(id, branch, sources) {
  const name = [el("strong", {}, branch.who), branch.blame && [" ", blameBadge(branch.blame)]];
  if (branch.lines.length + branch.branches.length === 0) return el("p", { id }, name);
  const lines = branch.lines.map((line) => stackLine(line, sources));
  return el(
    "details",
    { id, class: `branch${branch.blame ? " blamed" : ""}`, open: !branch.beside },
    el("summary", {}, name),
    el("ol", {}, lines),
    branch.branches.map((child, index) => stackBranch(`${id}-${index}`, child, sources)),
  );
}

// `forest` is absent until stacks are taken.
export function stacksCard(id, forest, controls) {
  return card(
    id,
    "Stacks",
    "Where each rank is in the code, from the first call down to the latest. Ranks share a branch " +
      "for as long as they agree. Your own code is in bold.",
    controls,
    forest?.trees.length === 0 && quiet("No stack could be taken."),
    el(
      "div",
      { id: `${id}-trees`, class: "stacks" },
      forest?.trees.map((tree, index) => stackBranch(`${id}-${index}`, tree, forest.sources)),
    ),
    forest?.notes.length > 0 && bullets(forest.notes),
  );
}
