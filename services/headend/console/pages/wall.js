// A wall of live thumbnails. The console says how each stream is doing, and `thumbnail.js` fetches the pictures.

import { h } from "./dom.js";
import { listReads, pager, searchBox, searchProblem } from "./lists.js";
import { href } from "./routes.js";
import "./thumbnail.js";
import { badge, card, empty } from "./widgets.js";
import { count, sentence } from "./format.js";

const TONES = { live: "good", starting: "warn", unknown: "warn", failing: "bad", off_air: "bad" };
const NO_VIDEO = new Set(["disabled", "idle", "off_air"]);

export default {
  title: "Wall",
  reads: listReads("wall"),
  view(screen) {
    const { tiles, total_size, next_page_token } = screen.data.main;
    const failing = tiles.filter(({ state }) => TONES[state] === "bad").length;
    const none = empty(screen.query.search ? "No stream matches." : "No streams yet.");
    const hint = screen.can("streams") ? "namespace:east, label:lobby, state:failing" : "Name, title, state:failing";
    const each = tiles.map((stream) => tile(stream, screen.can("link")));
    return [
      h("h1.unseen", "Wall"),
      card(
        "Wall",
        [
          h("span", failing > 0 && badge("bad", `${failing} of these ${tiles.length} failing`)),
          searchBox(screen, "Search streams", hint),
        ],
        tiles.length ? h("ul.wall", each) : searchProblem(screen.data.main) || none,
        pager(screen, next_page_token, total_size === null ? "" : count(total_size, "stream")),
      ),
    ];
  },
};

function tile({ name, title, state, detail, sound_only, needs_link }, canMakeLinks) {
  const tone = TONES[state] ?? "idle";
  const instead = NO_VIDEO.has(state)
    ? "No picture"
    : sound_only
      ? "Sound only"
      : needs_link && !canMakeLinks && "Watching this stream needs a link, which an admin makes";
  return h(
    `li.${tone}`,
    { "data-key": name },
    h(
      "a",
      { href: href("stream", name) },
      instead ? h("span.instead", instead) : h("live-thumbnail", { stream: name, state, "needs-link": needs_link }),
      h(
        "span.caption",
        h("bdi", { title: name }, title || name),
        state !== "live" && badge(tone, state === "off_air" ? "off the air" : state),
      ),
      tone === "bad" && h("span.cause", sentence(detail)),
    ),
  );
}
