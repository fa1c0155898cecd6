// The live page: it asks the coordinator once a second, and draws what it is told.
import { el, sanitized, show } from "../views/dom.js";
import { glossary, topBar } from "../views/frame.js";
import { incidentCards, overviewCards } from "../views/overview.js";
import { button, card, quiet } from "../views/parts.js";
import { limitsCard, verdictCard } from "../views/verdict.js";
import {
  alertBanner,
  historyCard,
  jobsCard,
  linkControls,
  liveStacksCard,
  momentTabs,
  noIncidentCard,
  signInCard,
} from "./panels.js";
import { refresh, saveReport, session } from "./session.js";

const POLL_MS = 1000;

function presentCards(job) {
  const { trainings } = job;
  return [
    trainings.map((overview, index) => [
      trainings.length > 1 &&
        el("h2", { id: `now-${index + 1}` }, `Training ${index + 1} of ${trainings.length}`),
      overviewCards(`now-${index + 1}`, overview),
    ]),
    liveStacksCard(job.summary.name),
    limitsCard("limits", job.limits),
  ];
}

function jobCards(job) {
  const { page, past } = session;
  const { name } = job.summary;
  const save = button("save", () => saveReport(name, page.number), "Save as a file");
  return [
    page ? verdictCard("verdict", page, save) : noIncidentCard(job),
    page && momentTabs(name),
    past ? incidentCards(`incident-${page.number}`, page) : presentCards(job),
    historyCard(job),
  ];
}

function mainCards() {
  const { link, lastHeard, job, jobs, absence } = session;
  if (link === "locked") return signInCard();
  if (!lastHeard) return null;
  if (job) return jobCards(job);
  return [absence && card("absence", "No such job", "", quiet(absence)), jobsCard(jobs)];
}

function drawLivePage() {
  const { link, jobs } = session;
  const summary = link === "locked" ? null : session.job?.summary;
  // A tab in the background still shows how the job is doing.
  const state = link === "lost" ? "not connected" : summary?.state;
  document.title = sanitized([state, summary?.name, "hangdog"].filter(Boolean).join(" · "));
  const place = summary && [
    el("a", { href: "#jobs" }, jobs.length > 1 ? `All ${jobs.length} jobs` : "Jobs"),
    " / ",
    el("strong", {}, summary.name),
  ];
  return [
    topBar(place, linkControls()),
    alertBanner(),
    el("main", { id: "main", class: link === "lost" && "stale" }, mainCards()),
    glossary(),
  ];
}

async function poll() {
  try {
    if (!session.paused && session.link !== "locked") await refresh();
  } finally {
    setTimeout(poll, POLL_MS);
  }
}

addEventListener("hashchange", async () => {
  await refresh();
  // The link that was followed may be gone, and the keyboard's place with it.
  if (document.activeElement.closest("#moments")) return;
  document.getElementById("bar").querySelector("a, button").focus();
  scrollTo(0, 0);
});
show(drawLivePage);
poll();
