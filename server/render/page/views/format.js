// Ranks, times, sizes and places, written as hangdog writes them in a terminal.

export function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

export function capitalized(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

// "0-3,16-64:16" becomes [{first: 0, last: 3, step: 1}, {first: 16, last: 64, step: 16}].
function rankRuns(list) {
  return [...list.matchAll(/(\d+)(?:-(\d+))?(?::(\d+))?/g)].map(([, first, last, step]) => ({
    first: Number(first),
    last: Number(last ?? first),
    step: Math.max(1, Number(step ?? 1)),
  }));
}

function runLength({ first, last, step }) {
  return Math.floor((last - first) / step) + 1;
}

export function* ranksOf(list, below) {
  for (const { first, last, step } of rankRuns(list)) {
    for (let rank = first; rank <= last && rank < below; rank += step) yield rank;
  }
}

export function holdsRank(list, rank) {
  return rankRuns(list).some(
    ({ first, last, step }) => rank >= first && rank <= last && (rank - first) % step === 0,
  );
}

function runText(run) {
  const { first, last, step } = run;
  if (first === last) return `${first}`;
  if (step === 1) return `${first}-${last}`;
  if (runLength(run) === 2) return `${first}, ${last}`;
  return `${first}, ${first + step}${runLength(run) === 3 ? "," : " …"} ${last}`;
}

// "rank 2", "ranks 0-3, 7", "ranks 1, 5, 9 and 20 more".
export function ranksText(list, maxRuns = 3) {
  const runs = rankRuns(list);
  const total = (some) => some.reduce((sum, run) => sum + runLength(run), 0);
  const named = runs.slice(0, maxRuns).map(runText).join(", ");
  const more = total(runs.slice(maxRuns));
  const rest = more ? ` and ${more.toLocaleString("en")} more` : "";
  return `${total(runs) === 1 ? "rank" : "ranks"} ${named}${rest}`;
}

// For narrow places: the list if it is short, else "16,383 ranks".
export function briefRanksText({ ranks, count }) {
  const text = ranksText(ranks);
  return text.length <= 18 ? text : counted(count, "rank");
}

export function secondsText(seconds) {
  if (seconds > 0 && seconds < 0.1) return `${Math.ceil(seconds * 1000)} ms`;
  if (seconds < 10) return `${seconds.toFixed(1)} s`;
  if (seconds < 120) return `${Math.round(seconds)} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  return `${(seconds / 3600).toFixed(1)} h`;
}

export function bytesText(bytes) {
  const units = ["B", "KB", "MB", "GB", "TB"];
  const power = Math.min(units.length - 1, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  const amount = bytes / 1024 ** power;
  return `${Number(amount.toFixed(amount < 100 ? 1 : 0))} ${units[power]}`;
}

export function percentText(share) {
  return `${Math.round(share * 100)}%`;
}

// "2.0 s", or "2.0–35 s" where the ranks differ.
export function spreadText(spread, write) {
  if (!spread) return "";
  const [least, most] = [write(spread.least), write(spread.most)];
  if (least === most) return most;
  const [unit] = most.match(/\D*$/);
  return least.endsWith(unit) && unit
    ? `${least.slice(0, -unit.length)}–${most}`
    : `${least} to ${most}`;
}

export function placeText(place) {
  if (!place?.file) return "";
  const line = place.line > 0 ? `:${place.line}` : "";
  return `${place.file.split(/[/\\]/).pop()}${line}${place.function && ` in ${place.function}`}`;
}

export function timeText(time) {
  const date = new Date(time);
  if (Number.isNaN(date.getTime())) return "";
  return date.toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "long" });
}
