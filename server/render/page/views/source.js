// Lines of the user's code, from the excerpts that came with the stacks.
import { el } from "./dom.js";
import { scroller } from "./parts.js";

const LINES_AROUND = 3;

export function sourceLine(sources, file, line) {
  const holds = (excerpt) =>
    excerpt.file === file &&
    line >= excerpt.first_line &&
    line < excerpt.first_line + excerpt.lines.length;
  const excerpt = sources.find(holds);
  return excerpt?.lines[line - excerpt.first_line];
}

// The lines around `place`, with its own marked; nothing if they were not kept.
export function sourceListing(sources, place) {
  if (sourceLine(sources, place.file, place.line) === undefined) return null;
  const lines = [];
  for (let number = place.line - LINES_AROUND; number <= place.line + LINES_AROUND; number++) {
    const text = sourceLine(sources, place.file, number);
    if (text !== undefined) lines.push({ number, text });
  }
  const indents = lines.map(({ text }) => text.search(/\S/)).filter((indent) => indent >= 0);
  const rows = lines.map(({ number, text }) => {
    const here = number === place.line;
    return el(
      here ? "mark" : "span",
      { class: "line" },
      el("span", { class: "number" }, here && "► ", number),
      text.slice(Math.min(...indents)),
    );
  });
  return scroller("Source code", el("pre", {}, rows), "listing");
}
