// What the live page knows, and how it keeps that up to date.
import { redraw } from "../views/dom.js";
import { HttpError, request, requestJson } from "./api.js";

export const session = {
  // "connecting", "live", "lost" or "locked".
  link: "connecting",
  lastHeard: null,
  paused: false,
  jobs: [],
  // The job on show, if any, and why there is none of the name that was asked for.
  job: null,
  absence: "",
  // The incident on show, with its number.
  page: null,
  // Whether the views are of that incident's moment, or else of the present.
  past: false,
  // The stacks that were last taken, by job.
  stacks: new Map(),
  notice: "",
};

// "#job=a&view=now", "#job=a&view=2" for an incident, or "#jobs".
export function linkTo(job, view) {
  return `#${new URLSearchParams(view ? { job, view } : { job })}`;
}

function chooseIncident(job, view) {
  const named = job.incidents.find(({ number }) => `${number}` === view);
  if (named) return { entry: named, past: true };
  const { verdict } = job.summary;
  const entry = job.incidents.find(({ incident }) => verdict && incident.summary === verdict);
  // Once its ranks are ended, a job's present says little.
  const alive = ({ state }) => !["failed", "finished", "missing"].includes(state);
  const over = !job.trainings.some(({ sets }) => sets.some(alive));
  return { entry, past: Boolean(entry) && view !== "now" && over };
}

// An incident's stacks are costly to merge, so it is fetched again only when it has changed.
async function fetchIncident(job, entry) {
  const version = JSON.stringify([job, entry.number, entry.incident]);
  if (session.page?.version === version) return session.page;
  const page = await requestJson("api/incident", { job, number: entry.number }, { seconds: 30 });
  return { ...page, number: entry.number, version };
}

async function fetchAll(route) {
  const { jobs } = await requestJson("api/jobs");
  const update = { jobs, job: null, page: null, past: false, absence: "" };
  const only = jobs.length === 1 && !route.has("jobs") ? jobs[0].name : null;
  // The job on show stays when a second one appears.
  const name = route.get("job") ?? only ?? (route.has("jobs") ? null : session.job?.summary.name);
  if (!name) return update;
  try {
    update.job = await requestJson("api/job", { job: name });
    const { entry, past } = chooseIncident(update.job, route.get("view"));
    return { ...update, past, page: entry ? await fetchIncident(name, entry) : null };
  } catch (error) {
    if (![400, 404].includes(error.status)) throw error;
    return { ...update, absence: error.message };
  }
}

let latestRefresh = 0;

export async function refresh() {
  const turn = ++latestRefresh;
  let update;
  try {
    const route = new URLSearchParams(location.hash.slice(1));
    update = { ...(await fetchAll(route)), link: "live", lastHeard: new Date() };
  } catch (error) {
    update = { link: error.status === 401 ? "locked" : "lost" };
  }
  // A slow answer must not undo a later one.
  if (turn !== latestRefresh) return;
  Object.assign(session, update);
  redraw();
}

function whyFailed(error) {
  return error instanceof HttpError ? error.message : "The coordinator did not answer.";
}

export async function takeStacks(job) {
  const before = session.stacks.get(job);
  if (before?.busy) return;
  session.stacks.set(job, { ...before, busy: true, error: "" });
  redraw();
  try {
    const forest = await requestJson("api/stacks", { job }, { method: "POST", seconds: 60 });
    session.stacks.set(job, { forest, time: new Date(), after: session.page?.number });
  } catch (error) {
    session.stacks.set(job, { ...before, error: whyFailed(error) });
  }
  redraw();
}

export async function saveReport(job, number) {
  try {
    const file = await (await request("api/report", { job, number }, { seconds: 60 })).blob();
    const link = document.createElement("a");
    link.href = URL.createObjectURL(file);
    link.download = `incident-${`${number}`.padStart(3, "0")}.html`;
    link.click();
    setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
    session.notice = "";
  } catch (error) {
    session.notice = `The report could not be saved. ${whyFailed(error)}`;
  }
  redraw();
}
