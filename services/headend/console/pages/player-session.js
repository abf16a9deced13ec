// Keeps one stream playing in a video element, live or from a time in its archive. It draws nothing.
//
// Every start is the same path: ask where the stream is, then play that address. A failure, a stall and the end of a
// playlist all start again from the position reached, which is how the player follows a stream to another streamer.
// While the control plane is down, the addresses that it last gave are used.

import { findEngine } from "./player-engine.js";
import * as problems from "./player-problems.js";

const TICK_MS = 250;
const STALL_MS = 5_000;
const FIRST_FRAME_MS = 50_000;
const SLOW_START_MS = 4_000;
const RETRY_MS = [250, 1_000, 1_000, 2_000, 2_000, 2_000, 2_000, 2_000, 5_000];
const PLAYLIST_MS = 1_800_000; // of archive that is asked for at once
const NEARLY_LIVE_MS = 3_000;
const CAUGHT_UP = { stillMs: 1_000, behindMs: 15_000 }; // a rewind that waits for new footage goes on as live video

export class Session {
  /** "starting", "playing", "paused", "ended" or "waiting", which has a `problem`. */
  state = "starting";
  problem = null;
  /** The time in the archive that is shown, or null for live video. */
  position = null;
  playing = null;

  #video;
  #place;
  #onChange;
  #attempt = 0; // what an earlier attempt learns later is ignored
  #failures = 0;
  #paused = false;
  #retry;
  #ticker;
  #progress; // the video's time when it last moved, when that was, and whether it has shown a frame
  #address = "";
  #playlistEnd = null;
  #lost = null; // a network error that waits until what is buffered has played

