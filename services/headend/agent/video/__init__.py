"""Sees whether video frames arrive on each of MediaMTX's paths, and whether they reach the disk.

MediaMTX calls a path ready, and counts its bytes, while sound or RTCP alone arrives. So `watcher` looks at the frames
themselves. Where a path records, `segment_tail` reads the index of what was just written, which costs MediaMTX nothing.
Where it does not, or the disk shows no frame, `rtsp_sample` plays the video track for a moment and `rtp` finds the
frames in it. `tracker` turns what both see into one `Video`. A path that has only sound is judged by its bytes.

Invariants:

- Nothing is decoded, and no ffmpeg runs.
- Time without a frame counts only while a frame would have been seen, so a paused agent fails no stream.
- A sample is no viewer. An edge that has shown a frame is sampled only while someone else reads from it.
- No pass of the agent's loop waits for a disk or for a sample.
"""
