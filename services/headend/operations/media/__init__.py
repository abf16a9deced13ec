"""Analyses, encodes and publishes media with ffmpeg.

`fetching` copies blobs into a run's scratch folder and `probing` reads them. To encode, `planning` chooses the cuts and
renditions, `encoding` runs ffmpeg and `outputs` stores the files. To publish, `packaging` cuts them into segments, and
`web` serves those under a locator's token. `channels` and `sound` choose the sound, `subtitles` collects the texts, and
`alternatives` names both in the manifests.

Invariants: ffmpeg reads only local files with names that we chose, in formats that cannot name other files. Nothing of
a request but numbers and checked language tags reaches a command line. An encode that fails removes the blobs that it
added.
"""
