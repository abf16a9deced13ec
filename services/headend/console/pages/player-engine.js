// Plays one HLS address in a video element: with hls.js where the build has it, and else by the browser's own means.
// It retries nothing for long. The session does that, because the stream may have moved to another streamer.

const ONE_RETRY = { maxNumRetry: 1, retryDelayMs: 300, maxRetryDelayMs: 300 };
// The first viewer of an idle stream waits while the edge connects to the ingest and cuts its first segments.
const FIRST_ANSWER_MS = 45_000;
const LATER_ANSWER_MS = 10_000;
const HLS = "application/vnd.apple.mpegurl";

let library;

const policy = (firstByteMs) => ({
  default: { maxTimeToFirstByteMs: firstByteMs, maxLoadTimeMs: 60_000, timeoutRetry: null, errorRetry: ONE_RETRY },
});

/** Resolves to `play(video, url, {from, onError})`, or to null in a browser that has no way to play HLS. */
export async function findEngine() {
  library ??= import("./hls.js").then(
    (module) => module.default,
    () => null,
  );
  const Hls = await library;
  if (Hls?.isSupported()) return (...given) => withLibrary(Hls, ...given);
  return document.createElement("video").canPlayType(HLS) ? natively : null;
}

/** `from` is the time at which an archive playlist was asked to start, and null for live video. */
function withLibrary(Hls, video, url, { from, onError }) {
  const hls = new Hls({
    enableWorker: false,
    startPosition: from === null ? -1 : 0,
    liveSyncDurationCount: 2,
    backBufferLength: 30,
    manifestLoadPolicy: policy(FIRST_ANSWER_MS),
    playlistLoadPolicy: policy(LATER_ANSWER_MS),
    fragLoadPolicy: policy(LATER_ANSWER_MS),
  });
  const { MANIFEST_INCOMPATIBLE_CODECS_ERROR, BUFFER_ADD_CODEC_ERROR, BUFFER_INCOMPATIBLE_CODECS_ERROR } =
    Hls.ErrorDetails;
  const ofCodecs = [MANIFEST_INCOMPATIBLE_CODECS_ERROR, BUFFER_ADD_CODEC_ERROR, BUFFER_INCOMPATIBLE_CODECS_ERROR];
  hls.on(Hls.Events.ERROR, (_, { fatal, type, details, response, networkDetails, mimeType }) => {
    if (ofCodecs.includes(details)) onError({ kind: "codec", mimeType });
    else if (fatal && type === Hls.ErrorTypes.NETWORK_ERROR) {
      const isText = networkDetails?.getResponseHeader?.("Content-Type")?.startsWith("text/plain");
      const text = isText && typeof networkDetails.response === "string" ? networkDetails.response.trim() : "";
      onError({ kind: "network", status: response?.code ?? 0, text });
    } else if (fatal) onError({ kind: "media" });
  });
  hls.loadSource(url);
  hls.attachMedia(video);
  return {
    time: () => hls.playingDate?.getTime() ?? null,
    heights: () => hls.levels.map((level) => level.height),
    chooseLevel: (index) => (hls.nextLevel = index),
    stop: () => hls.destroy(),
  };
}

function natively(video, url, { from, onError }) {
  const listening = new AbortController();
  const failed = () => onError({ kind: "native" });
  video.addEventListener("error", failed, { signal: listening.signal });
  // Without the fragment, a playlist that still grows would start at its end.
  video.src = from === null ? url : `${url}#t=0.001`;
  return {
    time: () => (video.getStartDate?.().getTime() || from || NaN) + video.currentTime * 1000 || null,
    heights: () => [],
    stop() {
      listening.abort();
      video.removeAttribute("src");
      video.load();
    },
  };
}
