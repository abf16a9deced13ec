// Every streamer's verdict for each role of a stream.

import { h } from "./dom.js";
import { healthCard } from "./health.js";
import { reasons, streamerLink, warnings } from "./layout.js";
import { badge, card, empty, meter, notice, quiet, table } from "./widgets.js";
import { bitrate, count, percent, sentence, word } from "./format.js";

const HEADINGS = ["Streamer", "Verdict", "Why", "Streams", "Network with it", "CPU with it"];

export function explanation(answer, health) {
  if (!answer) return empty("Placement has given no explanation.");
  const tone = answer.roles.some((role) => role.missing) ? "warn" : "info";
  return [
    notice(tone, sentence(answer.summary)),
    warnings(answer.warnings),
    healthCard(health),
    answer.roles.map(roleCard),
  ];
}

function roleCard({ role, missing, summary, verdicts, omitted_verdicts, reasons: counts }) {
  return card(
    word(role),
    missing > 0 && badge("bad", `${missing} missing`),
    h("p.text", sentence(summary)),
    verdicts.length > 0 && table(HEADINGS, verdicts.map(row)),
    omitted_verdicts > 0 &&
      h(
        "footer",
        quiet(`${count(omitted_verdicts, "more streamer")} not shown.`, counts.length > 0 && " Turned down in all:"),
        counts.length > 0 && reasons(counts),
      ),
  );
}

function row(verdict) {
  const fits = verdict.reason === "REASON_UNSPECIFIED";
  return [
    streamerLink(verdict.streamer),
    verdict.holds ? badge("good", "holds it") : fits ? badge("info", "could") : badge("idle", "cannot"),
    verdict.detail,
    meter(verdict.streams, verdict.stream_limit),
    meter(verdict.network_kbps, verdict.network_limit_kbps, bitrate),
    meter(verdict.cpu_percent, verdict.cpu_limit_percent, percent),
  ];
}
