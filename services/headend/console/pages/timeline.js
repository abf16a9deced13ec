// A stream's archive, drawn with one lane for each machine.

import { h } from "./dom.js";
import { streamerLink } from "./layout.js";
import { card, choices, empty, notice, quiet } from "./widgets.js";
import { moment, sentence } from "./format.js";

const RANGES = { "10m": "10 min", "1h": "Hour", "1d": "Day", "7d": "Week", "30d": "Month" };
const PERIOD_MS = 15_000; // each answer takes a call to every machine that holds a part
const TICKS = [0, 0.25, 0.5, 0.75, 1];
const DAY_MS = 86_400_000;

const chosen = ({ query }) => query.last ?? "1h";

export function timelineRead(screen) {
  return { route: "timeline", query: { name: screen.name, last: chosen(screen) }, period: PERIOD_MS };
}

export function timeline(screen) {
  const [found, error] = [screen.data.timeline, screen.errors.timeline];
  const nothing = found && !found.locked && !found.machines.length && !found.unreachable.length;
  if (!screen.data.main.stream.dvr && (!found || nothing || (found.locked && !found.unreachable.length))) return null;
  const ranges = choices(RANGES, chosen(screen), (last) => screen.go({ ...screen.query, last }));
  if (error) return card("Archive", ranges, notice("warn", sentence(error.message)));
  if (!found) return card("Archive", ranges, empty("Asking the machines…"));
  const unread = found.unreachable.map(({ streamer, why }) =>
    notice("warn", streamerLink(streamer), ` may hold more: ${why}.`),
  );
  if (found.locked) return card("Archive", null, unread, empty("Reading an archive takes an admin's token."));
  if (nothing) return card("Archive", ranges, empty("No machine holds an archive of this stream."));
  return card("Archive", ranges, unread, found.machines.length > 0 && chart(found));
}

function chart({ range: [start, end], machines, stretches }) {
  const share = (length) => `${(length / (end - start)) * 100}%`;
  const span = ([from, to]) =>
    h("span", {
      title: `${moment(from)} to ${moment(to)}`,
      style: { left: share(from - start), width: share(to - from) },
    });
  const format = end - start > DAY_MS ? { month: "short", day: "numeric" } : { hour: "numeric", minute: "2-digit" };
  const tick = (at) => h("span", new Date(start + at * (end - start)).toLocaleString(undefined, format));
  const lane = (tone, name, spans) =>
    h(`div.lane.${tone}`, { role: "img", "aria-label": `Recordings on ${name}` }, spans.map(span));
  return h(
    "div.timeline",
    machines.map(({ streamer, spans }) => [streamerLink(streamer), lane("info", streamer, spans)]),
    machines.length > 1 && [quiet("Together"), lane("good", "all machines", stretches)],
    h("div.ticks", TICKS.map(tick)),
  );
}
