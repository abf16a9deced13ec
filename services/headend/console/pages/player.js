// The player, for the console and for /embed: a picture, its controls and the timeline.
//
// It is a custom element with a shadow root, so redrawing the page around it leaves the video alone.

import { h, show } from "./dom.js";
import { duration, moment } from "./format.js";
import { Place } from "./player-place.js";
import { Scrubber } from "./player-scrubber.js";
import { Session } from "./player-session.js";

const DRAW_MS = 500;
const SVG = "http://www.w3.org/2000/svg";
const ICONS = {
  play: "M7 4.5v15l12-7.5z",
  pause: "M8 5v14M16 5v14",
  sound: "M4 9v6h4l5 4V5L8 9zM17 8a6 6 0 0 1 0 8",
  muted: "M4 9v6h4l5 4V5L8 9zM17 9.5l5 5M22 9.5l-5 5",
  screen: "M4 9V4h5M15 4h5v5M20 15v5h-5M9 20H4v-5",
  earlier: "M15 5l-7 7 7 7",
  later: "M9 5l7 7-7 7",
  closer: "M5 12h14M12 5v14",
  wider: "M5 12h14",
};

function iconButton(name, label, onclick, disabled = false) {
  const [svg, path] = ["svg", "path"].map((tag) => document.createElementNS(SVG, tag));
  svg.setAttribute("viewBox", "0 0 24 24");
  path.setAttribute("d", ICONS[name]);
  svg.append(path);
  return h("button.icon", { "aria-label": label, title: label, onclick, disabled }, svg);
}

/** A time as a `datetime-local` input holds it. */
const typed = (time) => new Date(time - new Date(time).getTimezoneOffset() * 60_000).toISOString().slice(0, 19);

export class Player extends HTMLElement {
  #video = h("video", { playsinline: true, "aria-label": "Video" });
  #lastFrame = h("canvas", { hidden: true });
  #message = h("div.message", { role: "status" });
  #controls = h("div.controls");
  #range = h("div.range");
  #note = h("div.note");
  #archive = h("div.archive", { hidden: true });
  #place;
  #session;
  #scrubber;
  #timer;
  #share;
  #shared = null; // the link that was copied last, or why there is none
  #level = { playing: null, index: -1 };

