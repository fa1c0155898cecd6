// The views in their order.
import { el } from "./dom.js";
import { memoryCard, stragglersCard } from "./gauges.js";
import { ranksCard } from "./ranks.js";
import { stacksCard } from "./stacks.js";
import { timelineCard } from "./timeline.js";
import { limitsCard, particularsCard } from "./verdict.js";
import { waitsCard } from "./waits.js";

// An old file has no picture, and a script with no ranks has only its memory.
export function pictureCards(id, picture) {
  if (!picture) return [];
  const ranked = picture.sets.length > 0;
  return [
    ranked && ranksCard(`${id}-ranks`, picture),
    ranked && timelineCard(`${id}-timeline`, picture),
    ranked && waitsCard(`${id}-waits`, picture),
    el(
      "div",
      { id: `${id}-gauges`, class: "columns" },
      (ranked || picture.memory.length > 0) && memoryCard(`${id}-memory`, picture),
      ranked && stragglersCard(`${id}-stragglers`, picture),
    ),
  ];
}

// All that follows an incident's verdict.
export function incidentCards(id, { incident, stacks }) {
  return [
    pictureCards(id, incident.picture),
    stacks.trees.length > 0 && stacksCard(`${id}-stacks`, stacks),
    limitsCard(`${id}-limits`, incident.limits),
    particularsCard(`${id}-particulars`, incident),
  ];
}
