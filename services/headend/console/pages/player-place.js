// What the player knows of its stream: the last answer of /watch, and the addresses that follow from it.

import { codecProblem, refused, said } from "./player-problems.js";
import { inPath } from "./routes.js";

const ANSWER_MS = 5_000;
const TIMELINE_MS = 15_000;
const CLOCK_TOLERANCE_MS = 3_000; // the Date header has whole seconds
const LOOK_AHEAD_MS = 30 * 86_400_000;
const HEADINGS = {
  starting: "Waiting for video",
  failing: "The source is failing",
  off_air: "Off the air",
  disabled: "Turned off",
};

export class Place {
  /** `[from, to]` if the player is limited to one range, by its address or by its link. */
  range;

  #name;
  #access;
  #known = null;
  #current = false; // whether the web port answered when it was last asked
  #presented = ""; // to the web port
  #token = ""; // for streamers
  #clockOffset = 0;

  constructor(name, access, range) {
    [this.#name, this.#access, this.range] = [name, access, range];
  }

  get title() {
    return this.#known?.title ?? "";
  }

  /** The server's time, which a viewer's clock may be far from. */
  now = () => Date.now() + this.#clockOffset;

  opensArchive = () => Boolean(this.#known?.records && !this.#known.archive_refusal);

  /** Asks where the stream is. Resolves to a problem, or to null if there are addresses to try. */
  async refresh() {
    const { status, text, date } = await this.#askWebPort();
    this.#current = status === 200;
    if (!this.#current) {
      if (this.#known && (!status || status >= 500)) return null;
      const problem = refused(status, text);
      return ([401, 403, 404].includes(status) && this.#access.refusal) || problem;
    }
    const known = (this.#known = JSON.parse(text));
    const offset = Date.parse(date) - Date.now();
    this.#clockOffset = Math.abs(offset) > CLOCK_TOLERANCE_MS ? offset : 0;
    this.#token = known.token;
    if (known.range) {
      const [from, to] = [known.range.from, known.range.to].map(Date.parse);
      const within = this.range && [Math.max(from, this.range[0]), Math.min(to, this.range[1])];
      this.range = within && within[0] < within[1] ? within : [from, to];
    }
    return null;
  }

  async #askWebPort() {
    let token;
    try {
      token = this.#presented = await this.#access.token();
    } catch (error) {
      return { status: error.status, text: error.message };
    }
    const answer = await this.ask(`/watch/${inPath(this.#name)}?${new URLSearchParams({ token })}`);
    return answer.status === 200 || !answer.isJson ? answer : { ...answer, text: JSON.parse(answer.text).error };
  }

  /** Resolves to the answer's status, text and date. The status is 0 when none came. */
  async ask(address, timeout = ANSWER_MS) {
    try {
      const response = await fetch(address, { signal: AbortSignal.timeout(timeout), referrerPolicy: "no-referrer" });
      const type = response.headers.get("Content-Type") ?? "";
      const isJson = type.startsWith("application/json");
      const text = isJson || type.startsWith("text/plain") ? (await response.text()).trim() : "";
      return { status: response.status, text, isJson, date: response.headers.get("Date") };
    } catch {
      return { status: 0, text: "" };
    }
  }

  isAnswering(address) {
    return fetch(new URL("/", address), { mode: "no-cors", signal: AbortSignal.timeout(ANSWER_MS) }).then(
      () => true,
      () => false,
    );
  }

  liveAddress = () => this.#known.hls;

  viewAddress(file, from, to) {
    const seconds = (time) => (time / 1000).toFixed(3);
    const query = { stream: this.#name, from: seconds(from), ...(to && { to: seconds(to) }), token: this.#token };
    return `${this.#known.view}/v1/view/${file}?${new URLSearchParams(query)}`;
  }

  liveProblem() {
    const { state, cause, cure, video, hls, live_refusal } = this.#known;
    if (live_refusal) return refused(403, live_refusal);
    if (cause && (this.#current || !hls)) return { title: HEADINGS[state] ?? "No video", cause, cure };
    return codecProblem(video?.codec) ?? (hls ? null : { title: "Waiting for a streamer", cause: "None serves it yet." });
  }

  archiveProblem() {
    const { records, view, archive_refusal } = this.#known;
    if (archive_refusal) return this.#access.refusal ?? refused(403, archive_refusal);
    if (!records) return { title: "There is no archive", cause: "The stream is not recorded.", final: true };
    const cure = "It plays when one is back. Agents that are older than the player need an upgrade.";
    return view ? null : { title: "The archive cannot be reached", cause: "No streamer that serves it is online.", cure };
  }

  /** Resolves to the recorded `stretches` between two times, or to none and a `warning`. */
  async timeline(from, to) {
    const read = () => this.#known.view && this.ask(this.viewAddress("timeline.json", from, to), TIMELINE_MS);
    const token = await Promise.resolve(this.#access.token()).catch(() => "");
    if (token !== this.#presented || this.#known.archive_incomplete) await this.refresh();
    let answer = await read();
    if (answer?.status !== 200) {
      await this.refresh();
      answer = await read();
    }
    if (answer?.status !== 200) return { warning: said(answer?.text) || "No streamer answers for the timeline." };
    const found = JSON.parse(answer.text);
    return {
      stretches: found.stretches.map((stretch) => [stretch.start, stretch.end].map(Date.parse)),
      warning:
        found.complete && !this.#known.archive_incomplete
          ? ""
          : "A machine that may hold more of the archive does not answer.",
    };
  }

  /** Resolves to the first time from `time` on that is recorded, or to null if there is none. */
  async nextRecorded(time) {
    const last = Math.min(this.range?.[1] ?? Infinity, this.now());
    for (let from = time; from < last; from += LOOK_AHEAD_MS) {
      const { stretches } = await this.timeline(from, Math.min(from + LOOK_AHEAD_MS, last));
      if (!stretches) return from;
      const next = stretches.find(([, to]) => to > time + 1000);
      if (next) return Math.max(next[0], time);
    }
    return null;
  }
}
