// The list of demands that no streamer meets.

import { h } from "./dom.js";
import { unmetTable, warnings } from "./layout.js";
import { listReads, pager, searchBox, searchProblem } from "./lists.js";
import { card, choices, empty } from "./widgets.js";
import { count } from "./format.js";

const HINTS_SHOWN = 5;

export default {
  title: "Unmet demands",
  reads: listReads("unmet"),
  view(screen) {
    const { unmet_demands, total_streams, next_page_token, warnings: hints } = screen.data.main;
    const { role = "", search } = screen.query;
    const met = role ? "Every stream that calls for this role has it." : "Every stream has all that it calls for.";
    const none = searchProblem(screen.data.main) || empty(search ? "No unmet demand matches." : met);
    return [
      h("h1.unseen", "Unmet demands"),
      card(
        "Unmet demands",
        [
          choices({ "": "All", ingest: "Off the air" }, role, (role) => screen.go({ search, role })),
          searchBox(screen, "Search unmet demands", "Part of a stream's name"),
        ],
        warnings(hints.slice(0, HINTS_SHOWN)),
        unmet_demands.length ? unmetTable(unmet_demands) : none,
        pager(screen, next_page_token, count(total_streams, "stream")),
      ),
    ];
  },
};
