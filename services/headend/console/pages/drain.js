// How far a streamer's drain has come.

import { h } from "./dom.js";
import { reasons, role, streamerLink, streamLink } from "./layout.js";
import { card, notice, quiet, table } from "./widgets.js";
import { count, number } from "./format.js";

const STUCK_SHOWN = 5;

export function drainCard(drain) {
  const { stuck, stuck_roles, archives } = drain;
  const row = (each) => [streamLink(each.stream), role(each.role), reasons(each.reasons)];
  return card(
    "Drain",
    null,
    progress(drain),
    archives > 0 && h("p.text", `A drain moves no recordings, and this streamer holds ${count(archives, "archive")}.`),
    drain.dark_roles.length > 0 && notLiveRoles(drain.dark_roles),
    stuck > 0 && [
      notice("warn", `Still running here, with nowhere to go: ${count(stuck, "role")}.`),
      table(["Stream", "Role", "Streamers turned down"], stuck_roles.slice(0, STUCK_SHOWN).map(row)),
    ],
    stuck > STUCK_SHOWN && h("footer", quiet(`And ${number(stuck - STUCK_SHOWN)} more.`)),
  );
}

function notLiveRoles(roles) {
  const row = ({ arrival, detail }) => [
    streamLink(arrival.stream),
    role(arrival.role),
    streamerLink(arrival.to_streamer),
    detail,
  ];
  return [
    table(["Moved, and not live since", "Role", "On", "Why"], roles.map(row)),
    h("footer", "It goes on once these are live, disabled or deleted. Cordon their streamer to send them elsewhere."),
  ];
}

function progress({ remaining, moving, stuck, connection, stalled }) {
  if (stalled) {
    return notice("warn", `The drain has stalled, with ${count(remaining - stuck, "role")} to follow.`);
  }
  if (remaining && connection !== "CONNECTION_ONLINE") {
    return notice("warn", `The drain waits until the streamer is online. It holds ${count(remaining, "role")}.`);
  }
  if (moving || remaining > stuck) {
    return notice("info", `Moving ${count(moving, "role")} now, with ${number(remaining - stuck)} to follow.`);
  }
  return !stuck && notice("good", "Drained: it ingests and records nothing.");
}
