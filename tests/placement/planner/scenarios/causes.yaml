# `changes` is the whole expected list, in order: "action stream role streamer cause".
name: both halves of a failover carry its cause
streamers: [{name: a, status: {connection: offline}}, {name: b}]
streams: [{name: cam}]
before: [cam ingest a]
layout: [cam ingest b]
changes: [remove cam ingest a streamer_offline, add cam ingest b streamer_offline]
---
name: a promotion says so
streamers: [{name: a, status: {connection: offline, archive_disks: 1}}, {name: b, status: {archive_disks: 1}}]
streams: [{name: cam, dvr: {backups: 1}}]
before: [cam ingest a, cam dvr_backup b]
layout: [cam ingest b]
unmet: [cam dvr_backup]
changes: [remove cam ingest a streamer_offline, remove cam dvr_backup b promotion, add cam ingest b promotion]
---
name: a removed stream leaves an orphan
streamers: [{name: a, status: {archive_disks: 1, archives: [cam]}}, {name: e, kind: edge}]
streams: []
before: [cam ingest a, cam edge e]
layout: [cam dvr_cleanup a]
changes: [remove cam ingest a stream_removed, remove cam edge e stream_removed, add cam dvr_cleanup a orphan]
---
name: a lost label, a removed streamer and a deleted archive each have a cause
streamers: [{name: a, status: {archive_disks: 1}}, {name: b, labels: [x]}]
streams: [{name: one, labels: [required_x]}, {name: two, labels: [required_x]}]
before: [one ingest a, two ingest gone, two dvr_cleanup a]
layout: [one ingest b, two ingest b]
changes:
  - remove one ingest a no_fit
  - add one ingest b no_fit
  - remove two ingest gone streamer_removed
  - remove two dvr_cleanup a archive_gone
  - add two ingest b streamer_removed
---
name: relief moves the costliest stream and names the limit
streamers: [{name: a, limits: {network_kbps: 9000}, status: {network_kbps: 10000}}, {name: b}]
streams: [{name: big, bitrate_kbps: 8000}, {name: small, bitrate_kbps: 2000}]
before: [big ingest a, small ingest a]
layout: [big ingest b, small ingest a]
changes: [remove big ingest a network_limit, add big ingest b network_limit]
---
name: the excess leaves out the backup of a stream that goes off the air
streamers:
  - {name: a, labels: [x], cordoned: true, limits: {streams: 1}, status: {archive_disks: 1}}
  - {name: b, labels: [x], limits: {streams: 0}, status: {archive_disks: 1}}
  - {name: c, limits: {streams: 1}, status: {archive_disks: 1}}
streams: [{name: dark, labels: [required_x], priority: 5, dvr: {backups: 1}}, {name: lit, dvr: {backups: 1}}]
before: [dark ingest b, dark dvr_backup a, lit ingest c, lit dvr_backup a]
layout: [lit ingest c, lit dvr_backup a]
unmet: [dark ingest]
changes: [remove dark dvr_backup a no_demand, remove dark ingest b stream_limit]
---
name: with nowhere to go a backup is given up before an ingest of lower priority
streamers:
  - {name: a, limits: {streams: 1}, status: {archive_disks: 1}}
  - {name: b, limits: {streams: 1}, status: {archive_disks: 1}}
streams: [{name: low}, {name: high, priority: 9, dvr: {backups: 1}}]
before: [low ingest a, high dvr_backup a, high ingest b]
layout: [low ingest a, high ingest b]
unmet: [high dvr_backup]
changes: [remove high dvr_backup a stream_limit]
---
name: of two roles on one streamer only one is kept
streamers: [{name: a, status: {archive_disks: 1}}]
streams: [{name: cam}]
before: [cam dvr_cleanup a, cam ingest a]
layout: [cam ingest a]
changes: [remove cam dvr_cleanup a no_demand]
