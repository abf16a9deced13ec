// Every setting of a stream and of a streamer, in the order of their forms. A test compares the paths with the protos.
// A section with a title starts folded. A field within `dvr` or `transcode` shows while that switch is on.

import * as type from "./field-types.js";

const field = (path, label, kind, more = {}) => ({ path, label, ...kind, ...more });

const NAMESPACE = field("namespace", "Namespace", type.text, { placeholder: "None" });
const LABELS = field("labels", "Labels", type.words, { hint: "Such as: east, required_gpu, preferred_fast" });
const AS_SOURCE = { placeholder: "As the source" };

const STREAM = [
  {
    fields: [
      field("name", "Name", type.text, { hint: "Such as depot/gate-1. It is part of the stream's addresses." }),
      field("title", "Title", type.text),
      field("sources", "Sources", type.sources, {
        hint: "Tried in order. publish:// waits for an encoder. A login or a path that you leave as *** is kept.",
      }),
      NAMESPACE,
      LABELS,
      field("disabled", "Disabled", type.yesOrNo, { hint: "It then runs nowhere, and keeps its archive." }),
      field("standby", "Standby", type.yesOrNo, { hint: "A second streamer takes the source too, ready to stand in." }),
    ],
  },
  {
    fields: [
      field("dvr", "Record", type.yesOrNo, { wide: true }),
      field("dvr.retention", "Keep recordings for", type.duration, { placeholder: "7d", hint: "Such as 36h or 30d" }),
      field("dvr.backups", "Backup copies", type.wholeNumber, { placeholder: "0" }),
      field(
        "dvr.when_full",
        "When the disk is full",
        type.oneOf({ WHEN_FULL_KEEP: "Keep old recordings", WHEN_FULL_OVERWRITE: "Overwrite the oldest" }),
      ),
    ],
  },
  {
    fields: [
      field("transcode", "Transcode", type.yesOrNo, { wide: true }),
      field("transcode.device", "Encode on", type.oneOf({ DEVICE_CPU: "CPU", DEVICE_GPU: "GPU" })),
      field(
        "transcode.video_codec",
        "Video codec",
        type.oneOf({ VIDEO_CODEC_H264: "H.264", VIDEO_CODEC_H265: "H.265" }),
      ),
      field("transcode.width", "Width", type.wholeNumber, AS_SOURCE),
      field("transcode.height", "Height", type.wholeNumber, AS_SOURCE),
      field("transcode.video_kbps", "Video bitrate, kbit/s", type.wholeNumber, AS_SOURCE),
      field("transcode.audio_kbps", "Sound bitrate, kbit/s", type.wholeNumber, AS_SOURCE),
      field("transcode.fps", "Frames per second", type.wholeNumber, AS_SOURCE),
      field("transcode.renditions", "Renditions", type.renditions, {
        hint: "They take the place of the width, the height and the video bitrate. The first is recorded.",
      }),
    ],
  },
  {
    title: "Access",
    fields: [
      field("private", "Private", type.yesOrNo, { wide: true, hint: "Viewers need a link, or the play token." }),
      field("play_token", "Play token", type.text, { placeholder: "None", hint: "Viewers must present it." }),
      field("publish_key", "Publish key", type.text, { placeholder: "Derived", hint: "An encoder must present it." }),
    ],
  },
  {
    title: "Source options",
    fields: [
      field(
        "source_options.rtsp_transport",
        "RTSP transport",
        type.oneOf({ "": "TCP, then UDP", RTSP_TRANSPORT_TCP: "TCP", RTSP_TRANSPORT_UDP: "UDP" }),
      ),
      field("source_options.program", "Programme number", type.wholeNumber, { hint: "In an MPEG-TS with several." }),
      field("source_options.user_agent", "User agent", type.text),
      field("source_options.referer", "Referer", type.text),
      field("source_options.tls_fingerprint", "Certificate fingerprint", type.text, {
        hint: "The SHA-256 of a certificate to trust though nobody signed it.",
      }),
    ],
  },
  {
    title: "Channel list",
    fields: [
      field("channel.number", "Channel number", type.text),
      field("channel.group", "Channel group", type.text),
      field("channel.id", "Programme guide ID", type.text),
      field("channel.logo_url", "Logo address", type.text),
    ],
  },
  {
    title: "Placement",
    fields: [
      field("priority", "Priority", type.signedNumber, { placeholder: "0", hint: "Higher is placed first." }),
      field(
        "preemption",
        "When there is no room",
        type.oneOf({ "": "Wait", PREEMPTION_MOVE: "Move other streams", PREEMPTION_STOP: "Move, or stop lesser ones" }),
      ),
      field("bitrate_kbps", "Expected bitrate, kbit/s", type.wholeNumber, { placeholder: "Default" }),
      field("cpu_percent", "Expected CPU, %", type.decimal, { placeholder: "Default" }),
    ],
  },
];

