"""Finds the cause in the text of one of MediaMTX's errors or warnings, and says it in an operator's words."""

import re

from headend.agent.reconcile.errors import Cause

# The first row that matches counts. `{source}` is "the camera" or "the source", and `{0}` is the text that matched.
_ROWS = [
    (r"(decode|processing) error", Cause.UNDECODABLE, "{source} sends packets that cannot be decoded"),
    (r"status code: 401", Cause.PASSWORD_REFUSED, "{source} refused the password (401)"),
    (r"(?i:authentication failed)", Cause.PASSWORD_REFUSED, "{source} refused the password"),
    (r"REJ_BADSECRET|REJ_UNSECURE|(?i:passphrase)", Cause.PASSWORD_REFUSED, "{source} refused the passphrase"),
    (
        r"status code: 403",
        Cause.FORBIDDEN,
        "{source} forbids access (403): check the account's rights, or set source_options.user_agent or referer",
    ),
    (r"status code: (404|410)", Cause.NOT_FOUND, "{source} has no stream at this path ({1})"),
    (r"status code: 461", Cause.TRANSPORT_REFUSED, "{source} refused the transport: see source_options.rtsp_transport"),
    (r"status code: (429|453|503)", Cause.BAD_STATUS, "{source} is busy or has too many connections ({1})"),
    (r"status code: (5\d\d)", Cause.BAD_STATUS, "{source} has an error of its own ({1})"),
    (r"status code: (\d+)", Cause.BAD_STATUS, "{source} refused the request ({1}): check the URL's path"),
    (r"connection rejected", Cause.BAD_STATUS, "{source} refused the connection: check the stream id"),
    (r"fingerprint", Cause.CERTIFICATE, "the certificate of {source} does not match source_options.tls_fingerprint"),
    (
        r"x509: (.*)",
        Cause.CERTIFICATE,
        "the certificate of {source} is not trusted ({1}): if it is self-signed, set source_options.tls_fingerprint",
    ),
    (r"not look like a TLS|HTTP response to HTTPS", Cause.WRONG_FORMAT, "{source} does not use TLS on this port"),
    (r"connection refused", Cause.UNREACHABLE, "nothing listens at the address of {source} ({0})"),
    (r"no such host|\blookup \S+", Cause.UNREACHABLE, "the host name of {source} cannot be resolved"),
    (r"no route to host|network is unreachable|host is down", Cause.UNREACHABLE, "{source} cannot be reached ({0})"),
    (r"address already in use", Cause.OTHER, "another stream or program receives on this port"),
    (r"dial \S+ .*timeout", Cause.TIMEOUT, "{source} does not answer: it may be off, or behind a firewall"),
    (r"UDP timeout", Cause.TIMEOUT, "no UDP packets come from {source}: a firewall may drop them"),
    (r"(?i:timeout|timed out|deadline exceeded)", Cause.TIMEOUT, "{source} sends nothing (timeout)"),
    (r"\bEOF\b|connection reset|broken pipe", Cause.CLOSED, "{source} closed the connection"),
    (r"no space left on device|disk quota exceeded", Cause.DISK_FULL, "the disk is full ({0})"),
    (r"skipping track (\d+)", Cause.SKIPPED_TRACK, "track {1} is left out, because its codec is not supported"),
    (r"supported (codec|track)", Cause.UNSUPPORTED_CODEC, "{source} sends no codec that is supported"),
    (r"B-frames are not supported", Cause.UNSUPPORTED_CODEC, "the video has B-frames, which this codec cannot keep"),
    (
        r"detected drift|DTS is not monotonically|DTS is greater than PTS",
        Cause.TIME_STAMPS,
        "the time stamps of {source} leap",
    ),
    (r"too slow|write queue is full", Cause.SLOW_READER, "frames are dropped"),
    (r"packets? lost", Cause.PACKETS_LOST, "packets from {source} are lost or come too late"),
    (r"received too late", Cause.LATE_SAMPLES, "a track of {source} lags behind another, and part of it is dropped"),
    (r"RTP packets are too big", Cause.OVERSIZED_PACKETS, "{source} sends packets that have to be split"),
    (r"#EXTM3U|M3U8 header|(?i:invalid playlist)", Cause.WRONG_FORMAT, "{source} does not send an HLS playlist"),
    (
        r"invalid (rtmp version|SDP)|malformed HTTP|expected 'RTSP/1.0'",
        Cause.WRONG_FORMAT,
        "{source} speaks another protocol on this port",
    ),
]
_CAUSES = [(re.compile(pattern), cause, words) for pattern, cause, words in _ROWS]


def explained(text: str, source: str) -> tuple[Cause, str]:
    """Return the cause of an error from the URL `source`, and its words. An error of no known kind keeps its text."""
    for pattern, cause, words in _CAUSES:
        if found := pattern.search(text):
            noun = "the camera" if source.startswith("rtsp") else "the source"
            return cause, words.format(found[0], *found.groups(), source=noun)
    return Cause.OTHER, text
