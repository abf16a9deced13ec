"""Re-encodes streams with ffmpeg.

MediaMTX takes a transcoded stream's source on a private path. One ffmpeg (`processes`) reads that path and publishes to
the stream's own, with the `arguments` that the stream's settings give. It is restarted with backoff when it exits.

Invariants:

- ffmpeg runs only while its input has video.
- ffmpeg talks only to this machine's MediaMTX, so no camera's URL or password is on its command line.
"""
