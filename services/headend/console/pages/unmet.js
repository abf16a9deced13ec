// The list of demands that no streamer meets.

import { h } from "./dom.js";
import { unmetTable } from "./layout.js";
import { pager } from "./lists.js";
import { card, choices, empty } from "./widgets.js";

export default {
  title: "Unmet demands",
  reads: ({ query }) => ({ main: { route: "unmet", query } }),
  view(screen) {
    const { unmet_demands, next_page_token } = screen.data.main;
    const { role = "" } = screen.query;
    const none = role ? "Every stream that calls for this role has it." : "Every stream has all that it calls for.";
    return [
      h("h1.unseen", "Unmet demands"),
      card(
        "Unmet demands",
        choices({ "": "All", ingest: "Off the air" }, role, (role) => screen.go({ role })),
        unmet_demands.length ? unmetTable(unmet_demands) : empty(none),
        pager(screen, next_page_token),
      ),
    ];
  },
};
