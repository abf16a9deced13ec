// Keeps a page's data fresh by reading it again and again.

import { read } from "./api.js";

const PERIOD_MS = 2_000;
// A slow answer means a busy server, and an open page must not be what keeps it busy.
const PAUSE_PER_RESPONSE_TIME = 4;
const MAX_PAUSE_MS = 30_000;

/** Calls `onResult({data})` or `onResult({error})` again and again until `signal` aborts. A hidden tab asks nothing. */
export async function poll({ route, query, period = PERIOD_MS }, signal, onResult) {
  while (!signal.aborted) {
    const began = performance.now();
    const outcome = await read(route, query, signal).then(
      (data) => ({ data, error: null }),
      (error) => ({ error }),
    );
    if (signal.aborted) return;
    onResult(outcome);
    const pause = Math.min((performance.now() - began) * PAUSE_PER_RESPONSE_TIME, MAX_PAUSE_MS);
    await new Promise((resume) => setTimeout(resume, Math.max(period, pause)));
    if (document.hidden) {
      await new Promise((resume) => document.addEventListener("visibilitychange", resume, { once: true }));
    }
  }
}
