"""Says how ffmpeg re-encodes the video of a stream that has `transcode`, and makes the HLS of its renditions.

The `remux` package runs ffmpeg. With renditions, one ffmpeg decodes once and encodes each (`arguments`). It publishes
the first to MediaMTX, and writes all of them to pipes as fragmented MP4 (`pipes`), one fragment for each keyframe. The
fragments are the HLS segments (`variants`), which edges fetch from the ingest and cache.

MediaMTX does not make these segments, because it starts each path's time stamps and segment numbers anew on each
machine. A player can switch without a jump only if the variants share both.
"""
