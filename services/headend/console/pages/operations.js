// The list of operations.

import { h } from "./dom.js";
import { listReads, pager, searchBox, searchProblem } from "./lists.js";
import { href } from "./routes.js";
import { badge, card, choices, empty, quiet, table, when } from "./widgets.js";
import { capital, word } from "./format.js";

const TONES = { queued: "idle", running: "info", waiting: "warn", succeeded: "good", failed: "bad", canceled: "idle" };
const STATES = { "": "All", ...Object.fromEntries(Object.keys(TONES).map((state) => [state, capital(state)])) };

export default {
  title: "Operations",
  reads: listReads("operations"),
  view(screen) {
    const { operations, next_page_token } = screen.data.main;
    const { state = "", search } = screen.query;
    const problem = searchProblem(screen.data.main);
    const none =
      state || search
        ? empty("No operation matches.")
        : empty("No operations yet. Workflow engines send them, and so does ", h("code", "headend op submit"), ".");
    return [
      h("h1.unseen", "Operations"),
      card(
        "Operations",
        [
          choices(STATES, state, (state) => screen.go({ search, state })),
          searchBox(screen, "Find by id", "Part of an id, a source or a type"),
        ],
        operations.length ? table(["Id", "Request", "State", "Accepted", "Detail"], operations.map(row)) : problem || none,
        pager(screen, next_page_token),
      ),
    ];
  },
};

export function stateBadge({ state, percent_complete, cancel_requested, end_time }) {
  if (cancel_requested && !end_time) return badge("warn", "canceling");
  const progress = word(state) === "running" && percent_complete ? ` ${percent_complete}%` : "";
  return badge(TONES[word(state)] ?? "idle", word(state) + progress);
}

function row(operation) {
  const { id, source, event_type, create_time, detail } = operation;
  return [
    h("a.id", { href: href("operation", id, { source }), title: id }, h("bdi", id)),
    event_type.replace(/^request\./, ""),
    stateBadge(operation),
    when(create_time),
    h("div.quiet.detail", detail),
  ];
}
