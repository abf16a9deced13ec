// One stream's page: its picture, its layout, its settings and why it runs where it does.

import { write } from "./api.js";
import { h } from "./dom.js";
import { explanation } from "./explanation.js";
import { healthCard, standbyNotice, streamState } from "./health.js";
import * as layout from "./layout.js";
import { playerCard } from "./player-card.js";
import { href } from "./routes.js";
import { settingsForm } from "./settings.js";
import { timeline, timelineRead } from "./timeline.js";
import { uptimeRead, uptimeTab } from "./uptime.js";
import { card, empty, facts, notice, openTab, table, tabs, toast, when } from "./widgets.js";
import { bitrate, moment, recording, sentence, word } from "./format.js";

const TABS = { layout: "Layout", why: "Why", uptime: "Uptime" };

export default {
  section: "streams",
  reads(screen) {
    const main = { route: "stream", query: { name: screen.name } };
    if (screen.can("uptime") && openTab(screen, TABS) === "uptime") return { main, uptime: uptimeRead(screen) };
    return screen.can("timeline") && openTab(screen, TABS) === "layout" ? { main, timeline: timelineRead(screen) } : { main };
  },
  view(screen) {
    const data = screen.data.main;
    if (!screen.can("streams")) return [heading(data, "wall", "Wall"), playerCard(screen)]; // a viewer
    const why = () => explanation(data.explanation, data.health);
    const body = { layout: layoutTab, why, uptime: uptimeTab }[openTab(screen, TABS)](screen);
    return [heading(data), standbyNotice(data.health), tabs(screen, TABS), body];
  },
};

function heading({ stream, health }, list = "streams", listTitle = "Streams") {
  return h(
    "header.heading",
    h(
      "div",
      h("a.quiet", { href: href(list) }, listTitle),
      h("div.row", h("h1", stream.name), streamState(stream, health)),
      stream.title && h("p.subtitle", h("bdi", stream.title)),
    ),
  );
}

function layoutTab(screen) {
  const { stream, layout: its, unmet, history, explanation, health } = screen.data.main;
  const demands = unmet?.unmet_demands ?? [];
  const why = (text) => h("a", { href: href("stream", stream.name, { tab: "why" }) }, text);
  return h(
    "div.columns",
    h(
      "div.stack",
      playerCard(screen),
      timeline(screen),
      demands.length > 0 &&
        card(
          "Unmet demands",
          why("Every verdict"),
          explanation && notice(demands[0].role === "ROLE_INGEST" ? "bad" : "warn", sentence(explanation.summary)),
          layout.warnings(explanation?.warnings),
          layout.unmetTable(demands, { named: false }),
        ),
      healthCard(health),
      its && card("Assignments", its.assignments.length > 0 && why("Why there?"), assignments(its)),
      history && card("History", null, changes(history.changes)),
    ),
    h("div.stack", settingsForm(screen, "stream", stream), details(screen, stream)),
  );
}

function assignments({ assignments, handovers }) {
  if (!assignments.length) return empty("It runs nowhere.");
  const row = (each) => [
    layout.role(each.role),
    layout.streamerLink(each.streamer),
    layout.stageInFull(each, handovers),
    when(each.assign_time),
  ];
  return table(["Role", "Streamer", "State", "Assigned"], assignments.toSorted(layout.byRole).map(row));
}

function changes(all) {
  if (!all.length) return empty("Nothing has happened yet.");
  const row = (move) => [
    h("time", { datetime: move.change_time }, moment(move.change_time)),
    ...layout.moveCells(move),
  ];
  return table(["Time", "Role", "Change", "Cause"], layout.moves(all).reverse().map(row));
}

function publishAddresses(name, standby) {
  const address = `${location.origin}/publish/${name}`;
  return [address, ...(standby ? [`${address}?output=2`] : [])].map((each) => h("div", h("code", each)));
}

async function rotateKeys(name) {
  if (!confirm(`Give ${name} new archive and publish keys? The present ones work for one more day.`)) return;
  try {
    const { expire_time, streams_with_own_key } = await write(`rotate-keys?${new URLSearchParams({ name })}`, {});
    const kept = streams_with_own_key.length > 0 ? " The publish key in its settings stays." : "";
    toast(`The earlier keys work until ${moment(expire_time)}.${kept}`);
  } catch (error) {
    toast(sentence(error.message));
  }
}

function details(screen, { name, standby, sources, dvr, transcode, priority, bitrate_kbps, update_time }) {
  return card(
    "Details",
    screen.can("rotate-keys") && h("button", { onclick: () => rotateKeys(name) }, "Rotate keys"),
    facts({
      Sources: sources.length > 0 && sources.map((source) => h("div", h("code", source))),
      "Push to": sources.includes("publish://") && publishAddresses(name, standby),
      Recording: dvr && recording(dvr),
      Transcoding: transcode && `on the ${word(transcode.device).toUpperCase()}`,
      "Expected bitrate": bitrate_kbps && bitrate(bitrate_kbps),
      Priority: priority,
      Edited: when(update_time),
    }),
  );
}
