// The console's routes. A token from the provider is renewed on the way, before it expires.

import { keepProviderTokens, renewal, token } from "./session.js";

const TIMEOUT_MS = { GET: 30_000, POST: 150_000 };

let renewing = null; // a refresh token may be good for one use, so all requests share one renewal

/** `status` is 0 when no answer came. */
export class ApiError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export function read(route, query = {}, signal = undefined) {
  const given = Object.entries(query).filter(([, value]) => value);
  return sendSignedIn("GET", `${route}?${new URLSearchParams(given)}`, undefined, signal);
}

export const write = (route, body) => sendSignedIn("POST", route, JSON.stringify(body));

/** The routes that need no token. */
export const signInProvider = async () => (await send("GET", "sign-in")).provider;
export const signInStep = (step, body) => send("POST", `sign-in/${step}`, JSON.stringify(body));

async function sendSignedIn(method, path, body, signal) {
  const { refreshToken, renewAt, expiresAt } = renewal() ?? {};
  if (refreshToken && Date.now() >= expiresAt) await renew();
  else if (refreshToken && Date.now() >= renewAt) renew().catch(() => {}); // the old token still serves
  const used = token();
  try {
    return await send(method, path, body, signal, used);
  } catch (error) {
    // The provider may have withdrawn the token's key. A call that was refused so has done nothing.
    if (error.status !== 401 || !renewal()?.refreshToken) throw error;
    if (token() === used) await renew();
    return send(method, path, body, signal, token());
  }
}

function renew() {
  const old = token();
  renewing ??= signInStep("renew", { refresh_token: renewal().refreshToken })
    .then((tokens) => {
      if (token() !== old) return; // signed out meanwhile
      keepProviderTokens(tokens);
      dispatchEvent(new Event("token-renewed"));
    })
    .catch((error) => {
      if (error.status === 403) throw new ApiError(401, error.message);
      throw error.status === 401 ? new ApiError(401, `your sign-in has expired, and ${error.message}`) : error;
    })
    .finally(() => (renewing = null));
  return renewing;
}

async function send(method, path, body, signal, bearer) {
  const headers = body ? { "Content-Type": "application/json" } : {};
  if (bearer) headers.Authorization = `Bearer ${bearer}`;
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
