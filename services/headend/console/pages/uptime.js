// For how much of a range streams were live and recorded: the list of all, and one stream's tab with its outages.

import { read } from "./api.js";
import { h } from "./dom.js";
import { pager, searchBox, searchProblem } from "./lists.js";
import { href } from "./routes.js";
import { badge, card, choices, empty, facts, notice, quiet, table, toast } from "./widgets.js";
import { duration, moment, number, sentence, spaced } from "./format.js";

const RANGES = { "1h": "Hour", "1d": "Day", "7d": "Week", "30d": "30 days", "90d": "90 days" };
const TONES = { outage: "bad", not_recorded: "warn" };
const PERIOD_MS = 5_000;
const INTERRUPTIONS_SHOWN = 200;
const BYTE_ORDER_MARK = "\ufeff"; // without it, some spreadsheets do not read the file as UTF-8

export default {
  title: "Uptime",
  reads: ({ query }) => ({ main: { route: "uptime", query: { ...query, search_problem: "1" }, period: PERIOD_MS } }),
  view(screen) {
    const { streams, next_page_token } = screen.data.main;
    const { last, search, troubled = "" } = screen.query;
    const rest = troubled ? "No stream was down, or missed any recording." : "No stream existed in this range.";
    const why = next_page_token ? "None so far. The next page looks further." : search ? "No stream matches." : rest;
    const none = searchProblem(screen.data.main) || empty(why);
    const headings = ["Stream", "Title", "Live", "Recorded", "Unknown", "Outages", "Down"];
    const rows = streams.map((each) => row(each, last));
    return [
      h("h1.unseen", "Uptime"),
      h(
        "div.row.actions",
        csvButton("Shares as CSV", { last, search, troubled }),
        csvButton("Outages as CSV", { last, search, troubled, outages: "1" }),
      ),
      card(
        "Uptime",
        [
          rangeChoice(screen),
          choices({ "": "All", yes: "Troubled" }, troubled, (troubled) => screen.go({ last, search, troubled })),
          searchBox(screen, "Search uptime", "Name, namespace:east, label:public"),
        ],
        rows.length ? table(headings, rows) : none,
        pager(screen, next_page_token),
      ),
    ];
  },
};

export const uptimeRead = ({ name, query }) => ({ route: "uptime", query: { name, last: query.last } });

export function uptimeTab(screen) {
  const [data, error] = [screen.data.uptime, screen.errors.uptime];
  const its = data?.streams[0];
  const problem = error && notice("bad", sentence(error.message));
  if (!its) return card("Uptime", rangeChoice(screen), problem || empty(data ? "Nothing is known yet." : "Loading…"));
  const totals = facts({
    Live: share(its.live_percent),
    Recorded: share(its.recorded_percent),
    Unknown: share(its.unknown_percent),
    Outages: number(its.outages),
    Down: down(its),
  });
  const latest = its.interruptions.slice(-INTERRUPTIONS_SHOWN).reverse();
  return [
    card("Uptime", rangeChoice(screen), problem, totals),
    card(
      "Outages",
      csvButton("Outages as CSV", { ...uptimeRead(screen).query, outages: "1" }),
      latest.length ? table(["From", "Kind", "Length", "Cause"], latest.map(interruption)) : empty("None in this range."),
      latest.length < its.interruptions.length &&
        h("footer", quiet(`The latest ${latest.length} of ${number(its.interruptions.length)}. The CSV has all.`)),
    ),
  ];
}

const share = (percent) => (percent === null ? quiet("–") : `${number(percent, 3)}%`);
const down = ({ down_seconds }) => (down_seconds ? duration(down_seconds) : quiet("–"));

const rangeChoice = ({ query, go }) => choices(RANGES, query.last ?? "1d", (last) => go({ ...query, page: "", last }));

function row(its, last) {
  const link = h("a.name", { href: href("stream", its.stream, { tab: "uptime", last }) }, its.stream);
  return [
    its.deleted ? [h("span.name", its.stream), " ", badge("idle", "deleted")] : link,
    h("bdi", its.title),
    ...[its.live_percent, its.recorded_percent, its.unknown_percent].map(share),
    number(its.outages),
    down(its),
  ];
}

function interruption({ kind, from, seconds, ongoing, cause }) {
  return [
    h("time", { datetime: from }, moment(from)),
    badge(TONES[kind] ?? "idle", spaced(kind)),
    duration(seconds) + (ongoing ? " so far" : ""),
    h("div.detail", h("bdi", cause)),
  ];
}

const csvButton = (title, query) => h("button", { onclick: () => download(query) }, title);

async function download(query) {
  const parts = [BYTE_ORDER_MARK];
  toast("Preparing the file…");
  try {
    let next = {};
    do {
      const { csv, from, to, next_page_token } = await read("uptime-csv", { ...query, ...next });
      parts.push(csv);
      next = { from, to, page: next_page_token };
    } while (next.page);
  } catch (error) {
    return toast(`No file was saved: ${error.message}`);
  }
  const address = URL.createObjectURL(new Blob(parts, { type: "text/csv" }));
  h("a", { href: address, download: query.outages ? "outages.csv" : "uptime.csv" }).click();
  URL.revokeObjectURL(address);
}
