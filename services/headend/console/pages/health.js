// A stream's state, tracks and warnings. Placement decides them, and `health` is null while it does not answer.

import { h } from "./dom.js";
import { streamerLink } from "./layout.js";
import { badge, card, facts, notice, quiet } from "./widgets.js";
import { count, sentence } from "./format.js";

const TONES = { live: "good", starting: "warn", unknown: "warn", failing: "bad", off_air: "bad" };

export function streamState(stream, health) {
  if (!health) return badge("idle", stream.disabled ? "disabled" : "unknown");
  const { state, detail, warnings, viewers, standby } = health;
  return [
    badge(TONES[state] ?? "idle", state === "off_air" ? "off the air" : state, detail),
    standby && [" ", standbyBadge(standby)],
    warnings.length > 0 && [" ", badge("warn", count(warnings.length, "warning"), warnings[0].message)],
    viewers > 0 && [" ", badge("info", count(viewers, "viewer"))],
  ];
}

const standbyBadge = ({ state, streamer, detail }) =>
  state === "ready" ? badge("good", "standby ready", `On ${streamer}`) : badge("warn", "standby not ready", detail);

export const standbyNotice = (health) =>
  health?.standby &&
  health.standby.state !== "ready" &&
  notice("warn", sentence(`The standby is not ready: ${health.standby.detail}`));

export function healthCard(health) {
  if (!health) return null;
  const { state, detail, warnings, in_words } = health;
  const troubled = state === "failing" || state === "off_air";
  if (!troubled && !warnings.length && !in_words.video && !in_words.sound) return null;
  const warning = ({ streamer, message, cure }) =>
    notice("warn", sentence(message), cure && [" ", h("b", "Cure: "), cure], " ", quiet("on ", streamerLink(streamer)));
  return card(
    "Video and sound",
    null,
    troubled && notice("bad", sentence(detail)),
    warnings.map(warning),
    facts({ Video: in_words.video, Sound: in_words.sound, Processing: in_words.processing }),
  );
}
