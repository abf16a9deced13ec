// The audit log: who did what, newest first.

import { h } from "./dom.js";
import { streamerLink, streamLink } from "./layout.js";
import { listReads, pager, searchBox, searchProblem } from "./lists.js";
import { card, choices, empty, quiet, table } from "./widgets.js";
import { moment, number } from "./format.js";

const ACTIONS = {
  "": "All",
  stream: "Streams",
  streamer: "Streamers",
  token: "Tokens",
  link: "Links",
  hold: "Holds",
  footage: "Exports",
  request: "Requests",
};
const NAMES_SHOWN = 3;

export default {
  title: "Audit",
  reads: listReads("audit"),
  view(screen) {
    const { records, next_page_token } = screen.data.main;
    const { action = "", search } = screen.query;
    const none = empty(action || search ? "No record matches." : "Nothing has been recorded yet.");
    return [
      h("h1.unseen", "Audit"),
      card(
        "Audit log",
        [
          choices(ACTIONS, action, (action) => screen.go({ search, action })),
          searchBox(screen, "Find records", "A name, or stream:NAME"),
        ],
        records.length
          ? table(["Time", "Who", "Action", "Of", "Details"], records.map(row))
          : searchProblem(screen.data.main) || none,
        pager(screen, next_page_token),
      ),
    ];
  },
};

function names(listed, count, link) {
  const more = count - Math.min(listed.length, NAMES_SHOWN);
  return [
    listed.slice(0, NAMES_SHOWN).map((name) => h("div", link(name))),
    more > 0 && h("div", quiet(`and ${number(more)} more`)),
  ];
}

function row({ event_time, actor, who, action, target, details, revision, ...about }) {
  const facts = [...Object.entries(details).sort(), ...(Number(revision) ? [["revision", revision]] : [])];
  return [
    h("time", { datetime: event_time }, moment(event_time)),
    h("bdi", { title: actor?.token_id }, who),
    action,
    [
      names(about.streams, about.stream_count, streamLink),
      names(about.streamers, about.streamer_count, streamerLink),
      target && h("div", h("code", target)),
    ],
    facts.map(([key, value]) => h("div.detail", quiet(`${key} `), h("bdi", value))),
  ];
}
