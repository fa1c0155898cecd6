// Calls to the coordinator. The token goes in a header and never in a cookie, so no other site and
// no other port of this host can borrow it.
import { recall, remember } from "../views/frame.js";

let token = recall("sessionStorage", "token") ?? "";

export function hasToken() {
  return token !== "";
}

export function setToken(text) {
  token = text;
  remember("sessionStorage", "token", token);
}

// The coordinator answered, but with an error.
export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

// The paths are relative, so that the page works behind a proxy.
export async function ask(path, query = {}, { method = "GET", seconds = 8 } = {}) {
  const response = await fetch(`${path}?${new URLSearchParams(query)}`, {
    method,
    headers: token ? { Authorization: `Bearer ${token}` } : {},
    signal: AbortSignal.timeout(seconds * 1000),
  });
  if (!response.ok) throw new Refusal(response.status, (await response.text()).trim());
  return response;
}

export async function askJson(...call) {
  return (await ask(...call)).json();
}
