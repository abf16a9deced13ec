// The list of streams.

import { addStreamLinks } from "./add.js";
import { h } from "./dom.js";
import { streamState } from "./health.js";
import { labels, namespace, streamLink, streamerLink } from "./layout.js";
import { listReads, pager, searchBox, searchProblem } from "./lists.js";
import { selectPage, selectable, selectionBar } from "./selection.js";
import { card, choices, empty, quiet, table } from "./widgets.js";
import { count, number, recording } from "./format.js";

export default {
  title: "Streams",
  reads: listReads("streams"),
  view(screen) {
    const { streams, total_size, next_page_token } = screen.data.main;
    const none = screen.query.search
      ? empty("No stream matches.")
      : empty(
          "No streams yet. Declare some with ",
          h("code", "headend apply"),
          " or ",
          h("code", "headend import"),
          ".",
        );
    const headings = ["Title", "State", "Video", "Ingest", "Namespace", "Labels", "Recording"];
    const rows = streams.map((each) => row(screen, each));
    return [
      h("h1.unseen", "Streams"),
      h("div.row.actions", addStreamLinks()),
      card(
        "Streams",
        [failingChoice(screen), searchBox(screen, "Search streams", "Name, title, namespace:east, label:public")],
        selectionBar(screen),
        streams.length ? table([selectPage(screen, "Stream"), ...headings], rows) : searchProblem(screen.data.main) || none,
        pager(screen, next_page_token, total_size === null ? "" : count(total_size, "stream")),
      ),
    ];
  },
};

const FAILING = "state:failing";

function failingChoice({ data, query: { search = "" }, go }) {
  const { failing } = data.main;
  const rest = search.replace(FAILING, "").trim();
  const titles = { "": "All", [FAILING]: failing === null ? "Failing" : `Failing (${number(failing)})` };
  return choices(titles, search.includes(FAILING) ? FAILING : "", (term) => go({ search: `${rest} ${term}`.trim() }));
}

function row(screen, { stream, layout, health }) {
  return [
    selectable(screen, stream.name, streamLink(stream.name)),
    h("bdi", stream.title),
    streamState(stream, health),
    health?.in_words.video.split(", a keyframe")[0] || quiet("–"),
    layout?.assignments.map((each) => streamerLink(each.streamer)),
    namespace(stream.namespace),
    labels(stream.labels),
    stream.dvr ? recording(stream.dvr) : quiet("–"),
  ];
}
