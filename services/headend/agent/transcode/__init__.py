"""Says how ffmpeg re-encodes the video of a stream that has `transcode`. The `remux` package runs it."""
