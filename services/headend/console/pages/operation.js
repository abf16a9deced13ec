// One operation's page: its state, its responses and the button that cancels it.

import { write } from "./api.js";
import { h } from "./dom.js";
import { stateBadge } from "./operations.js";
import { card, facts, notice, quiet, table, toast, when } from "./widgets.js";
import { duration, percent, sentence } from "./format.js";

const MAX_INDENT = 12;

export default {
  section: "operations",
  reads: ({ name, query }) => ({ main: { route: "operation", query: { id: name, source: query.source } } }),
  view(screen) {
    const { operation, events } = screen.data.main;
    const { id, source, event_type, subject, detail, failure_code, create_time, end_time, trace_id } = operation;
    const canCancel = screen.can("cancel") && !end_time && !operation.cancel_requested;
    return [
      h("h1", h("bdi", id)),
      detail && notice(failure_code ? "bad" : "info", sentence(detail)),
      card(
        "Request",
        canCancel && h("button", { onclick: () => cancel(screen, operation) }, "Cancel operation"),
        facts({
          State: stateBadge(operation),
          Type: event_type,
          Source: source,
          Subject: subject,
          Failure: failure_code,
          Accepted: when(create_time),
          Ended: when(end_time),
          Took: end_time && duration((new Date(end_time) - new Date(create_time)) / 1000),
          Trace: h("code", trace_id),
        }),
      ),
      card("Responses", null, table(["#", "When", "Type", "Data"], events.map(row))),
    ];
  },
};

function row({ sequence, event_time, event_type, data_json }) {
  if (!data_json.startsWith("{")) return [sequence, when(event_time), event_type, quiet("for admins and orchestrators")];
  const done = event_type.endsWith(".processing") && JSON.parse(data_json).percentComplete;
  const open = /\.(success|failure|canceled)$/.test(event_type);
  const data = h("details", { open }, h("summary", done ? percent(done) : "JSON"), h("pre", indented(data_json)));
  return [sequence, when(event_time), event_type, data];
}

/** It works on the text, since parsing would round a context's large numbers. */
function indented(json) {
  let depth = 0;
  const line = () => `\n${"  ".repeat(Math.min(depth, MAX_INDENT))}`;
  return json.replace(/"(?:[^"\\]|\\.)*"|\{\}|\[\]|[{}[\],:]/g, (token) => {
    if (token.length > 1) return token;
    if (token === ":") return ": ";
    if ("{[".includes(token)) depth++;
    if (!"}]".includes(token)) return token + line();
    depth--;
    return line() + token;
  });
}

async function cancel(screen, { id, source }) {
  if (!confirm(`Cancel ${id}?`)) return;
  try {
    await write(`cancel?${new URLSearchParams({ id, source })}`, {});
  } catch (error) {
    toast(sentence(error.message));
  }
  screen.refresh();
}
