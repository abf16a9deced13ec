"""Sends stored responses and alerts to Kafka and to webhooks.

`relay` runs in the one process that leads a topic, and appends the outbox to it in batches. `webhook_push` runs in
every worker: it claims due pushes, posts them, and retries with a growing pause. `webhooks` registers the URLs.
`alert_intake` stores what placement publishes, and `alert_push` works through each webhook's queue of alerts.

Invariants: only what is stored is sent, and one operation's responses are sent in order. A topic gets each response
exactly once. A webhook gets it at least once, or it is given up and counted as a dead letter.
"""