  /**
   * `access` has `token()`, which resolves to the link's token, and `refusal`, which words a refusal anew.
   * `share({selection, position})` resolves to `{address, opens}`, or to null if the viewer thinks better of it.
   */
  start({ name, access, share, position = null, range = null }) {
    this.#share = share;
    this.#video.muted = true; // no browser starts a video with sound by itself
    this.#place = new Place(name, access, range);
    this.#session = new Session(this.#video, this.#place, (leaving) => this.#changed(leaving));
    this.#scrubber = new Scrubber(this.#place, this.#session, () => this.#draw());
    this.#archive.append(this.#scrubber.element, this.#range);
    const picture = h("div.picture", { onclick: () => this.#clicked() }, this.#video, this.#lastFrame, this.#message);
    const frame = h("div.player", { tabindex: -1, hidden: true }, picture, this.#controls, this.#archive, this.#note);
    frame.onkeydown = (event) => this.#key(event);
    const sheet = h("link", { rel: "stylesheet", href: new URL("player.css", import.meta.url).href });
    sheet.onload = sheet.onerror = () => (frame.hidden = false);
    this.attachShadow({ mode: "open" }).append(sheet, frame);
    this.#timer = setInterval(() => this.#draw(), DRAW_MS);
    this.#scrubber.go(position);
  }

  stop() {
    clearInterval(this.#timer);
    this.#session?.close();
  }

  /** The stream's title, once the web port has told it. */
  get streamTitle() {
    return this.#place.title;
  }

  #changed(leaving) {
    const video = this.#video;
    if (leaving && video.videoWidth && video.readyState >= video.HAVE_CURRENT_DATA) {
      Object.assign(this.#lastFrame, { width: video.videoWidth, height: video.videoHeight, hidden: false });
      this.#lastFrame.getContext("2d").drawImage(video, 0, 0);
    } else if (!leaving && this.#session.state === "playing") this.#lastFrame.hidden = true;
    if (this.#scrubber && this.dataset.state !== this.#session.state) this.#draw();
  }

  #clicked() {
    if (["playing", "paused", "ended"].includes(this.#session.state)) this.#session.toggle();
  }

  #key(event) {
    const [scrubber, target] = [this.#scrubber, event.target];
    if (event.ctrlKey || event.metaKey || event.altKey || target.matches("input, select")) return;
    const always = {
      " ": !target.matches("button, a") && (() => this.#session.toggle()),
      k: () => this.#session.toggle(),
      m: () => this.#mute(),
      f: () => this.#fullScreen(),
      End: () => scrubber.go(null),
    };
    const ofArchive = {
      ArrowLeft: () => scrubber.step(-1, event.shiftKey),
      ArrowRight: () => scrubber.step(1, event.shiftKey),
      Home: () => scrubber.go(Math.max(scrubber.window[0], scrubber.stretches[0]?.[0] ?? 0)),
      PageUp: () => scrubber.pan(-1),
      PageDown: () => scrubber.pan(1),
      "+": () => scrubber.zoom(-1),
      "-": () => scrubber.zoom(1),
      Escape: () => scrubber.select(null),
    };
    const act = always[event.key] || (this.#place.opensArchive() && ofArchive[event.key]);
    if (!act) return;
    event.preventDefault();
    act();
  }

  #mute() {
    this.#video.muted = !this.#video.muted;
    this.#draw();
  }

  #fullScreen() {
    if (document.fullscreenElement) document.exitFullscreen();
    else if (document.fullscreenEnabled) this.requestFullscreen();
    else this.#video.webkitEnterFullscreen?.(); // an iPhone offers it for a video alone
  }

  async #copyLink() {
    try {
      this.#shared = await this.#share({ selection: this.#scrubber.selection, position: this.#session.position });
    } catch (error) {
      this.#shared = { error: error.message };
    }
    if (this.#shared?.address) {
      // A page without HTTPS has no clipboard, and an iframe may be denied it. The link is shown in any case.
      this.#shared.copied = await navigator.clipboard?.writeText(this.#shared.address).then(
        () => true,
        () => false,
      );
    }
    this.#draw();
    if (!this.#shared?.copied) this.#note.querySelector("input")?.select();
  }

  #draw() {
    const [scrubber, archive] = [this.#scrubber, this.#place.opensArchive()];
    this.dataset.state = this.#session.state;
    this.#archive.hidden = !archive;
    if (archive) {
      scrubber.keepFresh();
      scrubber.draw();
    }
    show(this.#message, this.#words());
    show(this.#controls, h("div.row", this.#transport()), h("div.row", archive && this.#navigation(), this.#options()));
    // Redrawing a field would undo a time that is half typed.
    if (!this.shadowRoot.activeElement?.matches(".range input")) show(this.#range, this.#rangeFields());
    else this.#range.querySelector("a")?.setAttribute("href", this.#clipAddress());
    show(this.#note, this.#sharedLink(), archive && scrubber.warning && h("p.warn", scrubber.warning));
    this.dispatchEvent(new Event("update"));
  }

  #words() {
    const { state, problem } = this.#session;
    if (problem) {
      const again = h("button", { onclick: () => this.#session.play(this.#session.position) }, "Try again");
      const { title, cause, cure, final } = problem;
      return h("div.problem", h("b", title), cause && h("p", cause), cure && h("p", cure), final ? again : h("small", "The player keeps trying."));
    }
    if (state === "playing") return !this.#video.videoWidth && h("div", h("b", "Sound only"), h("p", "There is no video that a browser can show."));
    const text = { starting: "Connecting…", paused: "Paused", ended: "The end of the recording" }[state];
    return h(`div.brief.${state}`, text);
  }

  #transport() {
    const { state, position } = this.#session;
    const running = state !== "paused" && state !== "ended";
    const toLive = { "aria-pressed": String(position === null), onclick: () => this.#scrubber.go(null) };
    return [
      iconButton(running ? "pause" : "play", running ? "Pause" : "Play", () => this.#session.toggle()),
      !this.#place.range && h(`button.live.${position === null && state === "playing" ? "on" : ""}`, toLive, "Live"),
      position !== null && h("time", { datetime: new Date(position).toISOString() }, moment(position)),
    ];
  }

  #navigation() {
    const scrubber = this.#scrubber;
    const [start, end] = scrubber.window;
    return h(
      "span.row",
      { "data-key": "navigation" },
      iconButton("earlier", "Show earlier times", () => scrubber.pan(-1)),
      iconButton("wider", "Zoom out", () => scrubber.zoom(1), !scrubber.canZoom(1)),
      h("small.length", duration((end - start) / 1000)),
      iconButton("closer", "Zoom in", () => scrubber.zoom(-1), !scrubber.canZoom(-1)),
      iconButton("later", "Show later times", () => scrubber.pan(1), scrubber.isAtEnd()),
    );
  }

  #options() {
    const { muted, webkitEnterFullscreen } = this.#video;
    return h(
      "span.row",
      { "data-key": "options" },
      this.#quality(),
      h("button", { onclick: () => this.#copyLink() }, "Copy link"),
      iconButton(muted ? "muted" : "sound", muted ? "Turn the sound on" : "Turn the sound off", () => this.#mute()),
      (document.fullscreenEnabled || webkitEnterFullscreen) && iconButton("screen", "Full screen", () => this.#fullScreen()),
    );
  }

  #quality() {
    const [{ playing }, level] = [this.#session, this.#level];
    const heights = playing?.heights() ?? [];
    if (heights.length < 2) return null;
    if (level.playing !== playing && level.index >= 0) playing.chooseLevel(Math.min(level.index, heights.length - 1));
    level.playing = playing;
    const oninput = (event) => playing.chooseLevel((level.index = Number(event.target.value)));
    const select = h("select", { "aria-label": "Quality", oninput });
    const options = [["Auto", -1], ...heights.map((height, index) => [`${height}p`, index])];
    select.append(...options.map(([text, index]) => new Option(text, index, index === level.index)));
    return select;
  }

  #clipAddress = () => this.#place.viewAddress("clip.mp4", ...this.#scrubber.selection);

  #rangeFields() {
    const scrubber = this.#scrubber;
    const { selection, stretches } = scrubber;
    if (!selection) {
      const hint = stretches.length ? "Click to play from there. Drag to select a range." : "No recording is available at these times.";
      return h("small", hint);
    }
    const field = (label, edge) => {
      const oninput = ({ target }) => target.value && scrubber.select(scrubber.selection.with(edge, new Date(target.value).getTime()));
      return h("label", label, h("input", { type: "datetime-local", step: 1, value: typed(selection[edge]), oninput }));
    };
    const [from, to] = selection;
    return [
      field("From", 0),
      field("To", 1),
      h("small", to > from ? duration((to - from) / 1000) : "It must end after it starts."),
      h(
        "span.row",
        h("button", { onclick: () => scrubber.go(from) }, "Play it"),
        // If the streamer refuses, its reason opens in a tab of its own and the video plays on.
        to > from && h("a.button.primary", { href: this.#clipAddress(), target: "_blank", rel: "noreferrer" }, "Download"),
        h("button", { onclick: () => scrubber.select(null) }, "Clear"),
      ),
    ];
  }

  #sharedLink() {
    if (!this.#shared) return null;
    const { error, address, opens, copied } = this.#shared;
    const onclick = () => {
      this.#shared = null;
      this.#draw();
    };
    return h(
      "div.shared",
      h(`p.${error ? "bad" : ""}`, { role: "status" }, error ?? `${copied ? "Copied." : "Copy this link."} ${opens}`),
      address && h("input", { readonly: true, "aria-label": "Link", value: address }),
      h("button", { onclick }, "Close"),
    );
  }
}
