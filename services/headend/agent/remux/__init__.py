"""Runs ffmpeg for the streams that MediaMTX cannot carry by itself.

One ffmpeg for each entry of `Plan.conversions` (`processes`) publishes to the stream's own path. It copies the video,
or encodes it as the `transcode` package says, turns every sound track into AAC (`arguments`), and repairs the time
stamps (`timestamps`). What it reads (`inputs`) is one of:

| Source | ffmpeg reads |
|---|---|
| one that MediaMTX takes on the stream's input path | that path, over RTSP |
| `udp://`, `rtp://` | the socket |
| MPEG-TS, MJPEG or FLV over HTTP | its standard input, which the agent feeds (`http_source`) |
| HLS, DASH | a proxy in the agent (`proxy`), which checks every playlist and manifest (`manifests`) |

Invariants:

- ffmpeg makes no connection to a source. So it is given no source's URL or password, and it judges no certificate.
- The key on its command line opens nothing once it has connected (`loopback_access`).
- Every input has a list of allowed protocols and formats, and none of the lists lets ffmpeg open a file.
"""
