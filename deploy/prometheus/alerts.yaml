# For one cluster, whose processes are scraped under job="headend" with a `service` label, as in prometheus.yaml.
groups:
  - name: headend-fleet
    rules:
      - alert: HeadendStreamsOffAir
        expr: max(headend_unmet_demands{role="ingest"}) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Streams that no streamer can ingest: {{ $value }}. `headend explain STREAM` says why."
      - alert: HeadendStreamsFailing
        expr: max(headend_streams{state="failing"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Streams that have no video or cannot record: {{ $value }}. `headend status` says why."
      - alert: HeadendStreamsDown
        # Streams with no place are counted by HeadendStreamsOffAir.
        expr: sum(max by (cause) (headend_streams_down{cause!="unplaced"})) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Streams without video: {{ $value }}. `headend alerts --type stream.down` names them."
      - alert: HeadendStreamsNotRecorded
        expr: sum(max by (cause) (headend_streams_not_recorded)) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Streams that lose footage: {{ $value }}. `headend alerts --type recording.stopped` names them."
      - alert: HeadendStreamOutages
        # Each may be too short for any other rule. A large fleet always has some: raise the 0 to suit it.
        expr: sum(increase(headend_stream_outages_total[10m])) > 0
        labels: {severity: info}
        annotations:
          summary: Streams have lost their video in the past 10 minutes. See `headend alerts`.
      - alert: HeadendCopiesShort
        expr: max(headend_streams_short_of_copies) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Streams with fewer whole copies than they ask for: {{ $value }}. See `headend status`."
      - alert: HeadendDisksNearlyFull
        expr: max(headend_disks_nearly_full) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Streamers whose archive disks are nearly full: {{ $value }}. See `headend streamer list`."
      - alert: HeadendRecordingsUnplaced
        expr: sum(max by (role) (headend_unmet_demands{role!~"ingest|standby"})) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Recordings or backups with no place: {{ $value }}. See `headend status`."
      - alert: HeadendStandbysNotReady
        expr: sum(max by (state) (headend_standbys{state!="ready"})) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Standbys that could not stand in: {{ $value }}. `headend status` says why."
      - alert: HeadendDiskProblem
        expr: sum(max by (fault) (headend_disk_problems)) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Archive disks that are not recorded to: {{ $value }}. `headend status` names them."
      - alert: HeadendBrakeOn
        expr: max(headend_brake) == 1
        labels: {severity: critical}
        annotations:
          summary: Most of the fleet is silent, and failover is held back. Check the network to inventory.
      - alert: HeadendStreamersOffline
        expr: max(headend_streamers{state="offline"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Streamers offline: {{ $value }}. See `headend status`."
      - alert: HeadendStreamsKeepMoving
        expr: sum(rate(headend_moves_total{cause!~"drain|rebalance"}[10m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Streams have moved unasked for half an hour. Look for a streamer that flaps or is overloaded.

  - name: headend-control-plane
    rules:
      - alert: HeadendServiceDown
        expr: >-
          absent(up{job="headend", service="inventory"} == 1)
          or absent(up{job="headend", service="placement"} == 1)
          or absent(up{job="headend", service="renderer"} == 1)
          or absent(up{job="headend", service="operations"} == 1)
          or absent(up{job="headend", service="console"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica of {{ $labels.service }} can be scraped.
      - alert: HeadendReplicaDown
        expr: up{job="headend"} == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.service }} at {{ $labels.instance }} cannot be scraped.
      - alert: HeadendNoLeader
        expr: max by (topic) (headend_leader) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Nobody writes {{ $labels.topic }}, so there is no failover. Check Kafka.
      - alert: HeadendDatabaseDown
        # Inventory reads the second gauge from the database, and the first from memory.
        expr: count(headend_brake) unless count(headend_streamers)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No inventory can read the database, so there is no failover.
      - alert: HeadendWritesUnpublished
        expr: min(headend_outbox_backlog) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Writes are stored and do not reach Kafka, so they take no effect.
      - alert: HeadendConsumerBehind
        expr: headend_consumer_lag > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.consumer }} at {{ $labels.instance }} stays behind on {{ $labels.topic }}.
      - alert: HeadendDeliverySlow
        expr: histogram_quantile(0.9, sum by (le) (rate(headend_delivery_seconds_bucket[10m]))) > 5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over a tenth of changes take more than 5 s to reach their streamers.
      - alert: HeadendCallsFailing
        expr: sum by (method) (rate(headend_rpc_errors_total{code=~"INTERNAL|UNKNOWN|RESOURCE_EXHAUSTED"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.method }} keeps failing, or meeting a limit. Look at the service's log."
      - alert: HeadendAlertsUndelivered
        expr: max(headend_alert_backlog) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A webhook does not take its alerts. `headend webhook list` says why.
      - alert: HeadendOperationsStuck
        expr: >-
          max by (lane) (headend_open_operations) > 0
          unless sum by (lane) (rate(headend_operations_total[30m])) > 0
        for: 2h
        labels: {severity: warning}
        annotations:
          summary: Operations are open in the lane {{ $labels.lane }}, and none has ended for hours. See `headend op list`.
