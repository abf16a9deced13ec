"""Serves a stream's common timeline to viewers, on the archive port under `/v1/view/`.

Any streamer that knows a stream's archive peers can do so, with no word from the control plane. `sources` reads the
timeline from this machine's disks and from the peers. `listing` divides a range into segments by time alone, `playlist`
writes them as HLS, and `cutting` makes one segment when it is asked for. `clips` exports a range as one MP4.

Invariants:

- Every request is checked against the link that it presents, for the very range that it reads.
- A segment's address names times and no machine, so any copy can answer it.
- What a growing playlist has listed does not change.
- No answer holds a machine's address or a key.
"""
