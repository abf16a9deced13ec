"""Turns changes of streams and streamers into few alerts, each of which is stored once.

`observations` says what is wrong with one stream or streamer. `problems` follows one such thing over time, and
`tracker` decides when it is worth telling and groups those that are due together. `intake` spares it the streams that
start in good time. `publisher` appends each alert to a topic, in one write with the problems that it tells of, so the
next leader neither repeats an alert nor misses the end of a problem.

Operations reads that topic, and delivers. `counts` gives the metrics.
"""
