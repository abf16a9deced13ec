// One streamer's page: its state, its settings and its assignments.

import { h } from "./dom.js";
import { drainCard } from "./drain.js";
import { role, stageInFull, streamLink } from "./layout.js";
import { pager } from "./lists.js";
import { KINDS, diskProblem, meters, shortRetention, states } from "./machines.js";
import { href } from "./routes.js";
import { review } from "./review.js";
import { settingsForm } from "./settings.js";
import { card, empty, facts, notice, openTab, table, tabs, when } from "./widgets.js";
import { number, word } from "./format.js";

const TABS = { cluster: "Cluster", assignments: "Assignments" };
const NOTES = {
  Approve: "It may then be given work, and with it the passwords of the cameras that it ingests.",
  Withdraw: "It serves nothing until it is approved again.",
  Cordon: "It takes nothing new. It keeps what it has, but for moved streams that never came live on it.",
  Uncordon: "It may take work again. Nothing moves back until a rebalance.",
  Drain: "Its work moves away a little at a time. What has nowhere to go keeps running here.",
  "Stop draining": "No more moves begin, and it stays cordoned.",
};

export default {
  section: "fleet",
  reads(screen) {
    const route = openTab(screen, TABS) === "cluster" ? "streamer" : "assignments";
    return { main: { route, query: { name: screen.name, page: screen.query.page } } };
  },
  view(screen) {
    const { streamer, drain } = screen.data.main;
    const gauge = ([title, meter]) => h("div.tile", title, meter);
    return [
      heading(screen, streamer),
      streamer.status.connection === "CONNECTION_ONLINE" &&
        Boolean(streamer.status.config_error) &&
        notice("bad", "Its config is not applied: ", streamer.status.config_error),
      ...(streamer.status.hardware?.disk_problems ?? []).map((problem) => notice("bad", diskProblem(problem))),
      shortRetention(streamer.planned) && notice("warn", shortRetention(streamer.planned)),
      h("div.tiles", Object.entries(meters(streamer)).map(gauge)),
      drain && drainCard(drain),
      tabs(screen, TABS),
      openTab(screen, TABS) === "cluster"
        ? h("div.columns", settingsForm(screen, "streamer", streamer), details(streamer))
        : assignments(screen),
    ];
  },
};

function heading(screen, streamer) {
  const { name, approved, cordoned, draining } = streamer;
  const [edge, held] = [streamer.kind === "KIND_EDGE", cordoned || draining];
  const action = (verb, settings, style = "") => {
    const onclick = () => review(screen, { noun: "streamer", name, settings }, { verb, note: NOTES[verb] });
    return h(`button.${style}`, { onclick, "data-key": verb }, verb);
  };
  return h(
    "header.heading",
    h("div", h("a.quiet", { href: href("fleet") }, "Fleet"), h("div.row", h("h1", name), states(streamer))),
    h(
      "div.row",
      !approved && action("Approve", { approved: true }, "primary"),
      // An edge serves every stream that fits it, so a cordon would only seem to work.
      edge && approved && action("Withdraw", { approved: false }),
      !edge && !held && action("Cordon", { cordoned: true }),
      held && action("Uncordon", { cordoned: false, draining: false }),
      !edge && action(draining ? "Stop draining" : "Drain", { cordoned: true, draining: !draining }),
    ),
  );
}

function details({ kind, status, archives, update_time }) {
  const addresses = Object.values(status.endpoints ?? {}).filter(Boolean);
  return card(
    "Details",
    null,
    facts({
      Kind: KINDS[word(kind)],
      "Last report": when(status.report_time) || "never",
      GPUs: status.hardware?.gpus,
      "Archive disks": status.hardware?.archive_disks,
      "Archive size": status.hardware?.archive_gb > 0 && `${number(status.hardware.archive_gb, 1)} GB`,
      Archives: number(archives),
      "Listens at": addresses.length > 0 && addresses.map((address) => h("div", h("code", address))),
      Edited: when(update_time),
    }),
  );
}

function assignments(screen) {
  const { assignments, handovers, next_page_token, gaps } = screen.data.main;
  if (!assignments) return !gaps.length && h("p.loading", "Loading…"); // the other tab's answer is still shown
  const row = (each) => [
    each.role === "ROLE_DVR_CLEANUP" ? each.stream : streamLink(each.stream),
    role(each.role),
    stageInFull(each, handovers),
    when(each.assign_time),
  ];
  const list = table(["Stream", "Role", "State", "Assigned"], assignments.map(row));
  return card(
    "Assignments",
    null,
    assignments.length ? list : empty("It holds nothing."),
    pager(screen, next_page_token),
  );
}