const STREAMER = [
  {
    fields: [
      field("name", "Name", type.text, { hint: "As its agent is given it with --name." }),
      field(
        "kind",
        "Kind",
        type.oneOf({ KIND_STREAMER: "Streamer", KIND_DVR: "DVR: only records", KIND_EDGE: "Edge: only serves" }),
      ),
      NAMESPACE,
      LABELS,
      field("zone", "Zone", type.text, { placeholder: "Its own", hint: "What fails together, such as rack-1." }),
      field("limits.streams", "Stream limit", type.wholeNumber, { placeholder: "No limit" }),
      field("limits.network_kbps", "Network limit, kbit/s", type.wholeNumber, { placeholder: "No limit" }),
      field("limits.cpu_percent", "CPU limit, %", type.decimal, { placeholder: "Default" }),
      field("limits.dvr_percent", "Archive limit, %", type.decimal, { placeholder: "Default" }),
      field("private_url", "Private address", type.text, { hint: "Where its peers reach it." }),
      field("public_url", "Public address", type.text, { hint: "Where viewers reach it." }),
    ],
  },
  {
    title: "Taking work",
    fields: [
      field("approved", "Approved", type.yesOrNo, { hint: "Without approval it gets no work." }),
      field("cordoned", "Cordoned", type.yesOrNo, { hint: "It takes nothing new." }),
      field("draining", "Draining", type.yesOrNo, { hint: "Its work moves away." }),
    ],
  },
];

export const SECTIONS = { stream: STREAM, streamer: STREAMER };

export const fieldsOf = (noun) => SECTIONS[noun].flatMap((section) => section.fields);

/** What the form calls an API path, such as "Source 2" for `sources[1]`. An unknown path has no name. */
export function nameOf(noun, path) {
  const [, list, index, inner] = path.match(/^(.*?)(?:\[(\d+)\](?:\.(\w+))?)?$/s);
  const label = fieldsOf(noun).find((each) => each.path === list)?.label;
  if (!label || !index || list === "labels") return label;
  const part = { height: " height", video_kbps: " bitrate" }[inner] ?? "";
  return `${label.replace(/s$/, "")} ${Number(index) + 1}${part}`;
}

/** Turns a refusal into `{path, text}` for each of its lines, with the form's names in place of the API's. */
export function faultsOf(noun, message, edit = {}) {
  return message.split("\n").map((line) => {
    const [, given = "", complaint] = line.match(/^(?:stream(?:er)?s?(?:\[\d+\])?\.)?([\w.[\]]+): (.*)$/) ?? [];
    const path = given.replace(/^add_/, "").replace(/^source$/, "sources");
    const name = nameOf(noun, path);
    if (!name) return { text: line };
    const label = edit.add_labels?.[given.match(/^add_labels\[(\d+)\]$/)?.[1]];
    return { path: path.replace(/\[.*/, ""), text: `${name}${label ? ` (“${label}”)` : ""}: ${complaint}` };
  });
}
