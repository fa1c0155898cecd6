// A saved report: it draws the incidents that the file holds.
import { el, show } from "./views/dom.js";
import { glossary, topBar } from "./views/frame.js";
import { incidentCards } from "./views/overview.js";
import { verdictCard, verdictFrame } from "./views/verdict.js";

const savedPages = JSON.parse(document.getElementById("incidents").textContent);

show(() => [
  topBar("Saved report"),
  el(
    "main",
    { id: "main" },
    savedPages.length === 0 && verdictFrame("verdict", "good", "", "this file holds no incident"),
    savedPages.map((page, index) => [
      verdictCard(index === 0 ? "verdict" : `verdict-${index + 1}`, page),
      incidentCards(`incident-${index + 1}`, page),
    ]),
  ),
  glossary(),
]);
