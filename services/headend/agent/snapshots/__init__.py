"""Makes JPEG pictures: of live video, of a moment in the archive, and of a source that is being tested.

`route` answers viewers. `live` takes the newest keyframe, from the segment that is being written (`keyframe`) or else
from MediaMTX, and `thumbnails` decides for how long a wall is given the same picture. An edge asks the stream's ingest
(`relay`), and so pulls nothing. `source_test` runs an unsaved source as a stream that nobody else sees.

All decoding happens in one child process (`decoder`, `worker`, `jpeg`), which runs only while pictures are wanted.

Invariants:

- A stream that has no video gives the reason, and never a picture from before it stopped.
- Video that crashes the decoder does not end the agent.
- A thumbnail never makes an edge pull a stream.
- A tested source is not recorded, reported or served, and only the renderer can say which source to test.
"""
