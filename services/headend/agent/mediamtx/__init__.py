"""MediaMTX and ffmpeg, and the agent's talk with them."""
