// The console's routes. The token lives in this tab alone, and travels in a header that no other site can set.

const TOKEN = "headend-token";
const TIMEOUT_MS = { GET: 30_000, POST: 150_000 };

/** `status` is 0 when no answer came. */
export class ApiError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const hasToken = () => Boolean(sessionStorage.getItem(TOKEN));
export const keepToken = (token) => sessionStorage.setItem(TOKEN, token);
export const dropToken = () => sessionStorage.removeItem(TOKEN);

export function read(route, query = {}, signal = undefined) {
  const given = Object.entries(query).filter(([, value]) => value);
  return send("GET", `${route}?${new URLSearchParams(given)}`, undefined, signal);
}

export const write = (route, body) => send("POST", route, JSON.stringify(body));

async function send(method, path, body, signal) {
  const headers = body ? { "Content-Type": "application/json" } : {};
  if (hasToken()) headers.Authorization = `Bearer ${sessionStorage.getItem(TOKEN)}`;
  signal = AbortSignal.any([AbortSignal.timeout(TIMEOUT_MS[method]), signal].filter(Boolean));
  let response;
  try {
    response = await fetch(`/console/api/${path}`, { method, headers, body, signal });
    if (response.ok) return await response.json();
  } catch {
    throw new ApiError(0, "the console's server does not answer");
  }
  throw new ApiError(response.status, (await response.text()).trim());
}
