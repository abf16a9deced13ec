"""Running other programs, such as ffmpeg and MediaMTX."""
