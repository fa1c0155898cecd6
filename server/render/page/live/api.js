// Calls to the coordinator. The key goes in a header and never in a cookie, so no other site and
// no other port of this host can borrow it.
import { loadSetting, saveSetting } from "../views/frame.js";

let pageKey = loadSetting("sessionStorage", "key") ?? "";

export function hasKey() {
  return pageKey !== "";
}

export function setKey(text) {
  // A header can hold no other characters, and so neither can a key.
  pageKey = text.trim().replace(/[^ -~]/g, "?");
  saveSetting("sessionStorage", "key", pageKey);
}

// It is taken out of the address bar, from where it would get into screenshots and copied links.
const linkKey = new URLSearchParams(location.search).get("key");
if (linkKey !== null) {
  setKey(linkKey);
  history.replaceState(null, "", location.pathname + location.hash);
}

// The coordinator answered, but with an error.
export class HttpError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

// The paths are relative, so that the page works behind a proxy.
export async function request(path, query = {}, { method = "GET", seconds = 8 } = {}) {
  const response = await fetch(`${path}?${new URLSearchParams(query)}`, {
    method,
    headers: pageKey ? { Authorization: `Bearer ${pageKey}` } : {},
    signal: AbortSignal.timeout(seconds * 1000),
  });
  if (!response.ok) throw new HttpError(response.status, (await response.text()).trim());
  return response;
}

export async function requestJson(...call) {
  return (await request(...call)).json();
}
