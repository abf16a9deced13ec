// The fleet's page: totals, unmet demands and the list of streamers.

import { addStreamerLink } from "./add.js";
import { h } from "./dom.js";
import { labels, streamLink, streamerLink, unmetTable, warnings } from "./layout.js";
import { listReads, pager, searchBox, searchProblem } from "./lists.js";
import { TONES, meters, states } from "./machines.js";
import { href } from "./routes.js";
import { card, empty, groupedTable, notice, quiet, table } from "./widgets.js";
import { count, number, sentence, word } from "./format.js";

const SHOWN = 5;
const CONNECTIONS = { online: "Streamers online", signal_lost: "With signal lost", offline: "Offline" };

export default {
  title: "Fleet",
  reads: listReads("fleet"),
  view(screen) {
    const { cluster, summary, unmet, connections } = screen.data.main;
    return [
      h("h1.unseen", "Fleet"),
      cluster?.problems.map((problem) => notice("bad", sentence(problem))),
      warnings(summary?.advice.slice(0, SHOWN)),
      tiles(summary, connections),
      unmet.length > 0 && unmetCard(unmet, summary),
      summary?.standbys_not_ready > 0 && standbyCard(summary),
      h("div.row.actions", addStreamerLink()),
      streamers(screen),
    ];
  },
};

function tiles(summary, connections) {
  const tile = (title, value, tone, link) =>
    h(`a.tile.${value ? tone : ""}`, { href: link }, h("b", value === undefined ? "–" : number(value)), title);
  const connection = ([state, tone]) =>
    tile(CONNECTIONS[state], connections[state], tone, href("fleet", "", { search: `connection:${state}` }));
  return h(
    "nav.tiles",
    { "aria-label": "Counts" },
    tile("Streams", summary?.streams, "", href("streams")),
    tile("Failing", summary?.streams_failing, "bad", href("streams", "", { search: "state:failing" })),
    tile("Off the air", summary?.streams_off_air, "bad", href("unmet", "", { role: "ingest" })),
    tile("With unmet demands", summary?.streams_waiting, "warn", href("unmet")),
    summary?.standbys > 0 &&
      tile("Standbys not ready", summary.standbys_not_ready, "warn", href("streams", "", { search: "standby:true" })),
    Object.entries(TONES).map(connection),
  );
}

function unmetCard(unmet, summary) {
  const all = h("a", { href: href("unmet") }, "See all");
  return card("Unmet demands", all, warnings(summary?.warnings.slice(0, 3)), unmetTable(unmet));
}

function standbyCard({ standbys, standbys_not_ready, unready_standbys }) {
  const row = ({ stream, detail }) => [streamLink(stream), sentence(detail)];
  return card(
    "Standbys that are not ready",
    quiet(`${number(standbys_not_ready)} of ${number(standbys)}`),
    table(["Stream", "Why"], unready_standbys.slice(0, SHOWN).map(row)),
  );
}

function streamers(screen) {
  const { streamers, total_size, next_page_token, summary } = screen.data.main;
  const groups = [...Map.groupBy(streamers, (each) => each.namespace)].sort(([a], [b]) => a.localeCompare(b));
  const heading = (name) =>
    h(
      "a",
      { href: href("fleet", "", { search: `namespace:${name}` }) },
      name ? [quiet("namespace "), name] : "No namespace",
    );
  const list = groupedTable(
    ["Streamer", "State", "Labels", "Streams", "Network", "CPU", "Archive"],
    groups.map(([name, its]) => [heading(name), its.map(row)]),
  );
  const none = screen.query.search
    ? empty("No streamer matches.")
    : empty(
        "No streamers yet. Start one with ",
        h("code", "headend agent"),
        ", or declare some with ",
        h("code", "headend apply"),
        ".",
      );
  const moving = summary?.handovers > 0 && ` · ${count(summary.handovers, "move")} under way`;
  return card(
    "Streamers",
    searchBox(screen, "Search streamers", "Name, namespace:east, label:gpu, kind:edge"),
    streamers.length ? list : searchProblem(screen.data.main) || none,
    pager(screen, next_page_token, count(total_size, "streamer") + (moving || "")),
  );
}

function row(streamer) {
  const kind = word(streamer.kind);
  return [
    [streamerLink(streamer.name), kind !== "streamer" && quiet(` ${kind}`), streamer.zone && quiet(` in ${streamer.zone}`)],
    h("span.chips", states(streamer)),
    labels(streamer.labels),
    ...Object.values(meters(streamer)),
  ];
}
