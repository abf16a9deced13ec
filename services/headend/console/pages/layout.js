// Assignments, demands and changes, as every page shows them.

import { h } from "./dom.js";
import { href } from "./routes.js";
import { badge, notice, quiet, table } from "./widgets.js";
import { cause, number, reason, sentence, word } from "./format.js";

const ROLES = ["ingest", "standby", "dvr_record", "dvr_backup", "edge", "dvr_parts", "dvr_cleanup"];
const CARRY_VIDEO = ROLES.slice(0, 4);

export const streamLink = (name) => h("a.name", { href: href("stream", name) }, name);
export const streamerLink = (name) => h("a.name", { href: href("streamer", name) }, name);
export const role = (value) => h("span.role", word(value));
export const labels = (all) =>
  h(
    "span.chips",
    all.map((label) => h("span.chip", label)),
  );
export const namespace = (name) => name || quiet("no namespace");
export const byRole = (a, b) => ROLES.indexOf(word(a.role)) - ROLES.indexOf(word(b.role));
export const warnings = (all = []) => all.map((warning) => notice("warn", sentence(warning.message)));

export function stage({ stage, role, error }) {
  if (error) return badge("bad", "failing", error);
  if (stage === "STAGE_LIVE") return badge("good", "live");
  if (stage !== "STAGE_APPLIED")
    return badge("warn", "assigned", "The streamer has not confirmed it, or is not online");
  return CARRY_VIDEO.includes(word(role)) ? badge("warn", "no video yet") : badge("idle", "ready");
}

export function stageInFull(assignment, handovers) {
  const { stream, streamer, error } = assignment;
  const handover = handovers.find((each) => each.stream === stream && each.to_streamer === streamer);
  return [
    stage(assignment),
    handover && quiet(" taking over from ", streamerLink(handover.from_streamer)),
    error && h("div.error", error),
  ];
}

export function unmetTable(demands, { named = true } = {}) {
  const row = (demand) => [
    ...(named ? [demand.role === "ROLE_DVR_CLEANUP" ? demand.stream : streamLink(demand.stream)] : []),
    [
      role(demand.role),
      demand.missing > 1 && ` × ${demand.missing}`,
      demand.streamer && [" on ", streamerLink(demand.streamer)],
    ],
    reasons(demand.reasons),
  ];
  return table([...(named ? ["Stream"] : []), "Missing", "Streamers turned down"], demands.map(row));
}

/** Lists why streamers were rejected. The checks run in order, so the last one failed is the closest to passing. */
export function reasons(counts) {
  if (!counts.length) return quiet("there are no streamers");
  const one = (each) => h("span.reason", h("b", number(each.streamers)), ` ${reason(each.reason)}`);
  return h("span.chips", counts.toReversed().map(one));
}

/** Pairs the removal and the addition that make up one move. That of an ingest to its standby has the removal's cause. */
export function moves(changes) {
  const decision = (change) => [change.stream, change.change_time].join();
  const promotions = new Set(
    changes.filter((each) => each.role === "ROLE_STANDBY" && each.cause === "CAUSE_PROMOTION").map(decision),
  );
  const toStandby = (change) => change.role === "ROLE_INGEST" && promotions.has(decision(change));
  const together = Map.groupBy(changes, (change) =>
    [decision(change), change.role, toStandby(change) ? "" : change.cause].join(),
  );
  return [...together.values()].flatMap((group) => {
    const [from, to] = ["ACTION_REMOVE", "ACTION_ADD"].map((action) => group.filter((each) => each.action === action));
    const pair = (_, index) => ({ ...(from[0] ?? to[0]), from: from[index]?.streamer, to: to[index]?.streamer });
    return Array.from({ length: Math.max(from.length, to.length) }, pair);
  });
}

export function moveCells({ role: its, cause: why, from, to, by }, named = streamerLink) {
  const what =
    from && to
      ? [badge("info", "move"), " ", named(from), " → ", named(to)]
      : [from ? badge("idle", "end") : badge("good", "begin"), " ", named(from ?? to)];
  return [role(its), what, quiet(cause(why), by && [", by ", h("bdi", by)])];
}
