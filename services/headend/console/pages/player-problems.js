// Why there is no picture, and what cures it. A problem is `{title, cause, cure, final}`; one that is final is not retried.

import { capital } from "./format.js";

const BROWSER_CODECS = {
  "H.264": "avc1.42E01E",
  "H.265": "hvc1.1.6.L93.B0",
  AV1: "av01.0.04M.08",
  VP9: "vp09.00.10.08",
};
const TRANSCODE = "An operator can set the camera to H.264, or have the stream transcoded.";
const LOOPBACK = /^(localhost|.*\.localhost|127(\.\d+){3}|\[::1\])$/;

export const said = (text) => text && capital(text).replace(/(?<![.?!])$/, ".");

export const NO_ENGINE = {
  title: "This browser cannot play the stream",
  cause: "It has no HLS of its own, and the player library is not installed on the server or cannot run here.",
  cure: "Use a current Chrome, Edge or Safari. An operator can reinstall Headend where npm's registry is reachable.",
  final: true,
};

export function undecodable(codec) {
  const browsers = codec === "H.265" ? "Use Safari, or Chrome or Edge on a machine that decodes H.265 in hardware. " : "";
  return {
    title: `This browser cannot play ${codec || "this stream's format"}`,
    cause: codec ? `The stream's video is ${codec}.` : "It has no decoder for the stream's video or sound.",
    cure: `${browsers || "A player such as VLC can open it. "}${TRANSCODE}`,
  };
}

export function codecProblem(codec) {
  if (!codec) return null;
  const type = `video/mp4; codecs="${BROWSER_CODECS[codec]}"`;
  return BROWSER_CODECS[codec] && document.createElement("video").canPlayType(type) ? null : undecodable(codec);
}

/** A browser refuses mixed content without a word, so it is foreseen here. */
export function addressProblem(address) {
  const { protocol, hostname } = new URL(address);
  if (location.protocol !== "https:" || protocol !== "http:" || LOOPBACK.test(hostname)) return null;
  return {
    title: "The video is not encrypted, and this page is",
    cause: `A page that came over HTTPS may not load video from ${hostname} over plain HTTP.`,
    cure: "An operator can start that streamer's agent with --media-cert and --media-key.",
  };
}

export function unreachable(address) {
  const { protocol, host } = new URL(address);
  const certificate = protocol === "https:" ? ", and that it trusts the streamer's certificate" : "";
  return {
    title: "The streamer does not answer",
    cause: `No video comes from ${host}.`,
    cure: `If the machine has failed, the stream moves by itself. If not, check that this device can reach it${certificate}.`,
  };
}

/** For an HTTP answer that is no success. `status` is 0 when none came. */
export function refused(status, text) {
  if (status === 401 || status === 403) {
    const title = /expired/.test(text) ? "This link has expired" : "You may not watch this";
    return { title, cause: said(text), cure: "Ask whoever runs this stream for a new link.", final: true };
  }
  if (status) return { title: "The stream is not available", cause: said(text) || `The answer was HTTP ${status}.` };
  return { title: "Headend does not answer", cause: "The player cannot ask where the stream is.", cure: "Check the network." };
}

export const NO_FRAMES = {
  title: "No picture arrives",
  cause: "The streamer has no video to send at present.",
  cure: "If a machine has failed, the stream moves by itself. If this lasts, check the camera or the encoder.",
};

export const DAMAGED = {
  title: "The video cannot be decoded",
  cause: "What arrives is damaged, or in a form that this browser does not take.",
  cure: TRANSCODE,
};
