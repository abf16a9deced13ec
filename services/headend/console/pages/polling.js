import { read } from "./api.js";

const PERIOD_MS = 2_000;
// A slow answer means a busy server, and an open page must not be what keeps it busy.
const REST_PER_ANSWER_TIME = 4;
const LONGEST_REST_MS = 30_000;

/** Calls `tell({data})` or `tell({error})` again and again until `signal` aborts. A hidden tab asks nothing. */
export async function poll({ route, query, period = PERIOD_MS }, signal, tell) {
  while (!signal.aborted) {
    const began = performance.now();
    const outcome = await read(route, query, signal).then(
      (data) => ({ data, error: null }),
      (error) => ({ error }),
    );
    if (signal.aborted) return;
    tell(outcome);
    const rest = Math.min((performance.now() - began) * REST_PER_ANSWER_TIME, LONGEST_REST_MS);
    await new Promise((resume) => setTimeout(resume, Math.max(period, rest)));
    if (document.hidden) {
      await new Promise((resume) => document.addEventListener("visibilitychange", resume, { once: true }));
    }
  }
}
