// The timeline under the picture: what is recorded, where the player is, and the range that is selected.

import { h, show } from "./dom.js";
import { moment } from "./format.js";

const [SECOND, MINUTE, HOUR, DAY] = [1_000, 60_000, 3_600_000, 86_400_000];
const LENGTHS = [2 * MINUTE, 10 * MINUTE, HOUR, 6 * HOUR, DAY, 7 * DAY, 30 * DAY];
const TICKS = [
  ...[1, 5, 15, 30].map((n) => n * SECOND),
  ...[1, 2, 5, 10, 15, 30].map((n) => n * MINUTE),
  ...[1, 2, 3, 6, 12].map((n) => n * HOUR),
  ...[1, 2, 7, 14].map((n) => n * DAY),
];
const TICK_PIXELS = 95;
const DRAG_PIXELS = 6;
const KEY_STEPS = 60; // across the timeline
const READ_EVERY_MS = { least: 3 * SECOND, most: MINUTE };

export class Scrubber {
  /** `[from, to]`, or null. */
  selection = null;
  stretches = [];
  /** Why the stretches may be incomplete. */
  warning = "";

  #place;
  #session;
  #onChange;
  #length = HOUR;
  #end = null; // null follows the present
  #fitted = false;
  #anchor = null; // where the selection began
  #pressed = null;
  #hover = null;
  #read = { at: -Infinity, number: 0 };

