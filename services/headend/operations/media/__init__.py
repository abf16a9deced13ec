"""Analyses, encodes and publishes media with ffmpeg.

`fetching` copies blobs into a run's scratch folder and `probing` reads them. To encode, `planning` chooses the cuts and
renditions, `encoding` runs ffmpeg and `outputs` stores the files. To publish, `packaging` cuts them into segments, and
`web` serves those under a locator's token.

Invariants: ffmpeg reads only local files with names that we chose, in formats that cannot name other files. Nothing of
a request but numbers reaches a command line. An encode that fails removes the blobs that it added.
"""
