// The list of alerts.

import { h } from "./dom.js";
import { listReads, pager, searchBox, searchProblem } from "./lists.js";
import { badge, card, choices, empty, table, when } from "./widgets.js";

const KINDS = {
  "": "All",
  stream: "Streams",
  recording: "Recordings",
  streamer: "Streamers",
  demand: "Demands",
  disk: "Disks",
  copies: "Copies",
};
const ENDINGS = /\.(up|online|resumed|met|cleared|restored)$/;

export default {
  title: "Alerts",
  reads: listReads("alerts"),
  view(screen) {
    const { alerts, next_page_token } = screen.data.main;
    const { kind = "", search } = screen.query;
    const nothing = kind || search || next_page_token ? "No alert on this page matches." : "No alerts in the past week.";
    return [
      h("h1.unseen", "Alerts"),
      card(
        "Alerts",
        [
          choices(KINDS, kind, (kind) => screen.go({ search, kind })),
          searchBox(screen, "Search alerts", "Part of a stream's or a streamer's name"),
        ],
        alerts.length
          ? table(["When", "Alert", "What"], alerts.map(row))
          : searchProblem(screen.data.main) || empty(nothing),
        pager(screen, next_page_token),
      ),
    ];
  },
};

function row({ event_time, event_type, summary }) {
  const name = event_type.replace(/^alert\./, "").replace(/[.-]/g, " ");
  return [when(event_time), badge(ENDINGS.test(event_type) ? "good" : "bad", name), h("div.detail", summary)];
}