  constructor(place, session, onChange) {
    [this.#place, this.#session, this.#onChange] = [place, session, onChange];
    const described = { tabindex: 0, role: "slider", "aria-label": "Timeline" };
    this.element = h("div.scrubber", { ...described, "aria-description": "Shift and an arrow key select a range" });
    Object.assign(this.element, {
      onpointerdown: (event) => this.#press(event),
      onpointermove: (event) => this.#move(event),
      onpointerup: (event) => this.#release(event),
      onpointercancel: () => (this.#pressed = null),
      onpointerleave: () => this.#point(null),
    });
  }

  get window() {
    const { range } = this.#place;
    const end = this.#end ?? range?.[1] ?? this.#place.now();
    return [Math.max(end - this.#length, range?.[0] ?? 0), end];
  }

  canZoom = (steps) => LENGTHS[LENGTHS.indexOf(this.#length) + steps] !== undefined;
  isAtEnd = () => this.#end === null;

  /** A positive number of steps shows more time. What is playing stays in view. */
  zoom(steps) {
    if (!this.canZoom(steps)) return;
    const [[start, end], { position }] = [this.window, this.#session];
    const middle = position >= start && position <= end ? position : this.isAtEnd() ? Infinity : (start + end) / 2;
    this.#length = LENGTHS[LENGTHS.indexOf(this.#length) + steps];
    this.#fitted = true;
    this.#endAt(middle + this.#length / 2);
  }

  pan(direction) {
    this.#endAt(this.window[1] + (direction * this.#length) / 2);
  }

  /** Plays from a time, or live for null, and brings it into view. */
  go(time) {
    this.#session.play(time);
    const [[start, end], { position }] = [this.window, this.#session];
    if (position === null) this.#endAt(Infinity);
    else if (position < start || position > end) this.#endAt(position + this.#length / 2);
  }

  select(selection) {
    [this.selection, this.#anchor] = [selection, null];
    this.#onChange();
  }

  /** Moves by one press of an arrow key. Backwards it passes over a gap, as playback does forwards. */
  step(direction, selecting) {
    const [start, end] = this.window;
    const by = direction * Math.max((end - start) / KEY_STEPS, 5 * SECOND);
    const here = this.#session.position ?? this.#place.now();
    if (selecting) {
      if (!this.selection || this.#anchor === null) this.#anchor = this.selection?.[0] ?? Math.round(here / SECOND) * SECOND;
      const moving = this.selection?.find((edge) => edge !== this.#anchor) ?? this.#anchor;
      return this.#selectTo(moving + by);
    }
    const before = this.stretches.findLast(([from]) => from <= here + by);
    const inGap = direction < 0 && before && before[1] < here + by;
    this.go(inGap ? Math.max(before[0], before[1] + by) : here + by);
  }

  #endAt(end) {
    const { range } = this.#place;
    end = Math.max(end, (range?.[0] ?? 0) + this.#length);
    this.#end = end >= (range?.[1] ?? this.#place.now()) ? null : end;
    this.#read.at = -Infinity;
    this.#onChange();
  }

  #selectTo(time) {
    const [first, last] = this.#place.range ?? [0, this.#place.now()];
    const edges = [this.#anchor, time].map((edge) => Math.min(Math.max(Math.round(edge / SECOND) * SECOND, first), last));
    this.selection = edges[0] === edges[1] ? null : edges.toSorted((a, b) => a - b);
    this.#onChange();
  }

  #timeAt({ clientX }) {
    const [{ left, width }, [start, end]] = [this.element.getBoundingClientRect(), this.window];
    return start + Math.min(Math.max((clientX - left) / width, 0), 1) * (end - start);
  }

  #press(event) {
    if (event.button) return;
    this.element.setPointerCapture(event.pointerId);
    this.#pressed = { x: event.clientX, time: this.#timeAt(event), dragged: false };
  }

  #move(event) {
    const pressed = this.#pressed;
    if (pressed && (pressed.dragged ||= Math.abs(event.clientX - pressed.x) > DRAG_PIXELS)) {
      this.#anchor = pressed.time;
      this.#selectTo(this.#timeAt(event));
    }
    this.#point(this.#timeAt(event));
  }

  #release(event) {
    if (this.#pressed?.dragged) this.#anchor = null;
    else if (this.#pressed) this.go(this.#timeAt(event));
    this.#pressed = null;
  }

  #point(time) {
    this.#hover = time;
    this.draw();
  }

  /** Reads the stretches again if they are old or of another window. */
  async keepFresh() {
    const period = Math.min(Math.max(this.#length / 200, READ_EVERY_MS.least), READ_EVERY_MS.most);
    if (document.hidden || performance.now() - this.#read.at < period) return;
    const number = this.#read.number + 1;
    this.#read = { at: Infinity, number };
    const { stretches, warning } = await this.#place.timeline(...this.window);
    if (number !== this.#read.number) return;
    if (this.#read.at === Infinity) this.#read.at = performance.now();
    [this.stretches, this.warning] = [stretches ?? this.stretches, warning];
    if (stretches?.length && !this.#fitted) this.#fit();
    this.#onChange();
  }

  /** An archive that is minutes old would be a sliver of the first window. */
  #fit() {
    this.#fitted = true;
    const needed = this.window[1] - this.stretches[0][0];
    if (this.isAtEnd()) this.#length = Math.min(this.#length, LENGTHS.find((length) => length >= needed) ?? Infinity);
  }

  draw() {
    const [start, end] = this.window;
    const share = (time) => Math.min(Math.max((time - start) / (end - start), 0), 1) * 100;
    const between = (from, to) => ({ style: { left: `${share(from)}%`, width: `${share(to) - share(from)}%` } });
    const at = (time) => ({ style: { left: `${share(time)}%` } });
    const { position } = this.#session;
    const head = position ?? this.#place.now();
    const inView = position === null ? this.isAtEnd() : head >= start && head <= end;
    const recorded = this.stretches.filter(([from, to]) => to > start && from < end);
    show(
      this.element,
      h(
        "div.recorded",
        recorded.map((stretch) => h("span", between(...stretch))),
      ),
      h("div.scale", this.#ticks(start, end).map(([time, text]) => h("span", at(time), text))),
      this.selection && h("div.selected", between(...this.selection)),
      inView && h(`div.head.${position === null ? "bad" : ""}`, at(head)),
      this.#hover && h("div.hover", { style: { left: `clamp(5rem, ${share(this.#hover)}%, 100% - 5rem)` } }, moment(this.#hover)),
    );
    const seconds = (time) => String(Math.round(time / SECOND));
    Object.assign(this.element, {
      ariaValueMin: seconds(start),
      ariaValueMax: seconds(end),
      ariaValueNow: seconds(Math.min(Math.max(head, start), end)),
      ariaValueText: position === null ? "Live" : moment(position),
    });
  }

  #ticks(start, end) {
    const room = Math.max(this.element.clientWidth, 2 * TICK_PIXELS) / TICK_PIXELS;
    const step = TICKS.find((each) => (end - start) / each <= room) ?? TICKS.at(-1);
    const zone = new Date(end).getTimezoneOffset() * MINUTE;
    const margin = (end - start) / room / 3; // half a label
    const ticks = [];
    for (let time = Math.ceil((start + margin - zone) / step) * step + zone; time < end - margin; time += step) {
      const clock = { hour: "2-digit", minute: "2-digit", second: step < MINUTE ? "2-digit" : undefined, hourCycle: "h23" };
      const format = (time - zone) % DAY === 0 ? { month: "short", day: "numeric" } : clock;
      ticks.push([time, new Date(time).toLocaleString(undefined, format)]);
    }
    return ticks;
  }
}
