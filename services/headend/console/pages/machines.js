// A streamer's state and load, as the fleet's page and its own show them.

import { badge, meter } from "./widgets.js";
import { bitrate, count, duration, moment, percent, spaced, word } from "./format.js";

export const TONES = { online: "good", signal_lost: "warn", offline: "bad" };
export const KINDS = { streamer: "Streamer", dvr: "DVR streamer", edge: "Edge" };

export function states({ status, approved, cordoned, draining, failing, planned }) {
  const connection = word(status.connection);
  const heard = status.report_time ? `Last report: ${moment(status.report_time)}` : "It has never reported";
  return [
    badge(TONES[connection] ?? "idle", spaced(connection), heard),
    !approved && badge("warn", "not approved"),
    draining ? badge("info", "draining") : cordoned && badge("info", "cordoned"),
    status.rival?.duplicate && badge("bad", "duplicate", "A second process reports under this name"),
    connection === "online" && Boolean(status.config_error) && badge("bad", "config not applied", status.config_error),
    connection === "online" && diskBadge(status.hardware ?? {}),
    shortRetention(planned) && badge("warn", "archive too small", shortRetention(planned)),
    connection === "online" && failing > 0 && badge("bad", `${count(failing, "stream")} failing`),
    status.viewers > 0 && badge("info", count(status.viewers, "viewer")),
  ];
}

/** Says for how long a streamer can keep its recordings, if that is less than their retentions. */
export const shortRetention = (planned) =>
  planned?.keepable_days !== undefined &&
  `It cannot keep its retentions: its disks hold about ${duration(planned.keepable_days * 86_400)} of what it records.`;

function diskBadge({ archive_failing, disk_problems = [] }) {
  const said = disk_problems.map(diskProblem).join(" ");
  if (archive_failing) return badge("bad", "archive failing", said);
  return disk_problems.length > 0 && badge("bad", "disk problem", said);
}

/** Says what is wrong with a disk, what it held if it cannot be read, and how to go on without that. */
export function diskProblem({ path, fault, detail, stream_count, streams = [], start_time, end_time }) {
  const names = streams.length ? ` (${streams.join(", ")}${stream_count > streams.length ? ", …" : ""})` : "";
  const gone = ["DISK_FAULT_MISSING", "DISK_FAULT_REPLACED"].includes(fault);
  return [
    `The disk ${path} ${detail}.`,
    stream_count > 0 &&
      `It held ${count(stream_count, "stream")}${names}, from ${moment(start_time)} to ${moment(end_time)}.`,
    gone && "Put it back, or run headend accept-disk on that machine for a new one.",
  ]
    .filter(Boolean)
    .join(" ");
}

/** Draws a streamer's load. The last report of a streamer that is not online may be out of date. */
export function meters({ status, limits = {}, planned }) {
  const load = status.connection === "CONNECTION_ONLINE" ? status.load : undefined;
  return {
    Streams: meter(planned?.streams, limits.streams),
    Network: meter(load?.network_kbps, limits.network_kbps, bitrate),
    CPU: meter(load?.cpu_percent, limits.cpu_percent, percent),
    Archive: meter(status.hardware?.archive_disks ? load?.dvr_percent : undefined, limits.dvr_percent, percent),
  };
}
