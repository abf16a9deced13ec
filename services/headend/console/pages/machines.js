// A streamer's state and load, as the fleet's page and its own show them.

import { badge, meter } from "./widgets.js";
import { bitrate, count, moment, percent, spaced, word } from "./format.js";

export const TONES = { online: "good", signal_lost: "warn", offline: "bad" };
export const KINDS = { streamer: "Streamer", dvr: "DVR streamer", edge: "Edge" };

export function states({ status, approved, cordoned, draining, failing }) {
  const connection = word(status.connection);
  const heard = status.report_time ? `Last report: ${moment(status.report_time)}` : "It has never reported";
  return [
    badge(TONES[connection] ?? "idle", spaced(connection), heard),
    !approved && badge("warn", "not approved"),
    draining ? badge("info", "draining") : cordoned && badge("info", "cordoned"),
    status.rival?.duplicate && badge("bad", "duplicate", "A second process reports under this name"),
    connection === "online" && Boolean(status.config_error) && badge("bad", "config not applied", status.config_error),
    connection === "online" && failing > 0 && badge("bad", `${count(failing, "stream")} failing`),
  ];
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