  /** `onChange(leaving)` is called at each change; `leaving` says that the picture is about to be taken away. */
  constructor(video, place, onChange) {
    [this.#video, this.#place, this.#onChange] = [video, place, onChange];
    video.onended = () => this.#goOn();
    video.onplay = () => (this.#paused = false);
    // A browser also pauses a video that has ended or failed.
    video.onpause = () => this.playing && this.#progress.shown && !video.ended && !video.error && this.#markPaused();
    this.#ticker = setInterval(() => this.#tick(), TICK_MS);
  }

  /** Plays from a time, or live for null. */
  play(position) {
    if (!this.#place.range && position > this.#place.now() - NEARLY_LIVE_MS) position = null;
    [this.position, this.#failures, this.#paused, this.problem] = [position, 0, false, null];
    this.state = "starting";
    this.#connect();
  }

  toggle() {
    if (this.state === "playing") this.#video.pause();
    else if (this.state === "paused" && this.position !== null && this.playing) this.#resume();
    else if (this.state === "paused") this.play(this.position);
    else if (this.state === "ended") this.play(null);
    else {
      this.#stop();
      this.#markPaused();
    }
  }

  close() {
    clearInterval(this.#ticker);
    this.#stop();
  }

  #markPaused() {
    this.#paused = true;
    this.#become("paused");
  }

  #resume() {
    this.#progress.at = performance.now();
    const attempt = this.#attempt;
    // A browser may refuse to play with sound before a click.
    this.#video.play().catch((error) => error.name === "NotAllowedError" && attempt === this.#attempt && this.#markPaused());
  }

  #become(state, problem = null) {
    [this.state, this.problem] = [state, problem];
    this.#onChange(false);
  }

  #stop() {
    this.#attempt++;
    clearTimeout(this.#retry);
    this.#onChange(true);
    const playing = this.playing;
    this.playing = this.#lost = null;
    playing?.stop();
  }

  async #connect() {
    this.#stop();
    const [attempt, place] = [this.#attempt, this.#place];
    const [engine, refusal] = await Promise.all([findEngine(), place.refresh()]);
    if (attempt !== this.#attempt) return;
    if (refusal || !engine) return this.#wait(refusal ?? problems.NO_ENGINE);
    if (place.range) this.position = Math.min(Math.max(this.position ?? 0, place.range[0]), place.range[1] - 1000);
    const live = this.position === null;
    this.#address = live ? place.liveAddress() : this.#archiveAddress();
    const problem = live ? place.liveProblem() : place.archiveProblem();
    const obstacle = problem ?? problems.addressProblem(this.#address);
    if (obstacle) return this.#wait(obstacle);
    const onError = (error) => attempt === this.#attempt && this.#failed(error);
    this.#progress = { time: null, at: performance.now(), shown: false };
    this.playing = engine(this.#video, this.#address, { from: this.position, onError });
    this.#resume();
  }

  #archiveAddress() {
    const end = Math.min(this.position + PLAYLIST_MS, this.#place.range?.[1] ?? Infinity);
    this.#playlistEnd = this.#place.range || end < this.#place.now() ? end : null;
    return this.#place.viewAddress("archive.m3u8", this.position, this.#playlistEnd);
  }

  /** Goes on after a playlist that has been played to its end, or that holds nothing. */
  async #goOn() {
    const [end, { range }] = [this.#playlistEnd, this.#place];
    if (this.position === null) return this.#wait(problems.NO_FRAMES);
    if (end === null) return this.play(null);
    const attempt = this.#attempt;
    const next = range && end >= range[1] ? null : await this.#place.nextRecorded(end);
    if (attempt !== this.#attempt) return;
    if (next !== null || !range) return this.play(next);
    this.#stop();
    this.#become("ended");
  }

  async #failed({ kind, status, text, mimeType }) {
    const attempt = this.#attempt;
    if (kind === "codec") {
      const codec = /hvc1|hev1/.test(mimeType) ? "H.265" : "";
      return this.#wait({ ...problems.undecodable(codec), final: this.position !== null });
    }
    if (kind === "media") return this.#wait(problems.DAMAGED);
    if (kind === "native") {
      ({ status, text } = await this.#place.ask(this.#address)); // the video element tells no status
      if (attempt !== this.#attempt) return;
      if (status === 200) return this.#wait(this.#progress.shown ? problems.NO_FRAMES : problems.DAMAGED);
    }
    const problem = this.#networkProblem(status, text);
    if (status === 404 && this.position !== null && !this.#progress.shown && this.#playlistEnd) return this.#goOn();
    if (this.#progress.shown && kind === "network") this.#lost = problem;
    else this.#wait(problem);
  }

  #networkProblem(status, text) {
    if (!status) return problems.unreachable(this.#address);
    if (status === 404 && this.position === null) return problems.NO_FRAMES;
    // The web port knows why a link is refused, and the console renews its own, so the next attempt settles it.
    return { ...problems.refused(status, text), final: false };
  }

  #wait(problem) {
    this.#stop();
    if (this.#paused) return this.#become("paused");
    if (!problem.final) {
      const delay = RETRY_MS[Math.min(this.#failures++, RETRY_MS.length - 1)];
      this.#retry = setTimeout(() => this.#connect(), delay * (0.75 + Math.random() / 2));
    }
    this.#become("waiting", problem);
  }

  #tick() {
    if (!this.playing || this.#paused || this.#video.ended) return;
    const [video, progress, now] = [this.#video, this.#progress, performance.now()];
    const hasFrame = video.readyState >= video.HAVE_CURRENT_DATA && !video.seeking;
    if (hasFrame && video.currentTime !== progress.time) {
      if (!progress.shown) this.#firstFrame();
      else this.#failures = 0;
      Object.assign(progress, { time: video.currentTime, at: now, shown: true });
      if (this.position !== null) this.position = Math.max(this.position, this.playing.time() ?? 0);
      return this.#become("playing");
    }
    if (document.hidden) progress.at = now; // a browser may hold a video that nobody sees
    const still = now - progress.at;
    const nearPresent = this.position !== null && !this.#place.range && this.#place.now() - this.position < CAUGHT_UP.behindMs;
    if (this.#lost) this.#wait(this.#lost);
    else if (nearPresent && progress.shown && still > CAUGHT_UP.stillMs) this.play(null);
    else if (still > (progress.shown ? STALL_MS : FIRST_FRAME_MS)) this.#wait(problems.NO_FRAMES);
    else if (!progress.shown && still > SLOW_START_MS) this.#checkStillThere();
  }

  /** A playlist starts at the keyframe before the time that was asked for. */
  #firstFrame() {
    const early = this.position === null ? 0 : this.position - (this.playing.time() ?? Infinity);
    if (early > 500) this.#video.currentTime += early / 1000;
  }

  /** A machine that is frozen or cut off refuses nothing, so a slow start asks whether the stream has moved. */
  async #checkStillThere() {
    const [attempt, progress, place] = [this.#attempt, this.#progress, this.#place];
    if (performance.now() - (progress.checked ?? 0) < SLOW_START_MS) return;
    progress.checked = performance.now();
    const refusal = await place.refresh();
    if (attempt !== this.#attempt || progress.shown) return;
    const problem = refusal ?? (this.position === null ? place.liveProblem() : null);
    if (problem) return this.#wait(problem);
    if (!(await place.isAnswering(this.#address)) && attempt === this.#attempt && !progress.shown) {
      this.#wait(problems.unreachable(this.#address));
    }
  }
}
