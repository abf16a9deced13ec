"""Connects a streamer to Headend: a `Watch` follows its config, and a `Reporter` keeps it online.

`Watch` sends a renderer the version and revision that it holds. It receives a snapshot or a difference in chunks,
applies them, and yields the whole config. `Reporter` sends the streamer's status to inventory at the interval that
inventory asks for, and at once after a change, on a call that stays open (`report_connection`). `join` exchanges a join
token for the streamer's own token. After a failure, each of them pauses for a random time and tries the next
replica.

Invariants:

- An update is applied whole or not at all.
- A watch never goes back to an earlier revision, and never takes a config from another cluster.
- No outage ends a watch or a reporter. Their `problem` says what is wrong.
- If inventory refuses the content of a report, a smaller one is sent, so the streamer stays online.
"""

from headend.client.config import Config, Update
from headend.client.joining import join, new_streamer_token
from headend.client.reporter import Reporter
from headend.client.watch import Watch
from headend.rpc.channel import Target
from headend.rpc.tls import Tls

__all__ = ["Config", "Reporter", "Target", "Tls", "Update", "Watch", "join", "new_streamer_token"]
