"""Makes one machine a streamer: runs MediaMTX and ffmpeg as its config says, and reports what they do."""
