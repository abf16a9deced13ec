"""Keeps each stream's history of outages, and answers `ListUptime` from it.

The leader stores the changes that the health feed tells it in the topic `headend.uptime`, and holds all of that topic
in memory. It has its own writer and begins after the first plan, so no plan waits for it.

| Module | Job |
|---|---|
| `recorder` | Leads the topic, hears the feed and inventory's pulse, and appends. |
| `changes` | Decides what a change of condition adds to the history: its time and its cause. |
| `history` | Holds the records, and forgets old ones. |
| `report` | Adds up one stream's changes over a range. |
| `listing` | Checks a request, and makes one page. |

Invariant: time counts as live only inside a period in which placement led and heard from inventory.
"""
