"""Placement decides which streamer holds each role of each stream, and explains its decisions.

It reads inventory's topic of cluster changes and writes the topic of assignments. One replica leads that topic, and the
others stand by. Each follows both topics. The leader loops: it takes all of inventory's new commits, plans them,
appends the changed layouts, and shows them to callers. A standby gives its planner the same commits and the leader's
layouts, and decides nothing.

| Part | Job |
|---|---|
| `service` | Leads the topic, reads the clock and appends. |
| `topics` | Reads both topics, and tells when a new leader has read enough. |
| `replica` | Keeps the scheduler from term to term, and warm on standby. |
| `scheduler` | Decides when to plan, and turns a plan into records. |
| `planner` | Decides where each role goes. |
| `moves` | Hands roles over without a gap, and limits the rate of drains and rebalances. |
| `recovery` | Keeps lost or unreadable records from moving anything. |
| `api` | Answers the gRPC calls. |

Invariants:

- Callers see a layout only after it is in the log.
- Each plan's append ends with the checkpoint of inventory's revision that it was planned for. Within a cluster, that
  revision never goes back.
- A restart or a change of leader moves nothing.
"""
