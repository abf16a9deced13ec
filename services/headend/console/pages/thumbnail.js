// `<live-thumbnail stream="NAME">`: a picture from a streamer, kept fresh while it is in view.
// Its parts are in a shadow root, where redrawing the page leaves them alone.

import { write } from "./api.js";
import { h } from "./dom.js";
import { inPath } from "./routes.js";

const RETRY_MS = 5_000;
const TIMEOUT_MS = 60_000;
const TICK_MS = 1_000;
const OLD_SECONDS = 10; // an older picture says its age
// A page that came over HTTPS may fetch nothing over plain HTTP, and is not told that this is why.
const NEEDS_TLS = location.protocol === "https:" ? " The agent needs a --media-cert that this browser trusts." : "";
const UNREACHABLE = `This browser cannot reach its streamer.${NEEDS_TLS}`;

const inView = new IntersectionObserver((changes) => {
  for (const { target, isIntersecting } of changes) target.setVisible(isIntersecting);
});

class LiveThumbnail extends HTMLElement {
  static observedAttributes = ["state", "needs-link"];

  #canvas = h("canvas", { part: "picture", hidden: true, "aria-hidden": "true" });
  #note = h("span", { part: "note" }, "Loading…");
  #visible = false;
  #following = new AbortController();
  #token = "";
  #taken = null; // when the picture that is shown was live, by `performance.now`

  constructor() {
    super();
    this.attachShadow({ mode: "open" }).append(this.#canvas, this.#note);
  }

  connectedCallback() {
    inView.observe(this);
    document.addEventListener("visibilitychange", this.#restart);
  }

  disconnectedCallback() {
    inView.unobserve(this);
    document.removeEventListener("visibilitychange", this.#restart);
    this.setVisible(false);
  }

  attributeChangedCallback() {
    this.#restart();
  }

  setVisible(visible) {
    this.#visible = visible;
    this.#restart();
  }

  #restart = () => {
    this.#following.abort();
    this.#following = new AbortController();
    if (this.#visible && !document.hidden) this.#follow(this.#following.signal);
  };

  async #follow(signal) {
    this.#showAge();
    const ticks = setInterval(() => this.#showAge(), TICK_MS);
    signal.addEventListener("abort", () => clearInterval(ticks));
    while (!signal.aborted) {
      const pause = await this.#refresh(signal).catch((error) => {
        if (!signal.aborted) this.#showProblem(error.status ? error.message : UNREACHABLE);
        return RETRY_MS;
      });
      await new Promise((resume) => setTimeout(resume, pause));
    }
  }

  /** Shows the newest picture or why there is none, and returns the pause before the next. */
  async #refresh(signal) {
    const name = this.getAttribute("stream");
    if (this.hasAttribute("needs-link")) this.#token ||= (await write("link", { name })).token;
    const query = new URLSearchParams({ thumbnail: true, ...(this.#token && { token: this.#token }) });
    signal = AbortSignal.any([signal, AbortSignal.timeout(TIMEOUT_MS)]);
    const answer = await fetch(`/snapshot/${inPath(name)}?${query}`, { signal });
    if (!answer.ok) {
      const expired = answer.status === 403 && this.#token && this.#taken !== null;
      if (answer.status === 403) this.#token = "";
      this.#showProblem(expired ? "" : (await answer.text()).trim());
      return expired ? 0 : RETRY_MS;
    }
    const picture = await createImageBitmap(await answer.blob());
    Object.assign(this.#canvas, { width: picture.width, height: picture.height, hidden: false });
    this.#canvas.getContext("2d").drawImage(picture, 0, 0);
    picture.close();
    this.#taken = performance.now() - 1000 * Number(answer.headers.get("Age"));
    this.#showAge();
    return 1000 * Number(answer.headers.get("Refresh")) || RETRY_MS;
  }

  #showAge() {
    if (this.#taken === null) return;
    const seconds = Math.round((performance.now() - this.#taken) / 1000);
    const age = seconds < 120 ? `${seconds} s` : `${Math.round(seconds / 60)} min`;
    this.#say("age", seconds < OLD_SECONDS ? "" : `${age} ago`);
  }

  #showProblem(text) {
    this.#taken = null;
    this.#canvas.hidden = true;
    // The tile of a failing stream gives the cause itself, in full.
    const state = this.getAttribute("state");
    if (state === "failing") this.#say("note problem", "No picture");
    else if (state === "starting" || !text) this.#say("note", "Loading…");
    else this.#say("note problem", text);
  }

  #say(part, text) {
    this.#note.part = part;
    this.#note.textContent = text;
    this.#note.hidden = !text;
  }
}

customElements.define("live-thumbnail", LiveThumbnail);
