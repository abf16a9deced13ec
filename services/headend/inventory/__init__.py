"""Stores the settings of streams, streamers and tokens, and decides which streamers are online.

An RPC (`api`) becomes one SQL transaction (`storage`), which also adds a row to the outbox. The one replica that leads
the topic `headend.cluster-changes` publishes those rows (`outbox`), and the other services read only that topic.
Streamers' reports and silence go through `heartbeats`, tokens through `auth`. `service` starts it all.

Invariants:

- The database is the only source of settings. A lost or damaged topic is rebuilt from it.
- A change and its outbox row commit together under one revision, and revisions rise in commit order.
- Any replica answers any call, even while the event log is down.
"""
