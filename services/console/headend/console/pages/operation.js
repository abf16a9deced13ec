import { write } from "./api.js";
import { h } from "./dom.js";
import { stateBadge } from "./operations.js";
import { card, facts, notice, quiet, table, toast, when } from "./widgets.js";
import { sentence } from "./words.js";

export default {
  section: "operations",
  reads: ({ name, query }) => ({ main: { route: "operation", query: { id: name, source: query.source } } }),
  view(screen) {
    const { operation, events } = screen.data.main;
    const { id, source, event_type, subject, detail, failure_code, create_time, end_time, trace_id } = operation;
    const canCancel = screen.canEdit && !end_time && !operation.cancel_requested;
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
          Trace: h("code", trace_id),
        }),
      ),
      card("Responses", null, table(["#", "When", "Type", "Data"], events.map(row))),
    ];
  },
};

// The data is shown as it came, since parsing it would round a context's large numbers.
const row = ({ sequence, event_time, event_type, data_json }) => [
  sequence,
  when(event_time),
  event_type,
  data_json.startsWith("{") ? h("details", h("summary", "Show"), h("code", data_json)) : quiet("for admins"),
];

async function cancel(screen, { id, source }) {
  if (!confirm(`Cancel ${id}?`)) return;
  try {
    await write(`cancel?${new URLSearchParams({ id, source })}`, {});
  } catch (error) {
    toast(sentence(error.message));
  }
  screen.refresh();
}
