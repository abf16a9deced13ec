"""Takes a stream from its ingest or its standby, and turns from one to the other without MediaMTX noticing.

A MediaMTX path drops its readers when its source ends. So for a stream with a standby, an edge or a recorder has
MediaMTX pull from the agent, on loopback. `connection` answers that pull, and its `session` pulls the stream from a
peer through a `feed`. When the video falls silent the session opens a feed from the other peer too, `choice` says
whether to turn to it, and `splice` renumbers its packets so that they continue those before. `ingest_watch` lets a
standby see when it must write the archive. `renditions` makes the same turn for HLS that an edge does not pack itself.
`rtsp`, `tracks` and `frames` read the protocol, and `component` joins the agent's loop.

Invariants:

- Nothing is decoded or made up. MediaMTX gets whole frames that a peer sent, and after a turn they begin at a keyframe.
- Time stamps keep step with the clock across a turn, and none repeats.
- A session leaves a peer that has video only if the config no longer names it, or while the stream starts.
- One peer is pulled from at a time, except around a turn.
- A stream without a standby never comes here.
"""
