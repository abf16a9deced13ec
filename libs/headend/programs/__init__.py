"""Running other programs, such as ffmpeg and MediaMTX, and the limits that they inherit."""
