// Values as people read them. An enum value that a newer server adds is shown by its own name.

const PREFIX = /^(TOKEN_ROLE|ROLE|STAGE|ACTION|CAUSE|REASON|KIND|CONNECTION|DEVICE|VIDEO_CODEC|OPERATION_STATE)_/;
const SENTENCE_STARTS = /^(a|the|this|there|it|no|every|someone|placement|inventory|waiting|trying) /;

const REASONS = {
  namespace: "in another namespace",
  node_role: "of another kind",
  labels: "with labels that do not fit",
  no_gpu: "without a GPU",
  no_archive: "without an archive disk",
  old_agent: "without an agent that knows the role",
  signal_lost: "with signal lost",
  cannot_write: "with no disk that can be written",
  already_assigned: "with another role of this stream",
  stream_limit: "at the stream limit",
  network_limit: "short of network",
  dvr_limit: "with a full archive",
  no_address: "without an address",
};
const CAUSES = {
  demand: "the stream calls for it",
  no_demand: "no longer called for",
  stream_removed: "the stream was deleted",
  stream_renamed: "the stream was renamed",
  streamer_removed: "the streamer was deleted",
  streamer_offline: "the streamer went offline",
  no_fit: "the streamer no longer fits",
  promotion: "a standby or a backup was promoted",
  preempted: "it gave way to another stream",
  stream_limit: "over the stream limit",
  network_limit: "over the network limit",
  cpu_limit: "over the CPU limit",
  cannot_write: "no disk could be written",
  remnant: "an archive was left there",
  orphan: "the archive has no stream",
  archive_gone: "the archive is gone",
};

export const word = (value) => String(value).replace(PREFIX, "").toLowerCase();
export const spaced = (value) => word(value).replaceAll("_", " ");
export const reason = (value) => REASONS[word(value)] ?? spaced(value);
export const cause = (value) => CAUSES[word(value)] ?? spaced(value);

/** A message may begin with a name, whose case must stay. */
export const sentence = (text) => text.replace(SENTENCE_STARTS, capital).replace(/(?<![.?!])$/, ".");
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export const number = (value, digits = 0) => value.toLocaleString("en", { maximumFractionDigits: digits });
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const percent = (value) => `${number(value)}%`;

export function bitrate(kbps) {
  const [size, unit] = kbps >= 1e6 ? [1e6, "Gbit/s"] : kbps >= 1e3 ? [1e3, "Mbit/s"] : [1, "kbit/s"];
  return `${number(kbps / size, 1)} ${unit}`;
}

export function duration(seconds) {
  const [size, unit] = [
    [86_400, "day"],
    [3_600, "hour"],
    [60, "minute"],
  ].find(([size]) => seconds >= size) ?? [1, "second"];
  return count(Math.round((seconds / size) * 10) / 10, unit);
}

export function ago(time) {
  const seconds = (Date.now() - new Date(time)) / 1000;
  const [size, unit] = [
    [86_400, "d"],
    [3_600, "h"],
    [60, "min"],
  ].find(([size]) => seconds >= size) ?? [1, "s"];
  return seconds < 5 ? "just now" : `${Math.floor(seconds / size)} ${unit} ago`;
}

export const moment = (time) => new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });

export const recording = ({ retention, backups }) =>
  duration(parseFloat(retention)) + (backups ? `, ${count(backups, "backup")}` : "");
